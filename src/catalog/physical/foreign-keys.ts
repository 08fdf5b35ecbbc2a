import type { ReferentialAction } from '../model.ts'
import type { PhysicalForeignKey, PhysicalTable } from './model.ts'
import type { ActionCode, ForeignKeyRow, Overview, RelationRow } from './queries.ts'

const ACTIONS: Record<ActionCode, ReferentialAction> = {
  a: 'no action',
  r: 'restrict',
  c: 'cascade',
  n: 'set null',
  d: 'set default',
}

const changesRows = (key: ForeignKeyRow): boolean => /[cnd]/.test(key.onDelete + key.onUpdate)

/** The chosen relations, all that their foreign keys cascade into, and the direct neighbours of both. */
export function reachableFrom(
  chosen: readonly RelationRow[],
  { relations, foreignKeys }: Overview,
): Set<number> {
  const roots = new Map(relations.map(({ oid, root }) => [oid, root ?? oid]))
  const rootOf = (oid: number): number => roots.get(oid) ?? oid
  const byParent = Map.groupBy(foreignKeys, (key) => rootOf(key.parent))
  const changed = new Set(chosen.flatMap(({ oid }) => [oid, rootOf(oid)]))
  for (const oid of changed) {
    for (const key of byParent.get(oid) ?? []) if (changesRows(key)) changed.add(rootOf(key.child))
  }
  const ends = foreignKeys.map((key) => [rootOf(key.child), rootOf(key.parent)])
  return new Set([...changed, ...ends.filter((pair) => pair.some((oid) => changed.has(oid))).flat()])
}

interface Context {
  readonly tables: ReadonlyMap<number, PhysicalTable>
  readonly namesOf: (relation: number, numbers: readonly number[]) => string[]
}

/** Lists each foreign key between the loaded tables once. A partition's key is moved to its partitioned table. */
export function linkForeignKeys(overview: Overview, { tables, namesOf }: Context): PhysicalForeignKey[] {
  const relations = new Map<number | null, RelationRow>(overview.relations.map((row) => [row.oid, row]))
  const rootOf = (oid: number): number => relations.get(oid)?.root ?? oid

  const alike = Map.groupBy(overview.foreignKeys, (key) =>
    JSON.stringify([
      [rootOf(key.child), namesOf(key.child, key.columns)],
      [key.parent, key.parentColumns, key.onDelete, key.onUpdate],
    ]),
  )
  return [...alike.values()].flatMap((keys) => {
    const [key] = keys
    const child = tables.get(rootOf(key.child))
    const parent = tables.get(rootOf(key.parent))
    if (!child || !parent) return []
    const holders = new Set(keys.map((each) => each.child))
    const toPartition = rootOf(key.parent) !== key.parent
    return {
      name: key.name,
      child,
      columns: namesOf(key.child, key.columns),
      parent,
      parentColumns: namesOf(key.parent, key.parentColumns),
      onDelete: ACTIONS[key.onDelete],
      onUpdate: ACTIONS[key.onUpdate],
      lifted: toPartition || !holders.has(rootOf(key.child)),
    }
  })
}
