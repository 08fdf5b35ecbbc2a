import { matchedGrants } from '../../grants/scope.ts'
import type { RowImage } from '../../audit/event.ts'
import type { Grant } from '../../catalog/model.ts'
import { EngineError } from '../../contract/errors.ts'
import type { Text } from '../../db/database.ts'
import { planCascades } from './cascades.ts'
import { keyColumns, parseImage, type Target, targetName, textsOf } from '../../changes/images.ts'
import { type LockedRow, type RowInput, requestsOf } from './locks.ts'
import { deletePlan, insertPlan, rereadPlan, updatePlan, type WriteShape } from './row-sql.ts'
import { ruledInsertPlan, updateRuled } from './ruled-writes.ts'
import type { CallTransaction } from '../transaction.ts'
import { byRequest } from '../../grants/statements.ts'
import { planUpdateCascades, recordAfterCauses, refuseHiddenCascades } from './update-cascades.ts'

// These write and record, cascades included. Grants and hooks are their callers' business.

export interface WrittenRow {
  readonly before: RowImage | null
  readonly after: RowImage
  /** The grants of the shape's view whose scope holds the row now. */
  readonly grants: readonly Grant[]
}

interface Returned {
  readonly before?: string
  readonly after: string
  readonly grants: string
}

export function miscounted(tx: CallTransaction, target: Target): EngineError {
  return tx.fail(
    new EngineError('data.constraint', {
      message: `The database did not write exactly the rows of ${targetName(target)} that were named.`,
      hint: 'A trigger or a row-level policy skipped the write, or the key is not unique.',
    }),
  )
}

async function record(
  tx: CallTransaction,
  target: Target,
  operation: 'create' | 'update',
  { columns, stamps, view }: WriteShape,
  returned: readonly Returned[],
): Promise<WrittenRow[]> {
  const { table } = target
  const parse = ({ before, after, grants }: Returned): WrittenRow => ({
    before: before === undefined ? null : parseImage(table, before),
    after: parseImage(table, after),
    grants: view ? matchedGrants(view, grants) : [],
  })
  let rows = returned.map(parse)
  const key = keyColumns(target)
  // RETURNING misses what an AFTER trigger does to the same row.
  if (table.hasAfterTriggers && key.length > 0 && rows.length > 0) {
    const plan = rereadPlan(target, view)
    const inputs = rows.map(({ after }) => ({ key: textsOf(key, after) }))
    const found = await tx.run<Returned & { n: string }>(view, ...plan(requestsOf(tx, inputs)))
    const again = byRequest(inputs, found)
    rows = returned.map((row, index) => parse({ ...row, ...again[index] }))
  }
  const written = [...columns, ...stamps].map(({ name }) => name)
  for (const { before, after } of rows)
    tx.changes.push({ table, object: target.object, operation, before, after, written })
  return rows
}

export async function insertRows(
  tx: CallTransaction,
  target: Target,
  shape: WriteShape,
  rows: readonly (readonly Text[])[],
): Promise<WrittenRow[]> {
  tx.reserve(rows.length)
  const plan = (target.table.hasRules ? ruledInsertPlan : insertPlan)(target, shape)
  const inputs = rows.map((values) => ({ key: [], values }))
  const returned = await tx.run<Returned>(shape.view, ...plan(requestsOf(tx, inputs)))
  if (returned.length !== rows.length) throw miscounted(tx, target)
  return record(tx, target, 'create', shape, returned)
}

/** Each key may appear once. Gives a gap for a row that is absent, or outside `shape.grants`. */
export async function updateRows(
  tx: CallTransaction,
  target: Target,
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
  const first = tx.changes.length
  const written = (await record(tx, target, 'update', shape, found)).values()
  const rows = slots.map((slot) => slot && written.next().value)
  refuseHiddenCascades(tx, target, shape, inputs, rows)
  if (!settleCascades) return rows
  const latest = recordAfterCauses(tx, target, first, (await settleCascades()).flat())
  return rows.map((row) => row && { ...row, after: latest.get(row.before) ?? row.after })
}

/** Deletes rows that were locked `FOR UPDATE`. Each is recorded with its own cascades after it. */
export async function deleteRows(
  tx: CallTransaction,
  target: Target,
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
    tx.changes.push({
      table: target.table,
      object: target.object,
      operation: 'delete',
      before,
      after: null,
      written: [],
    })
    for (const change of cascades[index] ?? []) tx.changes.push(change)
  }
}
