import type { Table } from '../catalog/model.ts'
import type { RowImage } from '../audit/event.ts'
import type { Column, ValueType } from '../catalog/model.ts'
import type { Text } from '../db/database.ts'
import type { ChangeTarget, RowWrite } from './change.ts'
import { textsOf } from './images.ts'

/** Tells a row from all others, in any table. Equal rows of a table with no key share one. */
export type RowKey = string & { readonly brand: 'RowKey' }

export function keyColumns({ table, object }: ChangeTarget): readonly Column[] {
  return object ? object.key.map(({ column }) => column) : table.key
}

/** How the audit names a row within its table: its key's text, or a JSON array when the key has several columns. */
export function objectIdOf(key: readonly Text[]): string | undefined {
  return key.length > 1 ? JSON.stringify(key) : (key[0] ?? undefined)
}

export function objectIdIn(target: ChangeTarget, image: RowImage): string | undefined {
  return objectIdOf(textsOf(keyColumns(target), image))
}

export function rowKeyFor({ label }: Table, key: readonly Text[]): RowKey {
  return `${label} ${objectIdOf(key)}` as RowKey
}

export function rowKeyIn(target: ChangeTarget, image: RowImage): RowKey {
  const key = keyColumns(target)
  const hasKey = key.some(({ name }) => (image[name] ?? null) !== null)
  return rowKeyFor(target.table, textsOf(hasKey ? key : target.table.columns, image))
}

/** The row as the write found it or, for a create, as it made it. */
export function firstImage({ before, after }: RowWrite): RowImage {
  return before ?? after ?? {}
}

export function rowKeyOf(write: RowWrite): RowKey {
  return rowKeyIn(write, firstImage(write))
}

/** Whether an update gave its row another key, as only a foreign key or an undo can. */
export function movesKey(write: RowWrite): boolean {
  const { before, after } = write
  return before !== null && after !== null && objectIdIn(write, before) !== objectIdIn(write, after)
}

/** Whether equal keys always have equal text, which `1.0` and `1.00`, or case-blind text, do not. */
export function hasOneSpelling({ kind, sql }: ValueType): boolean {
  return (
    ['integer', 'bigint', 'uuid', 'enum', 'boolean', 'date'].includes(kind) ||
    sql === 'text' ||
    sql === 'character varying'
  )
}
