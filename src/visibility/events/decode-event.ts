import type { RowImage } from '../../audit/event.ts'
import type { StoredEvent } from '../../audit/stored-event.ts'
import type { Catalog } from '../../catalog/model.ts'
import { type ChangeTarget, targetNamed } from '../../changes/change.ts'
import { decodeFields, decodeText } from '../../changes/decode.ts'
import type { AuditEvent } from '../../contract/audit.ts'
import type { Row } from '../../contract/data.ts'

export type Shown = Partial<Pick<AuditEvent, 'object' | 'objectId' | 'changes' | 'before' | 'after' | 'meta'>>

/** An event with none of its values but those in `shown`. */
export function presentEvent(event: StoredEvent, shown: Shown): AuditEvent {
  const meta = shown.meta ?? null
  return {
    id: event.id,
    ts: event.ts,
    actorType: event.actorType,
    actorId: event.actorId,
    subjectId: event.subjectId,
    action: event.action,
    object: shown.object ?? null,
    objectId: shown.objectId ?? null,
    changes: shown.changes ?? null,
    before: shown.before ?? null,
    after: shown.after ?? null,
    isError: event.errorCode !== null,
    errorCode: event.errorCode,
    meta: event.outcome ? { ...meta, outcome: event.outcome } : meta,
    callId: event.callId,
    runId: event.runId,
  }
}

/** An event with all that it holds, for a host. */
export function decodeEvent(catalog: Catalog, event: StoredEvent): AuditEvent {
  const target = targetNamed(catalog, event.object)
  const decode = (image: RowImage | null) => image && decodeRecorded(target, image)
  const { object, objectId, meta, changes, before, after } = event
  return presentEvent(event, {
    object,
    objectId,
    meta,
    changes: decode(changes),
    before: decode(before),
    after: decode(after),
  })
}

/** Fields under their names, then any other recorded column under its own. */
export function decodeRecorded(target: ChangeTarget | undefined, image: RowImage): Row {
  const fields = [...(target?.object?.fields.values() ?? [])]
  const others = Object.keys(image)
    .filter((name) => !fields.some((field) => field.column.name === name || field.name === name))
    .map((name) => {
      const column = target?.table.columns.find((candidate) => candidate.name === name)
      return [name, decodeText(column, image[name])] as const
    })
  return { ...decodeFields(fields, image), ...Object.fromEntries(others) }
}
