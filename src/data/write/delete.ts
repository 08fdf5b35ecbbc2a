import { targetOf } from '../../changes/change.ts'
import type { View } from '../../grants/view.ts'
import { notFound } from '../record-id.ts'
import { isWithin, lockRows, type RowInput } from './locks.ts'
import { deleteRows } from './row-writes.ts'
import { forbidden, grantsFor } from './values.ts'
import { hasHook, runHook, type Writer } from './writer.ts'

/** Deletes distinct rows as the transaction's subject. */
export async function deleteRecords(writer: Writer, view: View, inputs: readonly RowInput[]): Promise<void> {
  const { tx } = writer
  const { object } = view
  const target = targetOf(object)
  const grants = grantsFor(view, 'delete', tx.tool)
  let rows = await lockRows(tx, target, inputs, { strength: 'UPDATE', view })
  if (inputs.some((_, index) => rows[index]?.index !== index)) throw notFound(object)
  if (!rows.every((row) => isWithin(row, grants))) {
    throw forbidden(view, 'delete', `this ${object.name}`)
  }
  if (hasHook(writer, object, 'beforeDelete')) {
    for (const { image } of rows) await runHook(writer, object, 'beforeDelete', { before: image })
    // The hook may have written to these rows, and cascades start from them as they are now.
    rows = await lockRows(tx, target, inputs, { strength: 'UPDATE' })
  }
  await deleteRows(tx, target, rows)
  if (hasHook(writer, object, 'afterDelete')) {
    for (const { image } of rows) await runHook(writer, object, 'afterDelete', { before: image })
  }
}
