import type { Outcome } from '../contract/audit-api.ts'
import { quoteText } from '../db/sql.ts'

// JSON operators fail on a `meta` that holds \u0000, as arguments may, so SQL only ever reads it as text.

/** The predicate of the index on a record's events. */
export const IS_ROW_SQL = `action IN ('create', 'update', 'delete')`

/** A call's `meta` begins with its tool. */
export const IS_CALL_SQL = `starts_with(meta::text, '{"tool"')`

/** The name of a call's tool, written as the search index has it. */
export const TOOL_SQL = `split_part(meta::text, '"', 4)`

export const OUTCOMES: readonly Outcome[] = ['allowed', 'held', 'denied', 'failed']

/** Refusals of who was asking. Any other error is a failure, unless a policy gave it. */
const DENIED_CODES = [
  'mcp.policy.denied',
  'mcp.rate.limited',
  'auth.unauthorized',
  'auth.forbidden',
  'auth.insufficientScope',
  'data.forbidden',
  'tool.notFound',
  'tool.refused',
  'hook.refused',
]

// A policy may deny with a code of its own.
const DENIED_SQL = `(error_code IN (${DENIED_CODES.map(quoteText).join(', ')})
  OR strpos(meta::text, '"verdict":"deny"') > 0)`

/** Written as the search index has it. */
export const OUTCOME_SQL = `CASE WHEN error_code IS NULL THEN 'allowed'
  WHEN error_code = 'mcp.approval.pending' THEN 'held' WHEN ${DENIED_SQL} THEN 'denied' ELSE 'failed' END`
