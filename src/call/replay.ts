import type { AttemptOutcome } from './outcome.ts'
import { callEvent } from './call-event.ts'
import { uncollectedResult } from '../approvals/entry.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { Attempt } from './attempt.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import { errorOf } from '../util/tool-result.ts'

// The two ways in which a call is answered with the result of an earlier one.

/** The first result under the call's idempotency key. Throws if the key is for other arguments, or still in use. */
export async function replayByKey(attempt: Attempt): Promise<AttemptOutcome | undefined> {
  const { keyed, origin, onApproval, services } = attempt.call
  const first = keyed && !attempt.reservations.hasKey && (await services.idempotency.find(keyed))
  if (!first) return undefined
  if (first.callId === origin.callId) {
    // The reply to its own commit was lost, but the commit was not.
    services.outbox.wake()
    return { kind: 'done', result: first.result }
  }
  const entry =
    attempt.governed && !onApproval ? await services.gate.backend().get(keyed.requestHash) : undefined
  if (entry?.alreadyRan?.callId === first.callId && uncollectedResult(entry))
    await services.gate.markCollected(entry)
  return replayed(attempt, first.result, first.callId)
}

/** The result of the call's run on approval, if no retry has been given it yet. */
export async function replayApprovedRun(attempt: Attempt): Promise<AttemptOutcome | undefined> {
  const { call } = attempt
  if (call.dryRun || call.onApproval || !attempt.entryMatters) return undefined
  // The call has already failed, and its own error says more than a second one would.
  const entry = await call.services.gate
    .backend()
    .get(call.approvalKey())
    .catch(() => undefined)
  const result = entry && uncollectedResult(entry)
  return entry && result && collect(attempt, entry, result)
}

/** Hands over the result of a run on approval, and keeps it under the retry's own idempotency key. */
export async function collect(
  attempt: Attempt,
  entry: ApprovalRecord,
  result: ToolResult,
): Promise<AttemptOutcome> {
  const { keyed, services } = attempt.call
  const { callId } = entry.alreadyRan ?? entry
  await attempt.tx.rollback()
  await services.gate.markCollected(entry, keyed && services.idempotency.claim(keyed, callId, result))
  return replayed(attempt, result, result.isError ? undefined : callId, entry.approvalKey)
}

async function replayed(
  attempt: Attempt,
  result: ToolResult,
  repeatOf?: string,
  approvalKey?: string,
): Promise<AttemptOutcome> {
  attempt.approval = undefined
  const event = callEvent(attempt, { repeatOf, approvalKey, errorCode: errorOf(result)?.code })
  await attempt.call.services.runtime.audit.append([event])
  return { kind: 'replayed', result }
}
