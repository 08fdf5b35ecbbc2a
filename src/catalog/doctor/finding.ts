import type { Problem } from '../../contract/problems.ts'

/** An `error` makes calls fail; a `warning` makes them slow, or other than their author meant. */
export interface Finding extends Problem {
  readonly level: 'error' | 'warning'
}
