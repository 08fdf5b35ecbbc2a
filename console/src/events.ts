import type { CallMeta, RowMeta } from '../../src/audit/event.ts'
import type { AuditEvent } from '../../src/contract/audit.ts'
import type { Change, Operation } from '../../src/contract/data.ts'
import type { Outcome } from '../../src/contract/audit-api.ts'

type ReadMeta = Partial<
  CallMeta & RowMeta & { outcome: Outcome; undoneBy: string; redacted: true; argsWithheld: true }
>

export function metaOf(event: AuditEvent): ReadMeta {
  return event.meta ?? {}
}

export function isRowEvent(event: AuditEvent): event is AuditEvent & { readonly action: Operation } {
  return event.action === 'create' || event.action === 'update' || event.action === 'delete'
}

/** A decision's event names a tool too, but only a call has an outcome. */
export function toolOf(event: AuditEvent): string | undefined {
  const { tool, outcome } = metaOf(event)
  return outcome && tool
}

/** A tool's name, or the action of an event that no tool made, such as a job's. */
export function nameOf(event: AuditEvent): string {
  return toolOf(event) ?? event.action
}

const JOB_FAILURES: Readonly<Record<string, string>> = {
  'job.failed': 'Failed, and will be tried again',
  'job.interrupted': 'Interrupted by a shutdown, and will be tried again',
  'job.abandoned': 'Failed, and will not be tried again',
}

/** How an event that follows a call ended, such as one attempt at its job. */
export function endingOf({ errorCode }: AuditEvent): string {
  return errorCode ? (JOB_FAILURES[errorCode] ?? errorCode) : 'Done'
}

export function actorOf(event: AuditEvent): string {
  return metaOf(event).actorLabel ?? event.actorId
}

/** With replay off there are no snapshots, and only the written values are known. */
export function toChange(event: AuditEvent & { readonly action: Operation }): Change {
  const { action, object, objectId, before, after, changes } = event
  return {
    operation: action,
    object: object ?? '',
    id: objectId,
    before,
    after: after ?? changes,
    cascade: metaOf(event).cascade,
  }
}

/** The row changes among events that come newest first, in the order that they were made. */
export function changesOf(events: readonly AuditEvent[]): Change[] {
  return events.filter(isRowEvent).map(toChange).toReversed()
}
