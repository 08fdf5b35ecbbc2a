import type { RowImage } from '../../audit/event.ts'
import type { Column, Table } from '../../catalog/model.ts'
import { cascadingKeys, planCascades, unrecordable } from './cascades.ts'
import { keyColumns, pick, type RowChange, type Target, textsOf } from '../../changes/images.ts'
import { isWithin, type LockedRow, lockRows, type RowInput } from './locks.ts'
import type { WriteShape } from './row-sql.ts'
import type { CallTransaction } from '../transaction.ts'

type Images = Pick<RowChange, 'before' | 'after'>

const isReferenced = (table: Table, column: Column) => cascadingKeys(table, [column]).length > 0

export async function planUpdateCascades(
  tx: CallTransaction,
  target: Target,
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
  return planCascades(tx, table, moving, [...given, ...derived])
}

/** Where a trigger changed a column that other rows follow, they changed before anything could record them. */
export function refuseHiddenCascades(
  tx: CallTransaction,
  { table }: Target,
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
 * Records the cascades of the updates that stand in the transaction from `first` on. An updated row that its own
 * cascade reached gets two changes that join up. Gives the final image of each such row, by its first.
 */
export function recordAfterCauses(
  { changes }: CallTransaction,
  target: Target,
  first: number,
  cascades: readonly RowChange[],
): Map<RowImage | null, RowImage | null> {
  const keyOf = ({ before }: RowChange) => JSON.stringify(textsOf(keyColumns(target), before ?? {}))
  const causes = new Map(changes.slice(first).map((cause, at) => [keyOf(cause), first + at]))
  const latest = new Map<RowImage | null, RowImage | null>()
  for (const cascade of cascades) {
    const at = cascade.table === target.table ? (causes.get(keyOf(cascade)) ?? -1) : -1
    const cause = changes[at]
    if (!cause) {
      changes.push(cascade)
      continue
    }
    // A row that was read again, for its triggers, already shows what the cascade set.
    const unasked = cascade.written.filter((name) => !cause.written.includes(name))
    const between = { ...cause.after, ...pick(cascade.before ?? {}, unasked) }
    const written = cascade.written.filter((name) => between[name] !== cascade.after?.[name])
    changes[at] = { ...cause, after: between }
    if (written.length > 0) changes.push({ ...cascade, before: between, written })
    latest.set(cause.before, cascade.after)
  }
  return latest
}
