import type { AttemptOutcome } from './outcome.ts'
import { approvalStep } from './approval-check.ts'
import { RETRY } from './outcome.ts'
import { decide } from './stages.ts'
import { review } from './stages.ts'
import { deniedByPolicy } from './stages.ts'
import { commit } from './stages.ts'
import { prepareForApproval } from './approval-check.ts'
import { tryFastPath } from './fast-path.ts'
import { followStep } from './approval-check.ts'
import { textResult } from '../util/tool-result.ts'
import { previewOf } from './approval-check.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { Attempt } from './attempt.ts'
import { reportDryRun } from './dry-run.ts'
import { execute } from './stages.ts'

/**
 * A pure tool has no effect outside its transaction. So it runs first, and its changes are then reviewed and compared
 * with what was approved. Unless they commit, nothing has happened.
 */
export async function runPure(attempt: Attempt): Promise<AttemptOutcome> {
  const { call, tx } = attempt
  const deciding = decide(attempt)
  if (deciding) await deciding
  if (attempt.judgement.denial) return policyDenial(attempt)

  const sharing = tryFastPath(attempt)
  const shared = sharing && (await sharing)
  if (shared !== undefined) return { kind: 'done', result: attempt.masked(textResult(shared)) }

  const { mayBeReviewed } = attempt
  if (!mayBeReviewed) relaxIsolation(attempt)
  const early = (mayBeReviewed || attempt.needsApproval) && (await prepareForApproval(attempt))
  if (early) return early

  const executed = await execute(attempt)
  if (executed.kind === 'denied') return executed
  if (mayBeReviewed && (await review(attempt)).addedMask) return RETRY
  if (attempt.judgement.denial) return policyDenial(attempt)

  // A deferred constraint would otherwise pass in a preview and fail the real commit.
  if ((call.dryRun || attempt.needsApproval) && tx.changes.size > 0)
    await tx.query('SET CONSTRAINTS ALL IMMEDIATE')
  const preview = attempt.needsApproval ? previewOf(attempt) : null
  const step = await approvalStep(attempt, preview)
  if (call.dryRun) return reportDryRun(attempt, step)

  const result = attempt.masked(executed.result)
  return (await followStep(attempt, step, preview, result)) ?? commit(attempt, result)
}

function policyDenial(attempt: Attempt): MaybePromise<AttemptOutcome> {
  // A policy that failed because the transaction did has not judged the call.
  return attempt.call.dryRun && !attempt.tx.failure
    ? reportDryRun(attempt)
    : deniedByPolicy(attempt.judgement)
}

/** Where no policy has read or will read, a built-in tool needs less than a serializable transaction. */
function relaxIsolation({ call, tx }: Attempt): void {
  const { kind, objectsOf } = call.registered
  if (kind === 'read') tx.readWithoutTransaction(call.deadline)
  else if (objectsOf) tx.writeUnderLocks(objectsOf(call.args))
}
