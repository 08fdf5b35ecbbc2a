import type { RowImage } from '../../audit/event.ts'
import type { Column, ForeignKey, Table } from '../../catalog/model.ts'
import type { ChangeTarget, RowWrite } from '../../changes/change.ts'
import { parseImage, textsOf } from '../../changes/images.ts'
import { keyColumns } from '../../changes/row-key.ts'
import { EngineError } from '../../contract/errors.ts'
import { byRequest } from '../../grants/statements.ts'
import type { CallTransaction } from '../transaction.ts'
import { type LockedRow, lockRows, requestsOf } from './locks.ts'
import { rereadPlan, retracePlan } from './row-sql.ts'

/** Rows that are deleted, or else have the columns `changed` set. */
interface Wave {
  readonly table: Table
  readonly rows: readonly Pick<Reached, 'before' | 'root'>[]
  readonly changed: readonly Column[] | undefined
}

interface Reached {
  readonly target: ChangeTarget
  readonly place: string
  readonly before: RowImage
  /** The position of the written row that it follows. */
  root: number
  /** Undefined once the row is known to be deleted. */
  written: Set<string> | undefined
}

/** The foreign keys that act on other rows when a table's rows are deleted, or have `changed` set. */
export function cascadingKeys(table: Table, changed?: readonly Column[]): ForeignKey[] {
  return table.referencedBy.filter((foreignKey) => {
    const action = changed ? foreignKey.onUpdate : foreignKey.onDelete
    if (action === 'no action' || action === 'restrict') return false
    return (
      !changed || foreignKey.parentColumns.some(({ name }) => changed.some((column) => column.name === name))
    )
  })
}

export function unrecordable(reason: string): EngineError {
  return new EngineError('data.forbidden', {
    message: `This change cascades to rows that cannot be recorded: ${reason}.`,
    hint: 'Change or delete the dependent rows first.',
  })
}

/**
 * Locks all that foreign keys will change, from the top down, before the write. Answers with a function that
 * gives those changes once the write has run: a list for each root, level by level.
 */
export async function planCascades(
  tx: CallTransaction,
  table: Table,
  roots: readonly LockedRow[],
  changed?: readonly Column[],
): Promise<() => Promise<RowWrite[][]>> {
  // An updated row that refers to itself is changed once more, by its own cascade.
  const deleted = new Set(changed ? [] : roots.map(({ place }) => place))
  const reached = new Map<string, Reached>()
  let doubtful = false
  const first = roots.map(({ image }, root) => ({ before: image, root }))
  const waves: Wave[] = roots.length > 0 ? [{ table, rows: first, changed }] : []

  for (const wave of waves) {
    for (const foreignKey of cascadingKeys(wave.table, wave.changed)) {
      const { child, columns } = foreignKey
      const target = { table: child, object: child.object }
      if (child.rowSecurity) throw unrecordable('row-level security hides them from the engine')
      const parents = wave.rows.map(({ before }) => ({ key: textsOf(foreignKey.parentColumns, before) }))
      const limit = tx.runtime.settings.limits.changedRows + 1
      const rows = await lockRows(tx, target, parents, { strength: 'UPDATE', by: foreignKey, limit })
      const action = wave.changed ? foreignKey.onUpdate : foreignKey.onDelete
      const deletes = !wave.changed && action === 'cascade'

      // A trigger can spare a row and all below it, and so can a partition that lacks the foreign key.
      doubtful ||= rows.length > 0 && (child.hasTriggers || foreignKey.lifted === true)
      const next: Reached[] = []
      for (const { index, place, image } of rows) {
        if (deleted.has(place)) continue
        const { root } = wave.rows[index] as Reached
        const row = reached.getOrInsert(place, { target, place, before: image, root, written: new Set() })
        const { written } = row
        // A row goes with the first root that deletes it, as it would if they were deleted one by one.
        if (deletes && (written || root < row.root)) [row.written, row.root] = [undefined, root]
        else if (!written || columns.every(({ name }) => written.has(name))) continue
        else for (const { name } of columns) written.add(name)
        next.push(row)
      }
      tx.reserve(Math.max(rows.length, roots.length + reached.size))
      if (next.length > 0) waves.push({ table: child, rows: next, changed: deletes ? undefined : columns })
    }
  }
  return async () => {
    const rows = [...reached.values()]
    const afters = await readAgain(
      tx,
      rows.filter(({ written }) => written || doubtful),
    )
    const changes = roots.map((): RowWrite[] => [])
    for (const row of rows) {
      const change = changeOf(tx, row, afters.get(row))
      if (change) changes[row.root]?.push(change)
    }
    return changes
  }
}

/** Whether the row has a key that tells it from others, and still the same one. */
function keepsKey({ target, before, written }: Reached): boolean {
  const key = keyColumns(target)
  const unique = key.length > 0 && target.table.keyIsUnique
  return unique && key.every(({ name }) => before[name] !== null && !written?.has(name))
}

async function readAgain(tx: CallTransaction, reached: readonly Reached[]): Promise<Map<Reached, RowImage>> {
  const afters = new Map<Reached, RowImage>()
  for (const rows of Map.groupBy(reached, (row) => `${keepsKey(row)} ${row.target.table.label}`).values()) {
    const [{ target }] = rows
    const key = keyColumns(target)
    const plan = keepsKey(rows[0]) ? rereadPlan(target, undefined) : retracePlan(target)
    const inputs = rows.map(({ before, place }) => ({ key: textsOf(key, before), values: place.split(' ') }))
    const found = await tx.query<{ n: string; after: string }>(...plan(requestsOf(tx, inputs)))
    for (const [index, row] of byRequest(rows, found).entries()) {
      if (row) afters.set(rows[index] as Reached, parseImage(target.table, row.after))
    }
  }
  return afters
}

function changeOf(
  tx: CallTransaction,
  { target: { table, object }, before, written }: Reached,
  after: RowImage | undefined,
): RowWrite | undefined {
  if (!after && written) throw tx.fail(unrecordable('a trigger or a partition has moved them'))
  if (!after) return { table, object, operation: 'delete', before, after: null, written: [] }
  // A key over several columns may leave some of them as they were, and a spared row may have been marked instead.
  const moved = [...(written ?? Object.keys(after))].filter((name) => before[name] !== after[name])
  if (moved.length === 0) return undefined
  return { table, object, operation: 'update', before, after, written: moved }
}
