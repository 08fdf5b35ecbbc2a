import type { DataAccess, RecordId, Row } from '../../contract/data.ts'
import type { Principal } from '../../contract/identity.ts'

export type HookName = `${'before' | 'after'}${'Create' | 'Update' | 'Delete'}`

export interface HookInput {
  readonly object: string
  readonly subject: Principal
  /** `null` before a create. */
  readonly id: RecordId | null
  /** The values being written; `null` for a delete. */
  readonly data: Row | null
  /** The whole stored row, before and after the write, where there is one. */
  readonly before: Row | null
  readonly after: Row | null
}

export interface HookRunner {
  has(object: string, hook: HookName): boolean
  /** Gives the values to write, as the hook left them. Throws `hook.refused` or `hook.failed`. */
  run(hook: HookName, input: HookInput, dataAccess: DataAccess): Promise<Row | null>
  close(): void
}

export function hasHooks(hooks: HookRunner | undefined, object: string): boolean {
  return (['Create', 'Update', 'Delete'] as const).some(
    (write) => hooks?.has(object, `before${write}`) || hooks?.has(object, `after${write}`),
  )
}
