import type { AttemptOutcome } from './outcome.ts'
import { approvalStep } from './approval-check.ts'
import { RETRY } from './outcome.ts'
import { Judgement } from '../policies/judgement.ts'
import { decide } from './stages.ts'
import { review } from './stages.ts'
import { Journal } from '../data/journal.ts'
import { EngineError } from '../contract/errors.ts'
import { ruleIdentity } from '../policies/judgement.ts'
import type { Denied } from './outcome.ts'
import { denied } from './outcome.ts'
import { followStep } from './approval-check.ts'
import { commit } from './stages.ts'
import { deniedByPolicy } from './stages.ts'
import type { Attempt } from './attempt.ts'
import { execute } from './stages.ts'
import { isDeepStrictEqual } from 'node:util'

/**
 * A tool that is not pure has effects that no rollback undoes, and runs at most once. So it has no preview, and takes
 * its approval and its idempotency key before it runs. They stay taken if it fails.
 */
export async function runNotPure(attempt: Attempt): Promise<AttemptOutcome> {
  const { call, tx, access } = attempt
  await decide(attempt)
  const decided = attempt.judgement
  if (decided.denial) return deniedByPolicy(decided)
  const early = await reserve(attempt)
  if (early) return early

  access.journal = new Journal(tx, call.startedAtMs, () => stillAllowed(attempt, decided))
  const executed = await execute(attempt)
  if (executed.kind === 'denied') return executed

  // The journal repeats this too, if the review or the commit meets a conflict.
  let outcome!: AttemptOutcome
  await access.perform(async () => {
    attempt.judgement = decided.copy()
    outcome = (await reviewAfterwards(attempt)) ?? (await commit(attempt, attempt.masked(executed.result)))
  })
  return outcome
}

/** Takes what the call uses up, each in a commit of its own. Gives an outcome if this attempt cannot go on. */
async function reserve(attempt: Attempt): Promise<AttemptOutcome | undefined> {
  const { call, tx, reservations } = attempt
  const step = await approvalStep(attempt, null)
  const spends = step.kind === 'spend' || step.kind === 'close'
  if (!spends && step.kind !== 'proceed') return followStep(attempt, step, null)
  // What the policies read belongs in the handler's transaction, which must not wait for a second connection.
  const restarts =
    tx.started && ((call.keyed && !reservations.hasKey) || (spends && !reservations.takenEntry))
  if (restarts) await tx.rollback()
  await reservations.takeKey()
  return (await followStep(attempt, step, null)) ?? (restarts ? RETRY : undefined)
}

/** Whether the policies, asked again in a new transaction, still say what they said before the handler ran. */
async function stillAllowed(attempt: Attempt, decided: Judgement): Promise<boolean> {
  if (!attempt.governed) return true
  const { services, deadline } = attempt.call
  const again = new Judgement()
  await deadline.until(async () => services.policies.decide(again, attempt.policyContexts))
  const approved = decided.rules.map(ruleIdentity)
  return (
    !again.denial &&
    again.rules.every((rule) => approved.includes(ruleIdentity(rule))) &&
    isDeepStrictEqual(again.mask, decided.mask)
  )
}

async function reviewAfterwards(attempt: Attempt): Promise<Denied | undefined> {
  if (!attempt.mayBeReviewed) return undefined
  const { call, tx, access, judgement } = attempt
  const approved = judgement.rules.length
  // The handler ran without this mask, so it is taken to have read a masked field.
  if ((await review(attempt)).addedMask && tx.started) access.maskedValues.push(undefined)
  if (judgement.denial) return deniedByPolicy(judgement)
  const late = judgement.rules[approved]
  if (!late) return undefined
  const message = `The policy "${late.policy}" wants this call's changes approved, but ${call.name} is not pure and cannot run twice.`
  const hint = 'An operator can declare the tool pure, or ask for approval in decide.'
  return denied(new EngineError('mcp.policy.denied', { message, hint }))
}
