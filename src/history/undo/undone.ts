import type { Source } from '../../audit/stored-event.ts'
import { arrayText } from '../../db/sql.ts'

interface Link {
  readonly callId: string
  readonly undoneBy: string
}

export interface Undoings {
  /** The undos of a call that still stand, since nothing that stands has undone them. */
  undoneBy(callId: string): string[]
  /** The calls that an undo reversed. */
  reversedBy(callId: string): string[]
}

export async function readUndoings(db: Source, callIds: readonly string[]): Promise<Undoings> {
  const links = await db.query<Link>(
    `WITH RECURSIVE later AS (
       SELECT call_id, undone_by FROM ${db.table('undone')} WHERE call_id = ANY ($1::uuid[])
       UNION SELECT next.call_id, next.undone_by FROM ${db.table('undone')} next JOIN later ON next.call_id = later.undone_by
     )
     SELECT call_id AS "callId", undone_by AS "undoneBy" FROM later
     UNION SELECT call_id, undone_by FROM ${db.table('undone')} WHERE undone_by = ANY ($1::uuid[])`,
    [arrayText(callIds)],
    { unprepared: true },
  )
  const byCall = Map.groupBy(links, (link) => link.callId)
  const byUndo = Map.groupBy(links, (link) => link.undoneBy)
  const undoneBy = (callId: string): string[] =>
    (byCall.get(callId) ?? []).map((link) => link.undoneBy).filter((undo) => undoneBy(undo).length === 0)
  return { undoneBy, reversedBy: (callId) => (byUndo.get(callId) ?? []).map((link) => link.callId) }
}

export async function recordUndoing(
  db: Source,
  callIds: readonly string[],
  undoCallId: string,
): Promise<void> {
  await db.query(`INSERT INTO ${db.table('undone')} (call_id, undone_by) SELECT unnest($1::uuid[]), $2`, [
    arrayText(callIds),
    undoCallId,
  ])
}
