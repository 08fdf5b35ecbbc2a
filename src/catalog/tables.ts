import { quoteText } from '../db/sql.ts'
import { quoteName } from '../db/sql.ts'
import type { Layout } from './layout.ts'
import type { Column, ForeignKey, Table } from './model.ts'
import { isUniqueOver, labelOf, type PhysicalTable, primaryKeyOf, sqlOf } from './physical/model.ts'

/** A mutable version of `T`. Tables and objects refer to each other, so some members are set after creation. */
export type Draft<T> = { -readonly [Key in keyof T]: T[Key] }

const NEXTVAL = /^nextval\(('(?:[^']|'')*'::regclass)\)$/
const RANDOM_UUID =
  /^\(?(\w+\.)?(gen_random_uuid|uuid_generate_v[14](mc)?|uuidv[47])\(\)(\)::(text|character varying))?$/

export function buildTables(layout: Layout): Map<PhysicalTable, Draft<Table>> {
  const placements = Map.groupBy(layout.placements, (placement) => placement.table)
  const tables = new Map<PhysicalTable, Draft<Table>>()
  for (const table of layout.tables) {
    const declared = placements.get(table)?.find(({ key }) => key.length > 0)
    tables.set(table, buildTable(table, declared?.key.map((field) => field.column) ?? primaryKeyOf(table)))
  }
  for (const physical of layout.foreignKeys) {
    const child = tables.get(physical.child)
    const parent = tables.get(physical.parent)
    if (!child || !parent) continue
    const key: ForeignKey = {
      ...physical,
      child,
      parent,
      columns: columnsNamed(child.columns, physical.columns),
      parentColumns: columnsNamed(parent.columns, physical.parentColumns),
    }
    child.references = [...child.references, key]
    parent.referencedBy = [...parent.referencedBy, key]
  }
  return tables
}

function columnsNamed(columns: readonly Column[], names: readonly string[]): Column[] {
  return names.flatMap((name) => columns.find((column) => column.name === name) ?? [])
}

function buildTable(table: PhysicalTable, key: readonly string[]): Table {
  const columns = table.columns.map(
    (column): Column => ({
      name: column.name,
      sql: quoteName(column.name),
      type: column.type,
      nullable: column.nullable,
      hasDefault: column.defaultSql !== undefined || column.identity !== undefined,
      defaultVaries: column.identity !== undefined || !isConstant(column.defaultSql ?? 'NULL'),
      generated: column.generatedSql !== undefined,
      identityAlways: column.identity === 'always',
      sequenceSql: column.identity
        ? `pg_get_serial_sequence(${quoteText(sqlOf(table))}, ${quoteText(column.name)})::regclass`
        : NEXTVAL.exec(column.defaultSql ?? '')?.[1],
      defaultsToRandomUuid: RANDOM_UUID.test(column.defaultSql ?? ''),
      formatsSequence: formatsSequence(column.defaultSql ?? ''),
      unique: table.uniqueColumns.has(column.name),
      leadsIndex: table.indexes.some(({ columns: [first] }) => first === column.name),
      missing: column.missing ?? false,
    }),
  )
  return {
    label: labelOf(table),
    sql: sqlOf(table),
    kind: table.kind,
    columns,
    key: columnsNamed(columns, key),
    keyIsUnique: isUniqueOver(table, key),
    references: [],
    referencedBy: [],
    constraints: table.constraints,
    hasTriggers: table.hasTriggers,
    hasAfterTriggers: table.hasAfterTriggers,
    hasRules: table.hasRules,
    inherited: table.inherited,
    rowSecurity: table.rowSecurity,
    object: undefined,
    missing: table.missing ?? false,
  }
}

/**
 * Whether a default, as PostgreSQL prints it, has only literals and casts. `('now'::text)::date`, which old
 * dumps use for the current date, is not constant.
 */
function isConstant(sql: string): boolean {
  const bare = sql.replace(/'[^']*'|::[\w ."]+(\([\d,]+\)[\w ]*)?|\b(?:true|false|NULL|ARRAY)\b/g, '')
  return !/[A-Za-z"]/.test(bare) && !sql.includes("('now'::text)::")
}

function formatsSequence(sql: string): boolean {
  const formatting = /\b(nextval|lpad|to_char|concat|format|now|date_part)\(/g
  return sql.includes('nextval(') && isConstant(sql.replace(formatting, '('))
}
