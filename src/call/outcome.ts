import type { ApprovalRecord } from '../contract/approval.ts'
import type { ToolResult } from '../contract/tool.ts'

/** The call was refused or has failed, and has rolled back. */
export interface Denied {
  readonly kind: 'denied'
  readonly error: unknown
  /** Who worded the error. The words of a policy or a handler may quote what it read. */
  readonly author: 'engine' | 'policy' | 'handler'
  /** A handler's own `isError` result. */
  readonly result?: ToolResult
}

/** How one attempt at a call ends. */
export type AttemptOutcome =
  /** It has committed, with its audit event. */
  | { readonly kind: 'done'; readonly result: ToolResult }
  /** It ran before, under its idempotency key or on approval, and this is that run's result. */
  | { readonly kind: 'replayed'; readonly result: ToolResult }
  /** It waits in the approval queue, and has rolled back. */
  | { readonly kind: 'held'; readonly entry: ApprovalRecord }
  | Denied
  /** It needs another attempt: after a pause if the database reported a `conflict`, and otherwise at once. */
  | { readonly kind: 'retry'; readonly conflict?: unknown }

export const RETRY: AttemptOutcome = { kind: 'retry' }

export function denied(error: unknown, author: Denied['author'] = 'engine'): Denied {
  return { kind: 'denied', error, author }
}
