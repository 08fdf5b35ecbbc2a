import { pinnedKeys } from './pinned-keys.ts'
import type { RowImage } from '../../audit/event.ts'
import type { Grant } from '../../catalog/model.ts'
import { type ChangeTarget, type RowWrite, targetName } from '../../changes/change.ts'
import { parseImage, textsOf } from '../../changes/images.ts'
import { keyColumns } from '../../changes/row-key.ts'
import { EngineError } from '../../contract/errors.ts'
import { matchedGrants } from '../../grants/scope.ts'
import { byRequest } from '../../grants/statements.ts'
import type { CallTransaction } from '../transaction.ts'
import { planCascades } from './cascades.ts'
import { type LockedRow, requestsOf, type RowInput } from './locks.ts'
import { deletePlan, insertPlan, rereadPlan, updatePlan, type WriteShape } from './row-sql.ts'
import { ruledInsertPlan, updateRuled } from './ruled-writes.ts'
import { planUpdateCascades, recordUpdates, refuseHiddenCascades } from './update-cascades.ts'

// These write and record, cascades included. Grants and hooks are their callers' business.

export interface WrittenRow extends RowWrite {
  readonly after: RowImage
  /** The grants of the shape's view whose scope holds the row now. */
  readonly grants: readonly Grant[]
}

interface Returned {
  readonly before?: string
  readonly after: string
  readonly grants: string
}

export function miscounted(tx: CallTransaction, target: ChangeTarget): EngineError {
  return tx.fail(
    new EngineError('data.constraint', {
      message: `The database did not write exactly the rows of ${targetName(target)} that were named.`,
      hint: 'A trigger or a row-level policy skipped the write, or the key is not unique.',
    }),
  )
}

/** The rows as they are stored now. */
async function readWritten(
  tx: CallTransaction,
  target: ChangeTarget,
  { columns, stamps, view }: WriteShape,
  returned: readonly Returned[],
): Promise<WrittenRow[]> {
  const { table, object } = target
  const written = [...columns, ...stamps].map(({ name }) => name)
  const parse = ({ before, after, grants }: Returned): WrittenRow => ({
    operation: before === undefined ? 'create' : 'update',
    table,
    object,
    written,
    before: before === undefined ? null : parseImage(table, before),
    after: parseImage(table, after),
    grants: view ? matchedGrants(view, grants) : [],
  })
  const rows = returned.map(parse)
  const key = keyColumns(target)
  // RETURNING misses what an AFTER trigger does to the same row.
  if (!table.hasAfterTriggers || key.length === 0 || rows.length === 0) return rows
  const inputs = rows.map(({ after }) => ({ key: textsOf(key, after) }))
  const found = await tx.run<Returned & { n: string }>(
    view,
    ...rereadPlan(target, view)(requestsOf(tx, inputs)),
  )
  const again = byRequest(inputs, found)
  return returned.map((row, index) => parse({ ...row, ...again[index] }))
}

export async function insertRows(
  tx: CallTransaction,
  target: ChangeTarget,
  shape: WriteShape,
  inputs: readonly RowInput[],
): Promise<WrittenRow[]> {
  tx.reserve(inputs.length)
  const pinned = await pinnedKeys(tx, target.table, shape.columns, inputs.length)
  const columns = [...shape.columns, ...pinned.keys()]
  const requests = inputs.map(({ key, values = [] }, row) => ({
    key,
    values: [...values, ...Array.from(pinned.values(), (texts) => texts[row] ?? null)],
  }))
  const plan = (target.table.hasRules ? ruledInsertPlan : insertPlan)(target, { ...shape, columns })
  const returned = await tx.run<Returned>(shape.view, ...plan(requestsOf(tx, requests)))
  if (returned.length !== inputs.length) throw miscounted(tx, target)
  const rows = await readWritten(tx, target, shape, returned)
  for (const [index, row] of rows.entries()) tx.changes.add(row, inputs[index]?.step)
  return rows
}

/** Each key may appear once. Gives a gap for a row that is absent, or outside `shape.grants`. */
export async function updateRows(
  tx: CallTransaction,
  target: ChangeTarget,
  shape: WriteShape,
  inputs: readonly RowInput[],
): Promise<(WrittenRow | undefined)[]> {
  tx.reserve(inputs.length)
  const settleCascades = await planUpdateCascades(tx, target, shape, inputs)
  const returned = target.table.hasRules
    ? await updateRuled(tx, target, shape, inputs)
    : await tx.run<Returned & { n: string }>(shape.view, ...updatePlan(target, shape)(requestsOf(tx, inputs)))
  const slots = byRequest(inputs, returned)
  const found = slots.filter((row) => row !== undefined)
  if (found.length !== returned.length) throw miscounted(tx, target)
  const written = (await readWritten(tx, target, shape, found)).values()
  const rows = slots.map((slot) => slot && written.next().value)
  refuseHiddenCascades(tx, target, shape, inputs, rows)
  return recordUpdates(tx, inputs, rows, await settleCascades?.())
}

/** Deletes rows that were locked `FOR UPDATE`. Each is recorded with its own cascades after it. */
export async function deleteRows(
  tx: CallTransaction,
  target: ChangeTarget,
  rows: readonly LockedRow[],
): Promise<void> {
  tx.reserve(rows.length)
  const settleCascades = await planCascades(tx, target.table, rows)
  const plan = deletePlan(target)
  const inputs = rows.map(({ image }) => ({ key: textsOf(keyColumns(target), image) }))
  const view = target.object && tx.viewer.profile.view(target.object)
  const returned = await tx.run<{ n: string; before: string }>(view, ...plan(requestsOf(tx, inputs)))
  if (returned.length !== rows.length) throw miscounted(tx, target)
  const cascades = await settleCascades()
  for (const [index, row] of byRequest(inputs, returned).entries()) {
    if (!row) throw miscounted(tx, target)
    const before = parseImage(target.table, row.before)
    const change = tx.changes.add(
      { ...target, operation: 'delete', before, after: null, written: [] },
      rows[index]?.step,
    )
    tx.changes.addCascades(change, cascades[index] ?? [])
  }
}
