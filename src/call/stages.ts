import { EngineError } from '../contract/errors.ts'
import { changesForCaller } from './dry-run.ts'
import { handlerContext } from './handler-context.ts'
import type { Work } from '../tools/registered-tool.ts'
import type { AttemptOutcome } from './outcome.ts'
import { callEvent } from './call-event.ts'
import { storedResult } from './redaction.ts'
import { Judgement } from '../policies/judgement.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { Denied } from './outcome.ts'
import { denied } from './outcome.ts'
import { andThen } from '../util/and-then.ts'
import type { Attempt } from './attempt.ts'
import type { MaybePromise } from '../contract/json.ts'

// The stages that both kinds of call share. `pure-call.ts` and `not-pure-call.ts` put them in order.

/** Asks the policies about the arguments. Answers at once when they all do. */
export function decide(attempt: Attempt): MaybePromise<void> {
  if (!attempt.governed) return
  const { services, deadline, trace } = attempt.call
  trace?.enter('decide')
  const deciding = services.policies.decide(attempt.judgement, attempt.policyContexts)
  return andThen(deciding && deadline.until(() => deciding), () => {
    const { judgement, tx } = attempt
    adoptMask(attempt)
    return judgement.reasonGiven && tx.answers.length > 0 ? collectMasks(attempt) : undefined
  })
}

/** A denial ends the asking, but its reason may quote a value that a later policy would have masked. */
async function collectMasks({ call, tx, policyContexts }: Attempt): Promise<void> {
  const judgement = Object.assign(new Judgement(), { asksAll: true })
  await call.deadline.until(async () => call.services.policies.decide(judgement, policyContexts))
  adoptMask({ tx, judgement })
}

/** Runs the tool. Once this answers, the tool can start no further write. */
export function execute(attempt: Attempt): Promise<{ kind: 'ran'; result: ToolResult } | Denied> {
  const { call, tx, access } = attempt
  return call.deadline.until(async () => {
    call.trace?.enter('execute')
    attempt.toolRan = true
    let result: ToolResult
    try {
      result = await call.registered.run(attempt.input, workOf(attempt))
    } catch (error) {
      return denied(error, call.registered.file ? access.authorOf(error, 'handler') : 'engine')
    }
    await access.close()
    // Its savepoint could later roll back what the engine writes from here on, such as the spent approval.
    if (access.openLevels > 0) return denied(unfinishedLevel())
    if (result.isError) return { ...denied(undefined, 'handler'), result: attempt.masked(result) }
    return tx.failure ? denied(tx.failure, access.authorOf(tx.failure, 'engine')) : { kind: 'ran', result }
  })
}

/** Asks the policies about the changes. `addedMask` means that the tool ran without a mask that now applies. */
export async function review(attempt: Attempt): Promise<{ addedMask: boolean }> {
  const { call, tx, judgement } = attempt
  const masked = () => Object.keys(tx.mask ?? {}).length
  const maskedBefore = masked()
  call.trace?.enter('review')
  judgement.asksAll = call.dryRun
  const { policies } = call.services
  const reviewing = policies.review(
    judgement,
    attempt.policyContexts,
    tx.changes.all,
    tx.jobs,
    tx.runtime.catalog,
  )
  if (reviewing) await call.deadline.until(() => reviewing)
  adoptMask(attempt)
  return { addedMask: masked() > maskedBefore }
}

/** Commits the changes together with their audit events, the jobs and the idempotency key. */
export async function commit(attempt: Attempt, result: ToolResult): Promise<AttemptOutcome> {
  const { call, tx, reservations } = attempt
  const { keyed, origin, registered } = call
  const { runtime, outbox, idempotency } = call.services
  call.trace?.enter('commit')
  const event = callEvent(attempt, { jobs: tx.jobs.map(({ job }) => job) })
  const statements = outbox.statements(origin, tx.jobs)
  if (keyed && !registered.secretResult) {
    const stored = storedResult(attempt, result)
    statements.push(
      reservations.hasKey
        ? idempotency.finish(keyed, stored)
        : idempotency.claim(keyed, origin.callId, stored),
    )
  }
  if (tx.started || statements.length > 0) await tx.commit(origin, [event], statements)
  else {
    await tx.rollback()
    if (!registered.unaudited) await runtime.audit.append([event])
  }
  if (tx.jobs.length > 0) outbox.wake()
  if (call.onApproval) await reservations.addResult(storedResult(attempt, result))
  return { kind: 'done', result }
}

export function deniedByPolicy({ denial, reasonGiven }: Judgement): Denied {
  return denied(denial, reasonGiven ? 'policy' : 'engine')
}

function workOf(attempt: Attempt): Work {
  const { call, tx, access } = attempt
  return {
    call,
    tx,
    access,
    context: () => handlerContext(attempt),
    shownChanges(warnings) {
      attempt.warnings = warnings
      return changesForCaller(attempt)
    },
  }
}

function adoptMask({ tx, judgement }: Pick<Attempt, 'tx' | 'judgement'>): void {
  if (judgement.mask) tx.mask = { ...tx.mask, ...judgement.mask }
}

function unfinishedLevel(): EngineError {
  return new EngineError('tool.failed', {
    message: 'The handler returned while a withTx was still running, so the call was rolled back.',
    hint: 'This is a fault in the tool, which must await every withTx. Tell its operator.',
  })
}
