import type { RowImage } from '../../audit/event.ts'
import type { Column, ForeignKey, Table } from '../../catalog/model.ts'
import { type RowChange, targetName } from '../../changes/change.ts'
import { pick } from '../../changes/images.ts'
import { movesKey, rowKeyIn, rowKeyOf } from '../../changes/row-key.ts'
import type { Operation } from '../../contract/data.ts'
import { runsOf } from '../../data/write/writer.ts'

/** A row of a cycle of tables is put back in two steps. */
export interface ReversedChange extends RowChange {
  /** On the first step: the row as it will be after both. */
  readonly linked?: RowImage
  /** The second step, which only completes the first. */
  readonly relinks?: true
}

/** Changes of one kind to distinct rows of one target, which one statement can reverse. */
export type Batch = readonly [ReversedChange, ...ReversedChange[]]

/** Consecutive changes that can be reversed in any order that foreign keys allow. */
interface Stretch {
  readonly operation: Operation
  readonly rows: RowChange[]
  /** Updates that foreign keys made. They are recorded after their cause, and must be reversed after it too. */
  readonly cascades: RowChange[]
  /** Updates that no key or unique index is involved in, made among creates or deletes. */
  readonly updates: RowChange[]
}

/**
 * Orders changes for reversal. Going strictly backwards would keep every constraint satisfied, at a statement a
 * row; this departs from that order only where no constraint can tell.
 */
export function reversalOrder(changes: readonly RowChange[]): Batch[] {
  return sectionsOf(changes)
    .flatMap(stretchesOf)
    .reverse()
    .flatMap(({ operation, rows, cascades, updates }) => {
      if (operation === 'create') return [...updateBatches(updates), ...childrenFirst(rows)]
      if (operation === 'delete')
        return [...parentsFirst(rows), ...cascadeBatches(cascades), ...updateBatches(updates)]
      // Of a stretch of updates, only the last statement can have cascaded.
      const statements = runsOf(rows, (change) =>
        JSON.stringify([targetName(change), change.written.toSorted()]),
      )
      const cause = cascades.length > 0 ? statements.pop()! : []
      return [...updateBatches(cause), ...cascadeBatches(cascades), ...updateBatches(statements.flat())]
    })
}

/** The columns whose values an update's statement changed. */
export function changedColumns({ table, written, before, after }: RowChange): Column[] {
  return table.columns.filter(
    ({ name, generated }) => !generated && written.includes(name) && before?.[name] !== after?.[name],
  )
}

/** Sets apart each delete whose cascade changed a key or a unique value, since no other change can pass it. */
function sectionsOf(changes: readonly RowChange[]): RowChange[][] {
  const renames = (change: RowChange) =>
    movesKey(change) || changedColumns(change).some(({ unique }) => unique)
  const apart = new Set(changes.filter(renames).map(({ causedBy }) => causedBy))
  return runsOf(changes, (change) => {
    const root = change.causedBy ?? change
    return root.operation === 'delete' && apart.has(root) ? rowKeyOf(root) : ''
  })
}

function stretchesOf(changes: readonly RowChange[]): Stretch[] {
  const stretches: Stretch[] = []
  for (const change of changes) {
    const { operation } = change
    const last = stretches.at(-1)
    if (last && operation === 'update' && change.cause === 'cascade') last.cascades.push(change)
    else if (last && operation === 'update' && last.operation !== 'update' && isPlain(change))
      last.updates.push(change)
    else if (last?.operation === operation && (operation !== 'update' || last.cascades.length === 0))
      last.rows.push(change)
    else stretches.push({ operation, rows: [change], cascades: [], updates: [] })
  }
  return stretches
}

function isPlain(change: RowChange): boolean {
  const linking = change.table.references.flatMap(({ columns }) => columns)
  return changedColumns(change).every((column) => !column.unique && !linking.includes(column))
}

/** Groups updates by the columns that they changed, and drops those that changed none. */
export function byShape(updates: readonly RowChange[]): Batch[] {
  const changed = updates.filter((change) => changedColumns(change).length > 0)
  return [...Map.groupBy(changed, shapeOf).values()]
}

