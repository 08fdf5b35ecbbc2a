import type { Queryable } from '../../db/database.ts'
import { columnReader } from './columns.ts'
import { linkForeignKeys, reachableFrom } from './foreign-keys.ts'
import type { PhysicalSchema, PhysicalTable } from './model.ts'
import { queryDetails, queryOverview, type RelationRow } from './queries.ts'

const KINDS = { r: 'table', p: 'partitioned', v: 'view', m: 'materialized', f: 'foreign' } as const

/** Reads the relations that `choose` picks, and those that foreign keys tie to them, in two statements. */
export async function readPhysicalSchema(
  db: Queryable,
  choose: (relation: RelationRow) => boolean,
): Promise<PhysicalSchema> {
  const overview = await queryOverview(db)
  const reached = reachableFrom(overview.relations.filter(choose), overview)
  const relations = overview.relations.filter(({ oid, root }) => reached.has(root ?? oid))
  const details = await queryDetails(db, relations)

  const columns = Map.groupBy(details.columns, (row) => row.relation)
  const readColumn = columnReader(details)
  const tables = new Map<number, PhysicalTable>()
  for (const row of relations.filter(({ oid }) => reached.has(oid))) {
    tables.set(row.oid, {
      ...emptyTable(row.schema, row.name),
      kind: KINDS[row.kind],
      visible: row.visible,
      comment: row.comment ?? undefined,
      columns: (columns.get(row.oid) ?? []).map(readColumn),
      inherited: row.inherited,
      rowSecurity: row.rowSecurity,
    })
  }

  // A partition numbers its columns in its own way, so everything is matched by name.
  const namesOf = (relation: number, numbers: readonly number[]): string[] =>
    numbers.map((number) => columns.get(relation)?.find((column) => column.number === number)?.name ?? '')
  const involved = (row: { relation: number; columns: number[]; trees: string }): string[] => {
    const inTrees = Array.from(row.trees.matchAll(/:varattno (\d+)/g), (match) => Number(match[1]))
    return namesOf(row.relation, [...new Set([...row.columns, ...inTrees])]).filter(Boolean)
  }
  const roots = new Map(relations.map(({ oid, root }) => [oid, root ?? oid]))
  /** The table of a relation, and for a partition also the table that it is part of. */
  const ownersOf = (relation: number): PhysicalTable[] =>
    [...new Set([relation, roots.get(relation) ?? relation])].flatMap((oid) => tables.get(oid) ?? [])

  for (const row of details.constraints) {
    for (const table of ownersOf(row.relation))
      table.constraints.set(row.name, namesOf(row.relation, row.columns))
  }
  for (const row of details.indexes) {
    for (const table of ownersOf(row.relation)) {
      const own = table === tables.get(row.relation)
      const keys = namesOf(row.relation, row.columns)
      table.indexes.push({ columns: keys, primary: own && row.primary, unique: own && row.unique })
      if (!row.exclusive) continue
      table.constraints.set(row.name, keys.includes('') ? involved(row) : keys)
      for (const name of involved(row)) table.uniqueColumns.add(name)
    }
  }
  for (const row of details.partitionKeys) {
    for (const table of ownersOf(row.relation))
      for (const name of involved(row)) table.uniqueColumns.add(name)
  }
  for (const row of details.triggers) {
    for (const table of ownersOf(row.relation)) {
      table.hasTriggers = true
      table.hasAfterTriggers ||= row.after
      table.hasRules ||= row.rule
    }
  }

  return {
    tables: [...tables.values()],
    foreignKeys: linkForeignKeys(overview, { tables, namesOf }),
    schemas: new Set(overview.schemas.map(({ name }) => name)),
    defaultSchema: overview.schemas.find(({ current }) => current)?.name ?? 'public',
  }
}

export function emptyTable(schema: string, name: string): PhysicalTable {
  return {
    schema,
    name,
    kind: 'table',
    visible: false,
    columns: [],
    indexes: [],
    constraints: new Map(),
    uniqueColumns: new Set(),
    inherited: false,
    rowSecurity: false,
    hasTriggers: false,
    hasAfterTriggers: false,
    hasRules: false,
  }
}
