import { recordedCause } from '../changes/events.ts'
import { rowKeyFor } from '../changes/row-key.ts'
import { rowMeta } from '../changes/events.ts'
import type { CallTransaction } from '../data/transaction.ts'
import type { JsonObject } from '../contract/json.ts'
import { jsonText } from '../util/json.ts'
import type { RowChange } from '../changes/change.ts'
import { withoutOmitted } from '../changes/events.ts'
import { withCauses } from '../changes/events.ts'
import { rowKeyOf } from '../changes/row-key.ts'
import { omittedColumns } from '../changes/events.ts'
import { hash } from 'node:crypto'
import type { RowImage } from '../audit/event.ts'
import type { Catalog, DataObject, Field } from '../catalog/model.ts'
import type { EnqueuedJob, Operation, Row } from '../contract/data.ts'

interface StoredChange {
  readonly operation: Operation
  readonly table: string
  readonly object?: string | undefined
  readonly before: RowImage | null
  readonly after: RowImage | null
  readonly written: readonly string[]
  readonly cascade?: true | undefined
  readonly cause?: 'hook' | undefined
  readonly step?: number | undefined
}

/** What a run of a pure tool did, as plain JSON. An approval is bound to it. Older entries lack the optional parts. */
export interface Preview {
  readonly callId: string
  readonly startedAtMs?: number
  /** When the run ended. */
  readonly atMs: number
  readonly changes: readonly StoredChange[]
  readonly jobs: readonly EnqueuedJob[]
  /** A digest of what the jobs' payloads hold in place of `[omitted]`. */
  readonly hiddenInJobs?: string
  /** A digest of the rows that were fetched by id. */
  readonly fetched: string
  /** A short digest for each `object.field` of those rows. It binds nothing, and only names what has changed. */
  readonly fetchedFields?: Readonly<Record<string, string>>
  /** A digest of all that searches gave the handler before it created its last row. */
  readonly searched?: string
  /** The UUIDs in new rows that the handler found in its arguments or in a search, and so did not make up. */
  readonly borrowed: readonly string[]
  /** What `ctx.newId()` drew from, if the handler called it. */
  readonly idSeed?: string | undefined
}

export const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi

function uuidsIn(text: string): string[] {
  return text.toLowerCase().match(UUID) ?? []
}

/** Whether a change to this field leaves an approval standing. A stamp only follows other changes. */
export function isIgnored(
  ignoreFields: readonly string[],
  object: DataObject,
  { name, stamp }: Field,
): boolean {
  return stamp !== undefined || ignoreFields.includes(name) || ignoreFields.includes(`${object.name}.${name}`)
}

const digest = (lines: readonly string[]) => hash('sha256', [...new Set(lines)].sort().join('\n'))

function digestFetched({
  fetched,
  changes,
  runtime,
}: CallTransaction): Pick<Preview, 'fetched' | 'fetchedFields'> {
  const firstWrite = new Map(changes.all.map((change, index) => [rowKeyOf(change), index] as const).reverse())
  const rows: string[] = []
  const values: [field: string, line: string][] = []
  for (const {
    view: { object },
    key,
    json,
    changesBefore,
  } of fetched) {
    const rowKey = rowKeyFor(object.table, key)
    // A row that the call had itself written is bound by the changes, where times may differ.
    if ((firstWrite.get(rowKey) ?? changesBefore) < changesBefore) continue
    const row = json === null ? null : (JSON.parse(json) as Row)
    const omitted = omittedColumns(runtime.catalog, object.table)
    for (const field of object.fields.values()) {
      if (!row || !Object.hasOwn(row, field.name)) continue
      if (isIgnored(runtime.settings.approvals.ignoreFields, object, field)) delete row[field.name]
      else if (!omitted.includes(field.column.name))
        values.push([`${object.name}.${field.name}`, `${rowKey} ${JSON.stringify(row[field.name])}`])
    }
    rows.push(`${rowKey} ${JSON.stringify(row)}`)
  }
  const shortDigest = (group: typeof values) => digest(group.map(([, line]) => line)).slice(0, 4)
  const byField = [...Map.groupBy(values, ([field]) => field)]
  return {
    fetched: digest(rows),
    fetchedFields: Object.fromEntries(byField.map(([field, group]) => [field, shortDigest(group)])),
  }
}

type RunFacts = Pick<Preview, 'callId' | 'startedAtMs' | 'jobs' | 'hiddenInJobs' | 'idSeed'>

/** A digest of the parts of a JSON value that were replaced to make `shown`. */
export function digestHidden(whole: unknown, shown: unknown): string {
  const partsOf = (value: unknown, copy: unknown): unknown[] => {
    if (typeof copy !== 'object' || copy === null) return value === copy ? [] : [value]
    return Object.entries(copy).flatMap(([key, part]) => partsOf((value as JsonObject)[key], part))
  }
  return digest([jsonText(partsOf(whole, shown))])
}

export function takePreview(tx: CallTransaction, args: JsonObject, run: RunFacts): Preview {
  const changes = tx.changes.all.map((whole): StoredChange => {
    const { operation, table, object, before, after, written, ...change } = withoutOmitted(
      tx.runtime.catalog,
      whole,
    )
    const { cascade, cause, step } = rowMeta([], { ...change, written }) ?? {}
    return {
      operation,
      table: table.label,
      object: object?.name,
      before,
      after,
      written,
      cascade,
      cause,
      step,
    }
  })
  const isCreate = ({ operation }: StoredChange) => operation === 'create'
  const lastCreate = changes.findLastIndex(isCreate)
  const searches = (tx.searches ?? []).filter(({ changesBefore }) => changesBefore <= lastCreate)
  // A search also finds the rows that the call has created, so only one made before a UUID was first written counts.
  const foundAt = new Map<string, number>()
  for (const { json, changesBefore } of [
    ...searches.toReversed(),
    { json: jsonText(args), changesBefore: 0 },
  ])
    for (const uuid of uuidsIn(json)) foundAt.set(uuid, changesBefore)
  const borrowed = new Set<string>()
  for (const [index, change] of changes.entries()) {
    for (const uuid of isCreate(change) && foundAt.size > 0 ? uuidsIn(jsonText(change.after)) : []) {
      if ((foundAt.get(uuid) ?? Number.POSITIVE_INFINITY) <= index) borrowed.add(uuid)
      foundAt.delete(uuid)
    }
  }
  return {
    ...run,
    atMs: Date.now(),
    changes,
    ...digestFetched(tx),
    searched: digest(searches.map(({ json }, order) => `${order} ${json}`)),
    borrowed: [...borrowed],
  }
}

/** Leaves out the changes to tables that the catalog no longer has. */
export function changesOf(catalog: Catalog, { changes }: Preview): RowChange[] {
  const known = changes.flatMap((stored): RowChange[] => {
    const { operation, before, after, written, step } = stored
    const table = catalog.tables.get(stored.table)
    const object = catalog.objects.get(stored.object ?? '')
    return table
      ? [{ operation, table, object, before, after, written, step, cause: recordedCause(stored) }]
      : []
  })
  return withCauses(known)
}
