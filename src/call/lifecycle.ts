import type { AttemptOutcome } from './outcome.ts'
import { refuseUnadmitted } from './refusal.ts'
import { isEngineError } from '../contract/errors.ts'
import { isTransient } from '../data/failures.ts'
import { backOff } from '../data/retry.ts'
import { pendingError } from './approval-check.ts'
import { RETRY } from './outcome.ts'
import { replayApprovedRun } from './replay.ts'
import { denied } from './outcome.ts'
import { refuse } from './refusal.ts'
import { MAX_ATTEMPTS } from '../data/retry.ts'
import { runNotPure } from './not-pure-call.ts'
import type { Denied } from './outcome.ts'
import type { Arrival } from './call.ts'
import { Attempt } from './attempt.ts'
import { replayByKey } from './replay.ts'
import { runPure } from './pure-call.ts'
import { errorOf } from '../util/tool-result.ts'
import type { CallOutcome } from '../contract/executor.ts'
import { admit } from './admit.ts'
import type { Registry } from '../tools/registry.ts'
import { EngineError } from '../contract/errors.ts'

/** The life of a call. It never throws: a refusal is an outcome like any other. */
export async function runCall(arrival: Arrival, raw: unknown, registry: Registry): Promise<CallOutcome> {
  let attempt: Attempt | undefined
  try {
    const admitting = admit(arrival, raw, registry)
    attempt = new Attempt(admitting instanceof Promise ? await admitting : admitting)
    for (let count = 1; ; count++) {
      const outcome = await tryOnce(attempt)
      switch (outcome.kind) {
        case 'done':
        case 'replayed':
          return { callId: arrival.origin.callId, result: outcome.result, error: errorOf(outcome.result) }
        case 'held':
          return await refuse(attempt, denied(await pendingError(attempt, outcome.entry)))
        case 'denied':
          return await refuse(attempt, outcome)
        case 'retry':
          if (count === MAX_ATTEMPTS) return await refuse(attempt, denied(outcome.conflict ?? contended()))
          if (outcome.conflict) await arrival.deadline.until(() => backOff(count))
          attempt = await attempt.next()
      }
    }
  } catch (error) {
    return attempt ? refuse(attempt, denied(error)) : refuseUnadmitted(arrival, error, raw)
  }
}

/** One attempt. Its transaction has ended by the time that it answers. */
async function tryOnce(attempt: Attempt): Promise<AttemptOutcome> {
  const { keyed, registered } = attempt.call
  const repeated = keyed && (await replayByKey(attempt))
  if (repeated) return repeated
  const outcome = await (registered.tool.pure ? runPure(attempt) : runNotPure(attempt)).catch(denied)
  if (outcome.kind === 'done') return outcome
  await attempt.tx.rollback()
  return outcome.kind === 'denied' ? reconsider(attempt, outcome) : outcome
}

/** Some failures are not the call's last word. */
async function reconsider(attempt: Attempt, denial: Denied): Promise<AttemptOutcome> {
  const { call, tx, toolRan } = attempt
  const { pure } = call.registered.tool
  // A twin with the same idempotency key may have committed meanwhile, and be the very cause of this failure.
  const unsure = isEngineError(denial.error) && denial.error.code === 'engine.outcomeUnknown'
  const twin = await replayByKey(attempt).catch((error: unknown) => (unsure ? denial : denied(error)))
  if (twin) return twin
  // What broke the transaction is the cause, whatever a policy or the handler made of it.
  const conflict = [tx.failure, denial.error].find(isTransient)
  if (conflict) return pure || !toolRan ? { kind: 'retry', conflict } : denied(conflict)
  if (!pure) return denial
  if (attempt.failedWithPinnedKeys) return RETRY
  // A run on approval may have changed what the policies and the handler now make of this call.
  return (await replayApprovedRun(attempt)) ?? denial
}

function contended(): EngineError {
  return new EngineError('data.conflict', {
    message: 'Identical calls kept getting in the way.',
    hint: 'Send it again.',
  })
}
