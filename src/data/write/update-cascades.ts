import type { Column, Table } from '../../catalog/model.ts'
import type { ChangeTarget, RowWrite } from '../../changes/change.ts'
import { pick } from '../../changes/images.ts'
import { rowKeyOf } from '../../changes/row-key.ts'
import type { CallTransaction } from '../transaction.ts'
import { cascadingKeys, planCascades, unrecordable } from './cascades.ts'
import { isWithin, type LockedRow, lockRows, type RowInput } from './locks.ts'
import type { WriteShape } from './row-sql.ts'

type Images = Pick<RowWrite, 'before' | 'after'>

const isReferenced = (table: Table, column: Column) => cascadingKeys(table, [column]).length > 0

/** Answers with a function that gives each input's cascades, by its position, once the update has run. */
export async function planUpdateCascades(
  tx: CallTransaction,
  target: ChangeTarget,
  shape: WriteShape,
  inputs: readonly RowInput[],
) {
  const { table } = target
  const { view, grants, columns } = shape
  const given = columns.filter((column) => isReferenced(table, column))
  const derived = table.columns.filter((column) => column.generated && isReferenced(table, column))
  if (given.length + derived.length === 0) return undefined
  const rows = await lockRows(tx, target, inputs, { strength: 'UPDATE', view })
  // A foreign key follows any change of text, even from `1.0` to `1.00`.
  const mayMove = ({ index, image }: LockedRow) =>
    derived.length > 0 ||
    given.some((column) => inputs[index]?.values?.[columns.indexOf(column)] !== image[column.name])
  const moving = rows.filter((row) => mayMove(row) && isWithin(row, grants))
  const settle = await planCascades(tx, table, moving, [...given, ...derived])
  return async () => new Map((await settle()).map((cascades, root) => [moving[root]!.index, cascades]))
}

/** Where a trigger changed a column that other rows follow, they changed before anything could record them. */
export function refuseHiddenCascades(
  tx: CallTransaction,
  { table }: ChangeTarget,
  { columns }: WriteShape,
  inputs: readonly RowInput[],
  rows: readonly (Images | undefined)[],
) {
  if (!table.hasTriggers) return
  const followed = table.columns.filter((column) => !column.generated && isReferenced(table, column))
  const movesUnasked = (row: Images | undefined, index: number) =>
    followed.some((column) => {
      const [was, asked] = [row?.before?.[column.name], inputs[index]?.values?.[columns.indexOf(column)]]
      return was !== row?.after?.[column.name] && (asked === undefined || asked === was)
    })
  if (rows.some(movesUnasked)) {
    throw tx.fail(unrecordable('a trigger changes the value that they refer to'))
  }
}

/**
 * Records the updates of one statement, and then their cascades. A cascade can reach a row that the statement also
 * updated, as when an employee is their own boss: that row gets two changes, and the second starts where the first
 * ends. Gives the rows as they are after both.
 */
export function recordUpdates<Row extends RowWrite>(
  { changes }: CallTransaction,
  inputs: readonly RowInput[],
  rows: readonly (Row | undefined)[],
  cascadesByInput: ReadonlyMap<number, readonly RowWrite[]> = new Map(),
): (Row | undefined)[] {
  const positions = new Map(cascadesByInput.size > 0 ? rows.map((row, at) => [row && rowKeyOf(row), at]) : [])
  const [updates, finalRows] = [[...rows], [...rows]]
  const joinUp = (cascade: RowWrite): RowWrite[] => {
    const at = positions.get(rowKeyOf(cascade)) ?? -1
    const update = updates[at]
    if (!update) return [cascade]
    // A row that was read again, for its triggers, already shows what the cascade set.
    const unasked = cascade.written.filter((name) => !update.written.includes(name))
    const between = { ...update.after, ...pick(cascade.before ?? {}, unasked) }
    const written = cascade.written.filter((name) => between[name] !== cascade.after?.[name])
    updates[at] = { ...update, after: between }
    finalRows[at] = { ...update, after: cascade.after }
    return written.length > 0 ? [{ ...cascade, before: between, written }] : []
  }
  const joined = [...cascadesByInput].map(([at, cascades]) => [at, cascades.flatMap(joinUp)] as const)
  const causes = updates.map((update, at) => update && changes.add(update, inputs[at]?.step))
  for (const [at, cascades] of joined) if (causes[at]) changes.addCascades(causes[at], cascades)
  return finalRows
}
