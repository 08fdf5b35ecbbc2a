import { IS_ROW_SQL } from '../../audit/classify.ts'
import type { RowImage } from '../../audit/event.ts'
import { type ChangeTarget, targetName } from '../../changes/change.ts'
import { objectIdIn } from '../../changes/row-key.ts'
import type { CallTransaction } from '../../data/transaction.ts'
import { arrayText } from '../../db/sql.ts'

/** The columns that recorded updates of these rows changed without writing them, or that an undo could not put back. */
export async function setByTriggers(
  tx: CallTransaction,
  target: ChangeTarget,
  images: readonly RowImage[],
): Promise<Set<string>> {
  if (images.length === 0 || !target.table.hasTriggers) return new Set()
  const { db } = tx.runtime
  const rows = await tx.query<{ name: string }>(
    `SELECT name FROM (
       SELECT action, call_id, changes, after,
         coalesce(before, lag(before) OVER (PARTITION BY object_id ORDER BY id)) AS before
       FROM ${db.table('audit')} WHERE object = $1 AND object_id = ANY ($2::text[]) AND ${IS_ROW_SQL}
     ) events, jsonb_object_keys(after) name
     WHERE before->name <> after->name
       AND (action = 'update' OR EXISTS (SELECT FROM ${db.table('undone')} WHERE undone_by = events.call_id))
     GROUP BY name HAVING NOT bool_or(action = 'update' AND changes ? name)`,
    [targetName(target), arrayText(images.map((image) => objectIdIn(target, image) ?? null))],
  )
  return new Set(rows.map(({ name }) => name))
}
