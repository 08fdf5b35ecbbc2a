import type { EventOrigin, NewEvent, RowImage, RowMeta } from '../audit/event.ts'
import type { StoredEvent } from '../audit/stored-event.ts'
import type { Catalog, Table } from '../catalog/model.ts'
import type { Settings } from '../contract/config.ts'
import type { Operation } from '../contract/data.ts'
import { type Cause, type ChangeTarget, objectsOver, type RowChange, targetName } from './change.ts'
import { pick } from './images.ts'
import { firstImage, objectIdIn } from './row-key.ts'

const omittedByTable = new WeakMap<Table, string[]>()

/** The columns that any object over the table marks `"audit": "omit"`. */
export function omittedColumns(catalog: Catalog, table: Table): readonly string[] {
  return omittedByTable.getOrInsertComputed(table, () =>
    objectsOver(catalog, table).flatMap(({ fields }) =>
      [...fields.values()].flatMap((field) => (field.omitFromAudit ? field.column.name : [])),
    ),
  )
}

/** A change as it may be stored anywhere. */
export function withoutOmitted(catalog: Catalog, change: RowChange): RowChange {
  const omitted = omittedColumns(catalog, change.table)
  if (omitted.length === 0) return change
  const strip = (image: RowImage | null) =>
    image && Object.fromEntries(Object.entries(image).filter(([name]) => !omitted.includes(name)))
  return { ...change, before: strip(change.before), after: strip(change.after) }
}

export function rowMeta(
  omitted: readonly string[],
  { written, cause, step }: Pick<RowChange, 'written' | 'cause' | 'step'>,
): RowMeta | undefined {
  const hidden = written.filter((name) => omitted.includes(name))
  if (cause === 'caller' && step === undefined && hidden.length === 0) return undefined
  return {
    cascade: cause === 'cascade' || undefined,
    cause: cause === 'hook' ? cause : undefined,
    step,
    omitted: hidden.length > 0 ? hidden : undefined,
  }
}

export function rowEvents(
  { catalog, settings }: { readonly catalog: Catalog; readonly settings: Settings },
  origin: EventOrigin,
  changes: readonly RowChange[],
): NewEvent[] {
  const { replay } = settings.audit
  return changes.map((whole) => {
    const change = withoutOmitted(catalog, whole)
    const { operation, written, before, after } = change
    return {
      origin,
      action: operation,
      object: targetName(change),
      objectId: objectIdIn(change, firstImage(change)),
      changes: (operation === 'create' ? after : after && pick(after, written)) ?? undefined,
      before: (replay && before) || undefined,
      after: (replay && after) || undefined,
      meta: rowMeta(omittedColumns(catalog, change.table), change),
    }
  })
}

export function recordedCause(meta: RowMeta | null): Cause {
  return meta?.cascade ? 'cascade' : (meta?.cause ?? 'caller')
}

/** The reverse of `rowEvents`, for one event. Images that were not recorded are null. */
export function rowChangeOf({ table, object }: ChangeTarget, event: StoredEvent): RowChange {
  return {
    table,
    object,
    operation: event.action as Operation,
    before: event.before,
    after: event.action === 'create' ? (event.after ?? event.changes) : event.after,
    written: Object.keys(event.changes ?? {}),
    cause: recordedCause(event.meta),
    step: (event.meta as RowMeta | null)?.step,
  }
}

export function isComplete({ operation, before, after }: RowChange): boolean {
  return (operation === 'create' || before !== null) && (operation === 'delete' || after !== null)
}

/** Fills in `causedBy`, for changes that were stored. A cascade is always stored after the write that set it off. */
export function withCauses(stored: readonly RowChange[]): RowChange[] {
  let causedBy: RowChange | undefined
  return stored.map((change) => (change.cause === 'cascade' ? { ...change, causedBy } : (causedBy = change)))
}
