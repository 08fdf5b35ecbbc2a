import { arrayText } from '../../db/sql.ts'
import type { CallTransaction } from '../transaction.ts'
import type { Column, Table } from '../../catalog/model.ts'

/**
 * The values that an earlier run of this work drew for the next `count` new rows of a table, by column. Only those of
 * a sequence, an identity or a random UUID: nothing else will ever be given them. Any other default, such as a
 * gapless counter, must run again.
 */
export async function pinnedKeys(
  tx: CallTransaction,
  table: Table,
  given: readonly Column[],
  count: number,
): Promise<Map<Column, string[]>> {
  const pinned = new Map<Column, string[]>()
  if (!tx.earlierRun) return pinned
  const drawn = table.columns.filter(
    (column) =>
      (column.sequenceSql || column.defaultsToRandomUuid || column.formatsSequence) &&
      !given.includes(column),
  )
  const run = drawn.length > 0 ? await tx.earlierRun() : undefined
  if (!run) return pinned
  const at = tx.changes.size - run.from
  const creates = run.changes
    .slice(at, at + count)
    .filter((it) => it.operation === 'create' && it.table === table)
  for (const column of drawn) {
    // No query can tell whether a formatted value is still behind its sequence.
    if (!column.sequenceSql && !column.defaultsToRandomUuid && !run.isRecent) continue
    const texts = creates.flatMap(
      ({ written, after }) => (!written.includes(column.name) && after?.[column.name]) || [],
    )
    if (texts.length === count && !(await mayBeDrawnAgain(tx, column, texts))) pinned.set(column, texts)
  }
  tx.pinnedKeys ||= pinned.size > 0
  return pinned
}

/** A sequence that has been set back since, as after a restore, would hand out these values a second time. */
async function mayBeDrawnAgain(tx: CallTransaction, { sequenceSql }: Column, texts: readonly string[]) {
  if (!sequenceSql) return false
  if (!texts.every((text) => /^-?\d+$/.test(text))) return true
  const ahead = await tx.query(
    `SELECT 1 FROM pg_sequence, unnest($1::numeric[]) drawn WHERE seqrelid = ${sequenceSql}
       AND CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE')
         THEN coalesce((drawn - pg_sequence_last_value(seqrelid)) * seqincrement > 0, true) END LIMIT 1`,
    [arrayText(texts)],
  )
  return ahead.length > 0
}
