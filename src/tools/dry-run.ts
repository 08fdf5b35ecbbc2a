import { hasAnyRole, hasScope } from '../contract/identity.ts'
import { showChanges, blindSpots } from '../data/shown-changes.ts'
import { maskChanges } from '../guardrails/masks.ts'
import type { Call } from './call.ts'
import type { Work } from './context.ts'

/** A tool's own scope lets its handler read, not its caller. A policy that failed might have masked something. */
function mayRead({ caller, judgement }: Call): boolean {
  return hasScope(caller, 'records:read') && !judgement.failed
}

/** A call's changes as its own caller may see them, with what they do not show. */
export async function changesForCaller({ call, session, warnings = [] }: Work) {
  const { settings, catalog } = session.runtime
  const oversees = hasAnyRole(call.caller.subject, [
    ...settings.audit.readerRoles,
    ...settings.approvals.approverRoles,
  ])
  const shown = mayRead(call) ? await showChanges(session, session.viewer, session.changes, oversees) : []
  const changes = maskChanges(
    catalog,
    shown.flatMap(({ change }) => change ?? []),
    call.mask,
  )
  const unseen = blindSpots(session.changes, (name) => changes.some(({ object }) => object === name))
  const all = [...new Set([...warnings, ...unseen])]
  return { changes, ...(all.length > 0 && { warnings: all }) }
}

export type DryVerdict =
  { readonly verdict: 'allow' } | { readonly verdict: 'hold' | 'deny'; readonly reason: string }

export async function dryRunReport(work: Work, verdict: DryVerdict) {
  // A job's payload is the operator's, and may hold what the handler made of anything it read.
  const jobs = work.session.jobs.map(({ job, payload }) => ({
    job,
    payload: mayRead(work.call) ? payload : null,
  }))
  return { dryRun: true, ...verdict, ...(await changesForCaller(work)), ...(jobs.length > 0 && { jobs }) }
}
