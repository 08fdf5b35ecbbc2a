import { statusOf } from '../approvals/entry.ts'
import type { AttemptOutcome } from './outcome.ts'
import type { ApprovalStep } from '../approvals/next-step.ts'
import { forStorage, storedArgs } from './redaction.ts'
import type { ToolResult } from '../contract/tool.ts'
import { rejection } from '../approvals/errors.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import { digestHidden, type Preview } from '../approvals/preview.ts'
import { collect } from './replay.ts'
import { RETRY } from './outcome.ts'
import { pending } from '../approvals/errors.ts'
import { denied } from './outcome.ts'
import { takePreview } from '../approvals/preview.ts'
import { approvalFor } from '../approvals/view.ts'
import { textsIn } from '../visibility/redactor.ts'
import type { Attempt } from './attempt.ts'
import { replayByKey } from './replay.ts'
import { maskedReason } from './redaction.ts'
import { storedResult } from './redaction.ts'
import { withStoredReasons } from './redaction.ts'
import { changesOf } from '../approvals/preview.ts'
import type { EarlierRun } from '../data/transaction.ts'
import type { Evidence } from '../approvals/entry.ts'
import { jsonText } from '../util/json.ts'
import { evidenceOf } from '../approvals/entry.ts'
import { EngineError } from '../contract/errors.ts'

// A call's dealings with the approval queue. `approvals/next-step.ts` decides what to do, and this file does it.

export async function approvalStep(attempt: Attempt, preview: Preview | null): Promise<ApprovalStep> {
  const { call, judgement } = attempt
  if (attempt.needsApproval) call.trace?.enter('approval')
  const needs = { rules: judgement.rules, preview, onApproval: call.onApproval !== undefined }
  return call.services.gate.nextStep(await attempt.entry(), needs)
}

export function previewOf(attempt: Attempt): Preview {
  const { call, tx, idSeed } = attempt
  const { origin, startedAtMs, services, args } = call
  const { answers, changes } = tx
  const reads = [...tx.fetched, ...(tx.searches ?? [])]
  const wasNotRead = (text: string, at: number) =>
    !reads.some(
      ({ json, changesBefore }) => changesBefore <= at && textsIn(JSON.parse(json ?? 'null')).includes(text),
    )
  // A value made up for an omitted field, such as a new token, is not bound in its row, and so not in a job either.
  const bound = services.omissions.withoutWritten(
    tx.jobs.map(({ payload }) => payload),
    tx.jobs.length > 0 ? changes.all : [],
    wasNotRead,
  )
  // Not the arguments: a caller could hide any part of a job, by also sending it under an omitted field's name.
  const shown = services.omissions.redactor({ args: {}, answers, changes: changes.all })(bound)
  const jobs = tx.jobs.map(({ job }, at) => ({ job, payload: shown[at] }))
  const hiddenInJobs = digestHidden(bound, shown)
  return takePreview(tx, args, { callId: origin.callId, startedAtMs, jobs, hiddenInJobs, idSeed })
}

/** Before a pure tool that may be held. Gives an outcome if there is no need to run it. */
export async function prepareForApproval(attempt: Attempt): Promise<AttemptOutcome | undefined> {
  const { call, tx, judgement } = attempt
  const { gate, runtime } = call.services
  // If the call was held before, its new rows get the keys that the approver was shown.
  const shownPreview = async () => {
    const entry = await attempt.entry()
    return entry && ['pending', 'approved'].includes(statusOf(entry)) ? evidenceOf(entry).preview : null
  }
  let shownRun: Promise<EarlierRun | undefined> | undefined
  const readShownRun = async () => {
    const preview = await shownPreview()
    return preview ? { changes: changesOf(runtime.catalog, preview), from: 0 } : undefined
  }
  if (attempt.mayPinKeys) tx.earlierRun = () => (shownRun ??= readShownRun())
  tx.searches = []
  if (call.registered.kind === 'handler') attempt.idSeed = (await shownPreview())?.idSeed
  if (!attempt.needsApproval) return undefined

  const step = await approvalStep(attempt, null)
  if (!call.dryRun && ['deny', 'collect', 'overtaken'].includes(step.kind))
    return followStep(attempt, step, null)
  const entry = await attempt.entry()
  if (!entry || statusOf(entry) !== 'approved' || judgement.rules.length === 0) return undefined
  attempt.approval = entry
  // An outside backend cannot join the transaction, so spend the approval now. A run on approval waits until just
  // before its commit: if the caller retries meanwhile, the approval is still there to use.
  const spendsNow = !gate.transactional && !call.dryRun && !call.onApproval
  return spendsNow && !(await attempt.reservations.takeApproval(entry)) ? RETRY : undefined
}

