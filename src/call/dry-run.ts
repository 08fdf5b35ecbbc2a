import type { AttemptOutcome } from './outcome.ts'
import { jsonResult } from '../util/tool-result.ts'
import type { ApprovalStep } from '../approvals/next-step.ts'
import { callEvent } from './call-event.ts'
import { forCaller } from './redaction.ts'
import { rejection } from '../approvals/errors.ts'
import type { Attempt } from './attempt.ts'
import { maskedReason } from './redaction.ts'
import { hasAnyRole, hasScope } from '../util/identity.ts'
import { showChanges, blindSpots } from '../visibility/changes.ts'
import { maskChanges } from '../visibility/masks.ts'

/** A tool's own scope lets its handler read, not its caller. A policy that failed might have masked something. */
function whyWithheld({ call, judgement }: Attempt): string | undefined {
  if (!hasScope(call.request.caller, 'records:read'))
    return 'The changes are not listed: that needs the scope "records:read".'
  return judgement.failed ? 'The changes are not listed, since a policy failed.' : undefined
}

/**
 * A call's changes as its own caller may see them, with what they do not show. `pending` ones were not allowed, and
 * have been rolled back so that they widen no scope.
 */
export async function changesForCaller(attempt: Attempt, pending = false) {
  const { call, tx, warnings } = attempt
  const withheld = whyWithheld(attempt)
  if (withheld) return { changes: [], warnings: [...warnings, withheld] }
  const { settings, catalog, db } = tx.runtime
  const namesTables = hasAnyRole(call.request.caller.subject, [
    ...settings.audit.readerRoles,
    ...settings.approvals.approverRoles,
  ])
  const shown = await showChanges(pending ? db : tx, tx.viewer, tx.changes.all, {
    namesTables,
    pending,
  })
  const changes = maskChanges(
    catalog,
    shown.flatMap(({ change }) => change ?? []),
    tx.mask,
  )
  const unseen = blindSpots(tx.changes.all, (name) => changes.some(({ object }) => object === name))
  const all = [...new Set([...warnings, ...unseen])]
  return { changes, ...(all.length > 0 && { warnings: all }) }
}

/** The verdict that the call would get. Without a `step`, a policy has denied it. */
function verdictOf(attempt: Attempt, step: ApprovalStep | undefined) {
  const { denial, reasonGiven, rules } = attempt.judgement
  if (denial)
    return { verdict: 'deny', reason: reasonGiven ? forCaller(attempt)(denial.message) : denial.message }
  if (step?.kind === 'deny') return { verdict: 'deny', reason: rejection(step.entry).message }
  if (rules.length === 0 || step?.kind === 'spend') return { verdict: 'allow' }
  return { verdict: 'hold', reason: maskedReason(attempt, rules) }
}

/** Ends a dry run: rolls it back, records it, and answers with what it would have done. */
export async function reportDryRun(attempt: Attempt, step?: ApprovalStep): Promise<AttemptOutcome> {
  const { call, tx } = attempt
  const verdict = verdictOf(attempt, step)
  // A job's payload is the operator's, and may hold what the handler made of anything it read.
  const jobs = tx.jobs.map(({ job, payload }) => ({ job, payload: whyWithheld(attempt) ? null : payload }))
  const pending = verdict.verdict !== 'allow'
  if (pending) await tx.rollback()
  const report = {
    dryRun: true,
    ...verdict,
    ...(await changesForCaller(attempt, pending)),
    ...(jobs.length > 0 && { jobs }),
  }
  await tx.rollback()
  attempt.approval = undefined
  await call.services.runtime.audit.append([callEvent(attempt)])
  return { kind: 'done', result: attempt.masked(jsonResult(report)) }
}
