import { evidenceOf } from './entry.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import { EngineError } from '../contract/errors.ts'

export function unknownApproval(): EngineError {
  return new EngineError('approval.notFound', {
    message: 'There is no approval request with this key.',
    hint: 'Use the approvalKey of the refusal that asked for it.',
  })
}

export function rejection({ approvalKey, decisionReason }: ApprovalRecord): EngineError {
  return new EngineError('mcp.policy.denied', {
    message: `An approver rejected this call${decisionReason ? `: ${decisionReason}` : '.'}`,
    hint: 'Do not send it again. Tell the person you work for.',
    details: { approvalKey },
  })
}

/** `reason` and `staleFields` are as the caller may see them. */
export function pending(entry: ApprovalRecord, reason: string, staleFields?: readonly string[]): EngineError {
  const { approvalKey, revision, stale, expiresAt } = entry
  const fields = staleFields ? ` (${staleFields.join(', ')})` : ''
  const why = stale
    ? `What this call would do has changed since it was approved${fields}, so it waits`
    : 'This call waits'
  const then = evidenceOf(entry).runsItself
    ? '; approving it runs the call.'
    : ', and once it is approved send the same call again.'
  return new EngineError('mcp.approval.pending', {
    message: `${why} for a person's approval: ${reason}`,
    hint: `Nothing has changed yet. Call check_approval with this approvalKey${then}`,
    details: { approvalKey, revision, expiresAt, ...(staleFields && { staleFields }) },
  })
}