/** Gives an outcome, or undefined if the call may go on. `result` is that of a pure tool, which has run by now. */
export async function followStep(
  attempt: Attempt,
  step: ApprovalStep,
  preview: Preview | null,
  result?: ToolResult,
): Promise<AttemptOutcome | undefined> {
  attempt.approval = step.kind === 'spend' ? step.entry : undefined
  switch (step.kind) {
    case 'proceed':
      return undefined
    case 'spend':
    case 'close':
      return (await spend(attempt, step.entry, result)) ? undefined : RETRY
    case 'wait':
    case 'ask':
      return hold(attempt, step, preview)
    case 'deny':
      return denied(rejection(step.entry))
    case 'collect':
      return collect(attempt, step.entry, step.result)
    case 'overtaken':
      return denied(
        new EngineError('approval.notPending', { message: 'A retry has already used this approval.' }),
      )
  }
}

/** Answers false if another call changed the entry first. */
async function spend(
  attempt: Attempt,
  entry: ApprovalRecord,
  result: ToolResult | undefined,
): Promise<boolean> {
  const { call, tx, reservations } = attempt
  const { gate } = call.services
  if (!result || !gate.transactional) return reservations.takeApproval(entry)
  const kept = call.onApproval && { result: storedResult(attempt, result) }
  return (await gate.spend(entry, call.origin.callId, tx, kept)) !== undefined
}

async function hold(
  attempt: Attempt,
  step: ApprovalStep & { kind: 'wait' | 'ask' },
  preview: Preview | null,
): Promise<AttemptOutcome> {
  const { call, tx, judgement, reservations } = attempt
  const { request, registered, origin, keyed, services } = call
  await tx.rollback()
  await reservations.giveBack()
  // A twin with the same idempotency key may be what spent the approval, and then nobody needs asking.
  const twin = await replayByKey(attempt)
  if (twin) return twin
  if (step.kind === 'wait') return { kind: 'held', entry: step.entry }

  // A run on approval that has gone stale asks again even if no policy holds it any more.
  const rules = judgement.rules.length > 0 ? judgement.rules : (step.entry?.rules ?? [])
  const args = storedArgs(attempt)
  // With a secret left out of what is stored, only the caller's own retry can run the call.
  const storedWhole = registered.tool.auth !== 'admin' && jsonText(args) === jsonText(call.args)
  const evidence: Evidence = {
    caller: request.caller,
    door: request.transport,
    action: call.action,
    preview,
    mask: tx.mask,
    maskedReason: tx.mask && forStorage(attempt)(maskedReason(attempt, rules)),
    runsItself: preview !== null && storedWhole && rules.some((rule) => rule.runOnApproval),
    idempotencyKey: keyed?.key,
    delegatedTo: call.delegated ? origin.subjectId : undefined,
  }
  const asked = {
    approvalKey: call.approvalKey(),
    tool: call.name,
    args,
    origin,
    rules: withStoredReasons(attempt, rules),
    evidence,
  }
  const entry = await services.gate.ask(asked, step.entry, step.differences)
  return entry ? { kind: 'held', entry } : RETRY
}

/** What the caller of a held call is told. */
export async function pendingError(attempt: Attempt, entry: ApprovalRecord): Promise<EngineError> {
  const { services, request } = attempt.call
  const shown = entry.stale ? await approvalFor(services.runtime, request.caller, entry) : undefined
  return pending(entry, maskedReason(attempt, entry.rules), shown?.staleFields)
}
