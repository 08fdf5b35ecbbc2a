import type { EventOrigin, NewEvent, RowImage, RowMeta } from '../audit/event.ts'
import type { Catalog, Table } from '../catalog/model.ts'
import { recordOf } from '../util/json.ts'
import { keyColumns, objectIdOf, type RowChange, targetName, textsOf } from './images.ts'
import type { DataRuntime } from '../data/transaction.ts'

const omittedByCatalog = new WeakMap<Catalog, Map<string, string[]>>()

/** The columns that any object over the table marks `"audit": "omit"`. */
export function omittedColumns(catalog: Catalog, { label }: Table): readonly string[] {
  let omitted = omittedByCatalog.get(catalog)
  if (!omitted) {
    omitted = new Map()
    for (const { table, fields } of catalog.objects.values()) {
      const names = [...fields.values()]
        .filter((field) => field.omitFromAudit)
        .map(({ column }) => column.name)
      omitted.set(table.label, [...(omitted.get(table.label) ?? []), ...names])
    }
    omittedByCatalog.set(catalog, omitted)
  }
  return omitted.get(label) ?? []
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
  written: readonly string[],
  cascade?: true,
): RowMeta | undefined {
  const hidden = written.filter((name) => omitted.includes(name))
  if (!cascade && hidden.length === 0) return undefined
  return { ...(cascade && { cascade }), ...(hidden.length > 0 && { omitted: hidden }) }
}

export function rowEvents(
  { catalog, settings }: DataRuntime,
  origin: EventOrigin,
  changes: readonly RowChange[],
): NewEvent[] {
  const { replay } = settings.audit
  return changes.map((change) => {
    const { operation, written, before, after } = withoutOmitted(catalog, change)
    const set =
      after && recordOf(written, String, (name) => (Object.hasOwn(after, name) ? after[name] : undefined))
    return {
      origin,
      action: operation,
      object: targetName(change),
      objectId: objectIdOf(textsOf(keyColumns(change), before ?? after ?? {})),
      changes: (operation === 'create' ? after : set) ?? undefined,
      before: (replay && before) || undefined,
      after: (replay && after) || undefined,
      meta: rowMeta(omittedColumns(catalog, change.table), written, change.cascade),
    }
  })
}
