import type { Outcome } from '../contract/audit-api.ts'
import type { CallMeta, NewEvent } from './event.ts'

/** Selects row events. It tests `action` and not `kind` because the index on a record's events does. */
export const IS_ROW_SQL = `action IN ('create', 'update', 'delete')`

export const IS_CALL_SQL = `kind = 'call'`

export const OUTCOMES: readonly Outcome[] = ['allowed', 'held', 'denied', 'failed']

/** Errors that refuse the caller. Any other error is a failure, unless a policy denied the call. */
const DENIED_CODES = new Set([
  'mcp.policy.denied',
  'mcp.rate.limited',
  'auth.unauthorized',
  'auth.forbidden',
  'auth.insufficientScope',
  'data.forbidden',
  'tool.notFound',
  'tool.refused',
  'hook.refused',
])

const APPROVAL_KEY = /^[0-9a-f]{64}$/

/** The columns that say what an event is, so that no query has to read `meta`. */
interface TypedColumns {
  readonly kind: 'call' | 'row' | 'other'
  /** The approval that a call waited for or used, or that a decision was about. */
  readonly approval_key?: string | undefined
  // Only a call has the rest.
  readonly tool?: string | undefined
  readonly outcome?: Outcome
  /** The earlier call whose stored result this call was given. */
  readonly repeat_of?: string | undefined
  /** False if the call has effects that an undo cannot take back: its tool says so, or it enqueued a job. */
  readonly undoable?: boolean
}

export const TYPED_COLUMNS = ['kind', 'approval_key', 'tool', 'outcome', 'repeat_of', 'undoable'] as const

/**
 * An event's typed columns. `verify` checks stored events against `typedColumnsSql`, so a change here needs a
 * migration with the same change in SQL.
 */
export function classify(event: NewEvent): TypedColumns {
  const meta: Partial<CallMeta> = event.meta ?? {}
  // A handler's own error may carry any value under this name.
  const isKey = typeof meta.approvalKey === 'string' && APPROVAL_KEY.test(meta.approvalKey)
  const approval_key = isKey ? meta.approvalKey : undefined
  if (event.kind !== 'call') return { kind: isRowAction(event.action) ? 'row' : 'other', approval_key }
  return {
    kind: 'call',
    approval_key,
    tool: meta.tool,
    outcome: outcomeOf(event.errorCode, meta),
    repeat_of: meta.repeatOf,
    undoable: meta.undoable !== false && !meta.jobs?.length,
  }
}

export function isRowAction(action: string): boolean {
  return action === 'create' || action === 'update' || action === 'delete'
}

function outcomeOf(errorCode: string | undefined, { verdicts }: Partial<CallMeta>): Outcome {
  if (errorCode === undefined) return 'allowed'
  if (errorCode === 'mcp.approval.pending') return 'held'
  // A policy may deny with an error code of its own.
  const deniedByPolicy = verdicts?.some((said) => said.verdict === 'deny')
  return deniedByPolicy || DENIED_CODES.has(errorCode) ? 'denied' : 'failed'
}
