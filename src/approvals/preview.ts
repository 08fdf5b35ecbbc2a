import { createHash } from 'node:crypto'
import type { RowImage } from '../audit/event.ts'
import type { Catalog, Column, DataObject, Field } from '../catalog/model.ts'
import type { RowChange } from '../changes/change.ts'
import { withCauses, withoutOmitted } from '../changes/events.ts'
import { textsOf } from '../changes/images.ts'
import { keyColumns, objectIdOf } from '../changes/row-key.ts'
import type { EnqueuedJob, Operation, Row } from '../contract/data.ts'
import type { CallTransaction } from '../data/transaction.ts'
import { jsonText } from '../util/json.ts'

interface StoredChange {
  readonly operation: Operation
  readonly table: string
  readonly object?: string | undefined
  readonly before: RowImage | null
  readonly after: RowImage | null
  readonly written: readonly string[]
  readonly cascade?: true | undefined
}

/** What a run of a pure tool did, as plain JSON. An approval is bound to it. */
export interface Preview {
  readonly callId: string
  readonly atMs: number
  readonly changes: readonly StoredChange[]
  readonly jobs: readonly EnqueuedJob[]
  /** A digest of the rows that were fetched by id. */
  readonly fetched: string
  /** The words in the keys of created rows that the handler had read somewhere, and so did not make up. */
  readonly borrowed: readonly string[]
}

/** Whether a change to this field leaves an approval standing. A stamp only follows other changes. */
export function isIgnored(
  ignoreFields: readonly string[],
  object: DataObject,
  { name, stamp }: Field,
): boolean {
  return stamp !== undefined || ignoreFields.includes(name) || ignoreFields.includes(`${object.name}.${name}`)
}

function digestFetched({ fetched, changes, runtime }: CallTransaction): string {
  const { ignoreFields } = runtime.settings.approvals
  const firstWrite = new Map<string, number>()
  for (const [index, change] of changes.all.entries()) {
    const row = `${change.table.label} ${objectIdOf(textsOf(keyColumns(change), change.before ?? change.after ?? {}))}`
    if (!firstWrite.has(row)) firstWrite.set(row, index)
  }
  const lines = fetched.flatMap(({ view: { object }, key, json, changesBefore }) => {
    const place = `${object.table.label} ${objectIdOf(key)}`
    // A row that the call had itself written is bound by the changes, where new keys and times may differ.
    if ((firstWrite.get(place) ?? changesBefore) < changesBefore) return []
    const row = json === null ? null : (JSON.parse(json) as Row)
    for (const field of object.fields.values())
      if (row && isIgnored(ignoreFields, object, field)) delete row[field.name]
    return `${place} ${JSON.stringify(row)}`
  })
  return createHash('sha256')
    .update([...new Set(lines)].sort().join('\n'))
    .digest('hex')
}

export const UUID = String.raw`[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}`
const HAS_UUID = new RegExp(UUID, 'i')
const WORD = new RegExp(String.raw`${UUID}|[\p{L}\p{N}]+`, 'gu')

export function wordsOf(text: string): string[] {
  return text.toLowerCase().match(WORD) ?? []
}

/** What names a created row: its key, and any unique column that holds a UUID or that a trigger may have filled. */
export function namingColumns(change: RowChange): Column[] {
  const { operation, table, after, written } = change
  if (operation !== 'create') return []
  const key = keyColumns(change)
  const isCode = ({ name, unique }: Column) =>
    unique && (written.includes(name) ? HAS_UUID.test(after?.[name] ?? '') : table.hasTriggers)
  return table.columns.filter((column) => key.includes(column) || isCode(column))
}

function borrowedWords({ changes, answers }: CallTransaction): string[] {
  const read = new Set<string>()
  const borrowed = new Set<string>()
  let next = 0
  for (const [index, change] of changes.all.entries()) {
    const given = namingColumns(change).filter(({ name }) => change.written.includes(name))
    if (given.length === 0) continue
    for (; (answers[next]?.changesBefore ?? Number.POSITIVE_INFINITY) <= index; next++) {
      for (const word of wordsOf(jsonText(answers[next]?.value))) read.add(word)
    }
    for (const word of wordsOf(textsOf(given, change.after ?? {}).join(' ')))
      if (read.has(word)) borrowed.add(word)
  }
  return [...borrowed]
}

export function takePreview(tx: CallTransaction, callId: string, jobs: readonly EnqueuedJob[]): Preview {
  const changes = tx.changes.all.map((change): StoredChange => {
    const { operation, table, object, before, after, written, cause } = withoutOmitted(
      tx.runtime.catalog,
      change,
    )
    return {
      operation,
      table: table.label,
      object: object?.name,
      before,
      after,
      written,
      cascade: cause === 'cascade' || undefined,
    }
  })
  return {
    callId,
    atMs: Date.now(),
    changes,
    jobs,
    fetched: digestFetched(tx),
    borrowed: borrowedWords(tx),
  }
}

/** Leaves out the changes to tables that the catalog no longer has. */
export function changesOf(catalog: Catalog, { changes }: Preview): RowChange[] {
  return withCauses(
    changes.flatMap(({ table: label, object, cascade, ...rest }) => {
      const table = catalog.tables.get(label)
      if (!table) return []
      return {
        ...rest,
        table,
        object: object ? catalog.objects.get(object) : undefined,
        cause: cascade ? 'cascade' : 'caller',
      }
    }),
  )
}
