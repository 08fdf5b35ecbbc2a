import type { JsonObject } from '../../contract/json.ts'
import type { ObjectFile } from '../files/declaration.ts'
import {
  isUniqueOver,
  isWritable,
  type PhysicalColumn,
  type PhysicalForeignKey,
  type PhysicalTable,
  primaryKeyOf,
} from '../physical/model.ts'
import { looksSecret, type StampFinder } from './conventions.ts'
import { describeDefault, describeType, optionsOf } from './describe-column.ts'
import { nameField } from './names.ts'

/** A table that is, or is about to become, an object. */
export interface Candidate {
  readonly name: string
  readonly table: PhysicalTable
  /** Its `schema.json`, where it has one already. */
  readonly file: ObjectFile | undefined
  /** The field's name for each column that has a field, or is getting one. */
  readonly fieldNames: ReadonlyMap<string, string>
  /** The columns of its key. */
  readonly key: readonly string[]
}

export interface Survey {
  readonly candidates: ReadonlyMap<PhysicalTable, Candidate>
  readonly references: ReadonlyMap<PhysicalTable, readonly PhysicalForeignKey[]>
  readonly stampOf: StampFinder
}

export function candidateOf(
  name: string,
  table: PhysicalTable,
  file: ObjectFile | undefined,
  grows: boolean,
): Candidate {
  const fieldNames = new Map(file?.fields.map((field) => [field.column, field.name]))
  const taken = new Set(fieldNames.values())
  for (const { name: column } of grows ? table.columns : []) {
    const isNew = !fieldNames.has(column) && !file?.seen.columns.includes(column)
    if (isNew) fieldNames.set(column, nameField(column, taken, table.columns))
  }
  const declared = file?.key.flatMap((key) => file.fields.find((field) => field.name === key)?.column ?? [])
  const key = declared?.length ? declared : file ? primaryKeyOf(table) : naturalKey(table)
  return { name, table, file, fieldNames, key }
}

/** The primary key, or else the shortest unique index over columns that are never null. */
function naturalKey(table: PhysicalTable): readonly string[] {
  const primary = primaryKeyOf(table)
  if (primary.length > 0) return primary
  const usable = new Set(
    table.columns.filter((each) => !each.nullable && !looksSecret(table, each)).map(({ name }) => name),
  )
  const candidates = table.indexes.filter(
    ({ unique, columns }) => unique && columns.every((name) => usable.has(name)),
  )
  return candidates.toSorted((a, b) => a.columns.length - b.columns.length)[0]?.columns ?? []
}

/** The keys that declare a relation, if the column has a single-column foreign key to an object. */
export function describeRelation(
  { table }: Candidate,
  column: PhysicalColumn,
  survey: Survey,
): JsonObject | undefined {
  if (column.type.kind === 'array') return undefined
  for (const { columns, parent, parentColumns, onDelete } of survey.references.get(table) ?? []) {
    const target = survey.candidates.get(parent)
    const targetField = target?.fieldNames.get(parentColumns[0] ?? '')
    if (columns.length > 1 || columns[0] !== column.name || !target || targetField === undefined) continue
    const isKey = target.key.length === 1 && target.key[0] === parentColumns[0]
    return {
      type: 'relation',
      target: target.name,
      targetField: isKey ? undefined : targetField,
      onDelete: onDelete === 'no action' ? undefined : onDelete,
    }
  }
  return undefined
}

export function describeField(candidate: Candidate, column: PhysicalColumn, survey: Survey): JsonObject {
  const { table, key, fieldNames } = candidate
  const name = fieldNames.get(column.name)
  const inKey = key.includes(column.name)
  const isUnique = isUniqueOver(table, [column.name]) && !(inKey && key.length === 1)
  return {
    name,
    column: name === column.name ? undefined : column.name,
    ...(describeRelation(candidate, column, survey) ?? describeType(column)),
    primary: inKey || undefined,
    nullable: column.nullable || inKey ? undefined : false,
    unique: isUnique || undefined,
    ...describeDefault(column),
    stamp: isWritable(table) ? survey.stampOf(table, column) : undefined,
    audit: !inKey && looksSecret(table, column) ? 'omit' : undefined,
    description: column.comment,
  }
}

export function describeObject(candidate: Candidate, survey: Survey): JsonObject {
  const { name, table, key, fieldNames } = candidate
  const namesOf = (columns: readonly { name: string }[]) =>
    columns.map((column) => fieldNames.get(column.name))
  const inColumnOrder = table.columns.filter((column) => key.includes(column.name))
  const secrets = table.columns.filter((column) => looksSecret(table, column))
  const fields = secrets.length > 0 ? { exclude: namesOf(secrets) } : undefined
  return {
    name,
    table: table.name,
    schema: table.schema === 'public' && table.visible ? undefined : table.schema,
    description: table.comment,
    key: inColumnOrder.every((column, at) => column.name === key[at])
      ? undefined
      : key.map((each) => fieldNames.get(each)),
    fields: table.columns.map((column) => describeField(candidate, column, survey)),
    // A key is always shown, so a table whose key is a secret is shown to nobody.
    permissions: inColumnOrder.some((column) => looksSecret(table, column))
      ? {}
      : { admin: { read: 'all', fields } },
    seen: describeSeen(candidate, survey),
  }
}

/** The file's new `seen` section: what the table has now, plus what earlier runs recorded. */
export function describeSeen(candidate: Candidate, survey: Survey): JsonObject {
  const { table, file } = candidate
  const union = (earlier: readonly string[] = [], now: readonly string[] = []) => {
    const all = [...new Set([...earlier, ...now])]
    return all.length > 0 ? all : undefined
  }
  const columnsWith = (has: (column: PhysicalColumn) => unknown) =>
    table.columns.filter(has).map(({ name }) => name)
  const options = table.columns
    .map(({ name, type }) => [name, union(file?.seen.options.get(name), optionsOf(type))] as const)
    .filter(([, labels]) => labels)
  return {
    columns: union(file?.seen.columns, columnsWith(Boolean)),
    relations: union(
      file?.seen.relations,
      columnsWith((column) => describeRelation(candidate, column, survey)),
    ),
    comments: union(
      file?.seen.comments,
      columnsWith(({ comment }) => comment),
    ),
    tableComment: file?.seen.tableComment || Boolean(table.comment) || undefined,
    options: options.length > 0 ? Object.fromEntries(options) : undefined,
  }
}
