import { hasAnyRole, hasScope } from '../util/identity.ts'
import { showChanges, blindSpots } from '../visibility/changes.ts'
import { maskChanges } from '../visibility/masks.ts'
import type { Call } from './call.ts'
import type { Work } from './context.ts'

/** A tool's own scope lets its handler read, not its caller. A policy that failed might have masked something. */
function whyWithheld({ caller, judgement }: Call): string | undefined {
  if (!hasScope(caller, 'records:read'))
    return 'The changes are not listed: that needs the scope "records:read".'
  return judgement.failed ? 'The changes are not listed, since a policy failed.' : undefined
}

/**
 * A call's changes as its own caller may see them, with what they do not show. `pending` ones were not allowed, and
 * have been rolled back so that they widen no scope.
 */
export async function changesForCaller({ call, tx, warnings = [] }: Work, pending = false) {
  const withheld = whyWithheld(call)
  if (withheld) return { changes: [], warnings: [...warnings, withheld] }
  const { settings, catalog, db } = tx.runtime
  const namesTables = hasAnyRole(call.caller.subject, [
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
    call.mask,
  )
  const unseen = blindSpots(tx.changes.all, (name) => changes.some(({ object }) => object === name))
  const all = [...new Set([...warnings, ...unseen])]
  return { changes, ...(all.length > 0 && { warnings: all }) }
}

export type DryVerdict =
  { readonly verdict: 'allow' } | { readonly verdict: 'hold' | 'deny'; readonly reason: string }

export async function dryRunReport(work: Work, verdict: DryVerdict) {
  // A job's payload is the operator's, and may hold what the handler made of anything it read.
  const jobs = work.tx.jobs.map(({ job, payload }) => ({
    job,
    payload: whyWithheld(work.call) ? null : payload,
  }))
  const pending = verdict.verdict !== 'allow'
  if (pending) await work.tx.rollback()
  return {
    dryRun: true,
    ...verdict,
    ...(await changesForCaller(work, pending)),
    ...(jobs.length > 0 && { jobs }),
  }
}
