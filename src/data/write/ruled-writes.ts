import type { ChangeTarget } from '../../changes/change.ts'
import { ownRowsSql, textsOf, textsSql } from '../../changes/images.ts'
import { keyColumns } from '../../changes/row-key.ts'
import { planCache, type SetPlan, setPlan } from '../../grants/statements.ts'
import type { CallTransaction } from '../transaction.ts'
import { isWithin, type LockedRow, lockRows, requestsOf, type RowInput } from './locks.ts'
import { assignmentsSql, insertSql, shapeKey, type WriteShape } from './row-sql.ts'

// A table with rules (CREATE RULE) cannot be written inside WITH. These leave `grants` empty, since its rows are
// read again in any case, for what the rules did to them.

const plans = planCache<SetPlan>()

export function ruledInsertPlan(target: ChangeTarget, shape: WriteShape): SetPlan {
  const image = textsSql(target.table.columns, 't')
  return plans(target.object ?? target.table, `insert ${shapeKey(shape)}`, () =>
    setPlan((set) => `${insertSql(set, target, shape)} RETURNING to_json(${image}) AS after, '' AS grants`),
  )
}

/** A DO INSTEAD rule, even one that does not apply, forbids RETURNING too. So rows are read before and after. */
export async function updateRuled(
  tx: CallTransaction,
  target: ChangeTarget,
  shape: WriteShape,
  inputs: readonly RowInput[],
) {
  const { table } = target
  const { view, grants, columns } = shape
  const key = keyColumns(target)
  const locked = await lockRows(tx, target, inputs, { strength: 'NO KEY UPDATE', view })
  const rows = locked.filter((row) => isWithin(row, grants))
  const granted = rows.map(({ index }) => inputs[index] as RowInput)
  const plan = plans(view ?? target.object ?? table, `update ${shapeKey(shape)}`, () =>
    setPlan(
      (set) => `UPDATE ${ownRowsSql(table)} t SET ${assignmentsSql(set, shape)}
        FROM ${set.requests(table.keyIsUnique)} WHERE ${set.keyMatch(key, 't')}`,
    ),
  )
  await tx.run(view, ...plan(requestsOf(tx, granted)))

  const keysNow = granted.map((input) => ({
    key: key.map((column, at) => input.values?.[columns.indexOf(column)] ?? input.key[at] ?? null),
  }))
  const again = await lockRows(tx, target, keysNow, { strength: 'NO KEY UPDATE' })
  // A row out of scope that shares a key was written too. It comes back as one more, for which the write is refused.
  return again.flatMap((after) => {
    const { index, place, image } = rows[after.index] as LockedRow
    // A row that is still in its place was not written.
    if (after.place === place) return []
    const json = (side: typeof image) => JSON.stringify(textsOf(table.columns, side))
    return { n: String(index + 1), before: json(image), after: json(after.image), grants: '' }
  })
}
