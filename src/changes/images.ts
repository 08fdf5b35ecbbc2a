import type { RowImage } from '../audit/event.ts'
import type { Catalog, Column, DataObject, Field, Grant, Table, ValueType } from '../catalog/model.ts'
import type { Change, Operation, RecordId, Row } from '../contract/data.ts'
import type { Text } from '../db/database.ts'
import { textSql } from '../filter/values.ts'
import { recordOf } from '../util/json.ts'

/** One write to one row, in PostgreSQL's own text. */
export interface RowChange {
  readonly operation: Operation
  readonly table: Table
  /** Absent for a table that is no object. */
  readonly object: DataObject | undefined
  readonly before: RowImage | null
  readonly after: RowImage | null
  /** The columns that the statement set, as opposed to those that defaults or triggers did. */
  readonly written: readonly string[]
  readonly cascade?: true | undefined
}

/** A table, with the object (if any) under whose name its rows are written. */
export type Target = Pick<RowChange, 'table' | 'object'>

export function targetOf(object: DataObject): Target {
  return { table: object.table, object }
}

const objectsByTable = new WeakMap<Table, DataObject[]>()

export function objectsOver({ objects }: Catalog, table: Table): DataObject[] {
  const over = objectsByTable.get(table) ?? [...objects.values()].filter((object) => object.table === table)
  objectsByTable.set(table, over)
  return over
}

export function keyColumns({ table, object }: Target): readonly Column[] {
  return object ? object.key.map(({ column }) => column) : table.key
}

/** Whether equal keys always have equal text, which `1.0` and `1.00`, or case-blind text, do not. */
export function hasOneSpelling({ kind, sql }: ValueType): boolean {
  return (
    ['integer', 'bigint', 'uuid', 'enum', 'boolean', 'date'].includes(kind) ||
    sql === 'text' ||
    sql === 'character varying'
  )
}

export function targetName({ table, object }: Target): string {
  return object?.name ?? table.label
}

const nameOf = ({ name }: { readonly name: string }) => name

/** A table without those that inherit from it, which neither writes nor foreign keys reach. */
export function ownRowsSql({ sql, inherited }: Table): string {
  return inherited ? `ONLY ${sql}` : sql
}

/** The text of each column of the row `alias`, as an array. */
export function textsSql(columns: readonly Column[], alias: string): string {
  return `ARRAY[${columns.map(({ sql, type }) => textSql(type, `${alias}.${sql}`)).join(', ')}]::text[]`
}

/** Reads `to_json` of what `textsSql` gives for all of a table's columns. */
export function parseImage({ columns }: Table, json: string): RowImage {
  const texts = JSON.parse(json) as Text[]
  let index = 0
  return recordOf(columns, nameOf, () => texts[index++] ?? null)
}

export function textsOf(columns: readonly Column[], image: RowImage): Text[] {
  return columns.map(({ name }) => image[name] ?? null)
}

export function pick(image: RowImage, names: readonly string[]): RowImage {
  return recordOf(names, String, (name) => image[name])
}

/** How the audit names a row: its key's text, or a JSON array when the key has several columns. */
export function objectIdOf(key: readonly Text[]): string | undefined {
  return key.length > 1 ? JSON.stringify(key) : (key[0] ?? undefined)
}

function decode({ type }: Column, text: Text | undefined): unknown {
  return text === null || text === undefined ? null : type.decode(text)
}

/** Leaves out the fields whose columns the image lacks. */
export function decodeFields(fields: Iterable<Field>, image: RowImage): Row {
  return recordOf(fields, nameOf, ({ column }) =>
    Object.hasOwn(image, column.name) ? decode(column, image[column.name]) : undefined,
  )
}

/** An object's fields, or every column of a table that is no object. */
export function decodeImage({ table, object }: Target, image: RowImage): Row {
  if (object) return decodeFields(object.fields.values(), image)
  const columns = table.columns.filter(({ name }) => Object.hasOwn(image, name))
  return Object.fromEntries(columns.map((column) => [column.name, decode(column, image[column.name])]))
}

/** The fields of a row that `grants`, whose scopes hold it, show. The key always shows. */
export function decodeGranted(object: DataObject, grants: readonly Grant[], image: RowImage): Row {
  const shows = (field: Field) =>
    object.key.includes(field) || grants.some((grant) => grant.read && grant.fields.has(field))
  return decodeFields([...object.fields.values()].filter(shows), image)
}

export function idOf(target: Target, image: RowImage): RecordId | null {
  const columns = keyColumns(target)
  const entries = columns.map((column, index) => {
    const name = target.object?.key[index]?.name ?? column.name
    return [name, decode(column, image[column.name])] as const
  })
  return (entries.length > 1 ? Object.fromEntries(entries) : (entries[0]?.[1] ?? null)) as RecordId | null
}

/** A change with every field, as a policy or a host sees it. */
export function decodeChange(change: RowChange): Change {
  const { operation, before, after } = change
  return {
    operation,
    object: targetName(change),
    id: idOf(change, before ?? after ?? {}),
    before: before && decodeImage(change, before),
    after: after && decodeImage(change, after),
    ...(change.cascade && { cascade: true }),
  }
}