/** Folds the updates of a row into one. PostgreSQL checks a unique index row by row, so those go singly. */
function updateBatches(updates: readonly RowChange[]): Batch[] {
  const batches: Batch[] = []
  const pending = new Map<string, RowChange[]>()
  const flush = () => {
    for (const batch of byShape([...pending.values()].flat())) batches.push(batch)
    pending.clear()
  }
  for (const change of updates.toReversed()) {
    const laters = pending.get(rowKeyIn(change, change.after!))
    const later = laters?.at(-1)
    // What a foreign key set goes back to a parent's value that no other row can have meanwhile.
    const alone = change.cause !== 'cascade' && changedColumns(change).some(({ unique }) => unique)
    const folded = later && !alone ? fold(change, later) : undefined
    if (folded) laters?.pop()
    else if (alone || later) flush()
    pending.getOrInsert(rowKeyIn(change, change.before!), []).push(folded ?? change)
    if (alone) flush()
  }
  flush()
  return batches
}

/** Undefined where someone else wrote one of the columns in between. */
function fold(earlier: RowChange, later: RowChange): RowChange | undefined {
  const names = (change: RowChange) => changedColumns(change).map(({ name }) => name)
  const [first, second] = [names(earlier), names(later)]
  if (first.some((name) => second.includes(name) && earlier.after![name] !== later.before![name]))
    return undefined
  return {
    ...later,
    written: [...new Set([...first, ...second])],
    before: { ...later.before, ...pick(earlier.before!, first) },
    after: { ...later.after, ...pick(earlier.after!, first), ...pick(later.after!, second) },
  }
}

function shapeOf(change: RowChange): string {
  const columns = change.operation === 'update' ? changedColumns(change).map(({ sql }) => sql) : []
  const recorded = change.operation === 'delete' ? Object.keys(change.before!) : []
  return JSON.stringify([targetName(change), columns, recorded])
}

/** The foreign keys from a table to others of `tables`. One statement can write rows that refer to each other. */
function keysInto(table: Table, tables: ReadonlyMap<Table, unknown>): ForeignKey[] {
  return table.references.filter(({ parent }) => parent !== table && tables.has(parent))
}

/** A parent goes back first, and takes along the rows that followed it. */
function cascadeBatches(cascades: readonly RowChange[]): Batch[] {
  const waiting = Map.groupBy(cascades, ({ table }) => table)
  const batches: Batch[] = []
  while (waiting.size > 0) {
    const tables = [...waiting]
    const [table, rows] = tables.find(([next]) => keysInto(next, waiting).length === 0) ?? tables[0]!
    waiting.delete(table)
    batches.push(...updateBatches(rows))
  }
  return batches
}

function childrenFirst(creates: readonly RowChange[]): Batch[] {
  const waiting = Map.groupBy(creates, ({ table }) => table)
  const batches: Batch[] = []
  while (waiting.size > 0) {
    const next = [...waiting].find(([table]) => keysInto(table, waiting).length === 0)
    if (!next) return runsOf(creates.toReversed(), shapeOf) as unknown as Batch[]
    waiting.delete(next[0])
    batches.unshift(...Map.groupBy(next[1], shapeOf).values())
  }
  return batches
}

/** Where tables refer to each other, one side is put back without its links, which follow at the end. */
function parentsFirst(deletes: readonly RowChange[]): Batch[] {
  const waiting = Map.groupBy(deletes, ({ table }) => table)
  const batches: Batch[] = []
  const links: ReversedChange[] = []
  while (waiting.size > 0) {
    const options = [...waiting].map(([table, rows]) => ({ table, rows, unmet: keysInto(table, waiting) }))
    const { table, rows, unmet } =
      options.find((option) => option.unmet.length === 0) ??
      options.find((option) =>
        option.unmet.every(({ columns }) => columns.some(({ nullable }) => nullable)),
      ) ??
      options[0]!
    waiting.delete(table)
    const late = unmet.flatMap(({ columns }) =>
      columns.filter(({ nullable }) => nullable).map(({ name }) => name),
    )
    const unlinked = rows.map((change): ReversedChange => {
      if (late.length === 0) return change
      const image = { ...change.before, ...Object.fromEntries(late.map((name) => [name, null])) }
      links.push({ ...change, operation: 'update', after: image, written: late, relinks: true })
      return { ...change, before: image, linked: change.before! }
    })
    batches.push(...Map.groupBy(unlinked, shapeOf).values())
  }
  return [...batches, ...updateBatches(links)]
}
