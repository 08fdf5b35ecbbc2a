import type { RowImage } from '../../audit/event.ts'
import type { Grant } from '../../catalog/model.ts'
import { type ChangeTarget, targetName } from '../../changes/change.ts'
import { parseImage } from '../../changes/images.ts'
import { EngineError } from '../../contract/errors.ts'
import type { Text } from '../../db/database.ts'
import { matchedGrants } from '../../grants/scope.ts'
import type { CallTransaction } from '../transaction.ts'
import { lockPlan, type LockShape } from './row-sql.ts'

export interface RowInput {
  readonly key: readonly Text[]
  readonly values?: readonly Text[]
  /** Where one statement serves several steps of a call: the step that asked for this row. */
  readonly step?: number | undefined
}

export interface LockedRow {
  /** The position of the input that found it. */
  readonly index: number
  readonly step: number | undefined
  readonly place: string
  readonly image: RowImage
  /** The grants of the shape's view whose scope holds it. */
  readonly grants: readonly Grant[]
  /** For each compared column, whether it equals the input's value. */
  readonly same: readonly boolean[]
}

/** Whether one of `grants` holds the row. A write that no grants confine may take any. */
export function isWithin(row: LockedRow, grants: readonly Grant[] | undefined): boolean {
  return !grants || grants.some((grant) => row.grants.includes(grant))
}

export function requestsOf({ viewer }: CallTransaction, inputs: readonly RowInput[]) {
  return inputs.map(({ key, values = [] }) => ({ viewer, key, values }))
}

/** Locks the rows that `inputs` name, and gives those that exist, in order. */
export async function lockRows(
  tx: CallTransaction,
  target: ChangeTarget,
  inputs: readonly RowInput[],
  shape: LockShape,
): Promise<LockedRow[]> {
  const { view } = shape
  const plan = lockPlan(target, shape)
  const rows = await tx.run<Record<'n' | 'place' | 'image' | 'grants' | 'same' | 'stray', string>>(
    view,
    ...plan(requestsOf(tx, inputs)),
  )
  // Such a row has columns, triggers and dependants that this table knows nothing of.
  if (rows.some(({ stray }) => stray === '1')) {
    throw new EngineError('data.readOnly', {
      message: `This row belongs to a table that inherits from ${targetName(target)}, so a change to it cannot be recorded here.`,
      hint: 'Write it through the object over its own table.',
    })
  }
  return rows.map(({ n, place, image, grants, same }) => ({
    index: Number(n) - 1,
    step: inputs[Number(n) - 1]?.step,
    place,
    image: parseImage(target.table, image),
    grants: view ? matchedGrants(view, grants) : [],
    same: Array.from(same, (flag) => flag === '1'),
  }))
}
