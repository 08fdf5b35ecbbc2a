import type { Problem } from '../../contract/problems.ts'

/** An `error` makes calls fail. A `warning` makes them slow, or makes them do what the author did not intend. */
export interface Finding extends Problem {
  readonly level: 'error' | 'warning'
}
