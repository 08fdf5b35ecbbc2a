import type { Column } from '../../catalog/model.ts'
import { cascadingKeys } from '../../data/write/cascades.ts'
import { ownRowsSql, parseImage, textsOf, textsSql } from '../../changes/images.ts'
import type { CallTransaction } from '../../data/transaction.ts'
import { type Batch, changedColumns } from './order.ts'
import { notUndoable } from './select.ts'

/**
 * Reverses creates or updates in a table with no key, such as a join table that a delete cascaded to. Its rows
 * are found by all their values, and equal rows by their rank. Answers whether every row was found.
 */
export async function reverseKeyless(tx: CallTransaction, batch: Batch): Promise<boolean> {
  const [first] = batch
  const { table, object } = first
  const columns = first.operation === 'update' ? changedColumns(first) : undefined
  if (cascadingKeys(table, columns).length > 0)
    throw notUndoable('They reach a table that has no primary key.')
  tx.reserve(batch.length)

  const recorded = table.columns.filter(({ name }) => Object.hasOwn(first.after!, name))
  const image = `to_jsonb(${textsSql(recorded, 't')})`
  const whole = `to_json(${textsSql(table.columns, 't')})`
  const assignment = ({ sql, type }: Column, index: number) => `${sql} = (found.v->1->>${index})::${type.sql}`
  const write = columns
    ? `UPDATE ${ownRowsSql(table)} t SET ${columns.map(assignment).join(', ')} FROM found`
    : `DELETE FROM ${ownRowsSql(table)} t USING found`
  const rows = await tx.query<{ before: string; after: string }>(
    `WITH wanted AS (
       SELECT v, v->0 AS image, row_number() OVER (PARTITION BY v->0) AS rank FROM jsonb_array_elements($1::jsonb) v
     ), stored AS (
       SELECT t.tableoid AS part, t.ctid AS place, ${whole} AS before, ${image} AS image,
         row_number() OVER (PARTITION BY ${image}) AS rank
       FROM ${ownRowsSql(table)} t WHERE ${image} IN (SELECT image FROM wanted)
     ), found AS (SELECT * FROM wanted JOIN stored USING (image, rank))
     ${write} WHERE t.tableoid = found.part AND t.ctid = found.place RETURNING found.before, ${whole} AS after`,
    [
      JSON.stringify(
        batch.map(({ before, after }) => [textsOf(recorded, after!), textsOf(columns ?? [], before ?? {})]),
      ),
    ],
    { unprepared: true },
  )
  for (const row of rows) {
    tx.changes.add({
      table,
      object,
      operation: columns ? 'update' : 'delete',
      before: parseImage(table, row.before),
      after: columns ? parseImage(table, row.after) : null,
      written: columns?.map(({ name }) => name) ?? [],
    })
  }
  return rows.length === batch.length
}
