import type { RowImage } from '../audit/event.ts'
import { groupBy } from '../catalog/group-by.ts'
import type { Column, ForeignKey, Table } from '../catalog/model.ts'
import { EngineError } from '../contract/errors.ts'
import { keyColumns, parseImage, type RowChange, type Target, textsOf } from './images.ts'
import { type LockedRow, lockRows, requestsOf } from './locks.ts'
import { rereadPlan, retracePlan } from './row-sql.ts'
import type { Session } from './session.ts'
import { byRequest } from './statements.ts'

/** Rows that are deleted, or else have the columns `changed` set. */
interface Wave {
  readonly table: Table
  readonly images: readonly RowImage[]
  readonly changed: readonly Column[] | undefined
}

interface Reached {
  readonly target: Target
  readonly place: string
  readonly before: RowImage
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
 * gives those changes once the write has run.
 */
export async function planCascades(
  session: Session,
  table: Table,
  roots: readonly LockedRow[],
  changed?: readonly Column[],
): Promise<() => Promise<RowChange[]>> {
  const rootPlaces = new Set(roots.map(({ place }) => place))
  const reached = new Map<string, Reached>()
  let doubtful = false
  const waves: Wave[] = roots.length > 0 ? [{ table, images: roots.map(({ image }) => image), changed }] : []

  for (const wave of waves) {
    for (const foreignKey of cascadingKeys(wave.table, wave.changed)) {
      const { child, columns } = foreignKey
      const target = { table: child, object: child.object }
      if (child.rowSecurity) throw unrecordable('row-level security hides them from the engine')
      const parents = wave.images.map((image) => ({ key: textsOf(foreignKey.parentColumns, image) }))
      const limit = session.runtime.settings.limits.changedRows + 1
      const rows = await lockRows(session, target, parents, { strength: 'UPDATE', by: foreignKey, limit })
      const action = wave.changed ? foreignKey.onUpdate : foreignKey.onDelete
      const deletes = !wave.changed && action === 'cascade'
      const key = keyColumns(target)
      if (rows.length > 0 && !deletes && columns.some((column) => key.includes(column))) {
        throw unrecordable('their own keys would change')
      }

      // A trigger can spare a row and all below it, and so can a partition that lacks the foreign key.
      doubtful ||= rows.length > 0 && (child.hasTriggers || foreignKey.lifted === true)
      const images: RowImage[] = []
      for (const { place, image } of rows) {
        if (rootPlaces.has(place)) continue
        const row = reached.get(place) ?? { target, place, before: image, written: new Set() }
        reached.set(place, row)
        const { written } = row
        if (!written || (!deletes && columns.every(({ name }) => written.has(name)))) continue
        if (deletes) row.written = undefined
        else for (const { name } of columns) written.add(name)
        images.push(image)
      }
      session.reserve(Math.max(rows.length, roots.length + reached.size))
      if (images.length > 0) waves.push({ table: child, images, changed: deletes ? undefined : columns })
    }
  }
  return () => settle(session, [...reached.values()], doubtful)
}

async function settle(
  session: Session,
  reached: readonly Reached[],
  doubtful: boolean,
): Promise<RowChange[]> {
  const afters = new Map<Reached, RowImage>()
  const uncertain = reached.filter(({ written }) => written || doubtful)
  for (const [table, rows] of groupBy(uncertain, ({ target }) => target.table)) {
    const target = { table, object: table.object }
    const key = keyColumns(target)
    const plan = key.length > 0 ? rereadPlan(target, undefined) : retracePlan(target)
    const inputs = rows.map(({ before, place }) => ({ key: textsOf(key, before), values: place.split(' ') }))
    const found = await session.query<{ n: string; after: string }>(...plan(requestsOf(session, inputs)))
    for (const [index, row] of byRequest(rows, found).entries()) {
      if (row) afters.set(rows[index] as Reached, parseImage(table, row.after))
    }
  }
  return reached.flatMap((row): RowChange[] => {
    const { target, before, written } = row
    const after = afters.get(row)
    if (!after && written) throw session.fail(unrecordable('a trigger or a partition has moved them'))
    if (!after) return [{ ...target, operation: 'delete', before, after: null, written: [], cascade: true }]
    // A key over several columns may leave some of them as they were, and a spared row may have been marked instead.
    const moved = [...(written ?? Object.keys(after))].filter((name) => before[name] !== after[name])
    return moved.length > 0
      ? [{ ...target, operation: 'update', before, after, written: moved, cascade: true }]
      : []
  })
}
