import { newCallId } from './origin.ts'
import { invalidRequest } from '../contract/errors.ts'
import type { PruneOptions } from '../contract/audit-api.ts'
import type { Database, Queryable } from '../db/database.ts'
import { lockHead } from './chain.ts'
import { latestPruning, PRUNE_ACTION, recordMaintenance } from './maintenance.ts'
import type { Pruning } from './maintenance.ts'
import { checkpoint } from './seal.ts'
import { isoTimeSql, parseTime } from './time.ts'
import { digestRanges, verify } from './verify.ts'

/**
 * Pruning runs in steps, because each blocks sealing. The chain verifies after every step, so it is safe to
 * interrupt.
 */
const EVENTS_PER_STEP = 200_000

/** Deletes the events older than a time. Their seals stay, so that earlier checkpoints still verify. */
export async function prune(db: Database, options: PruneOptions): Promise<{ events: number }> {
  const before = parseTime(options?.before, 'before')
  const { lastEventId } = await checkpoint(db)
  const { problem } = options.force ? {} : await verify(db)
  if (problem) {
    throw invalidRequest(
      `The audit does not verify, and pruning could destroy the evidence. ${problem.message}`,
      'Export and investigate first; then prune with force.',
    )
  }

  const longWork = { isolation: 'read committed', unlimited: true } as const
  const [end] = await db.transaction(
    (tx) =>
      tx.query<Pruning & { firstId: string | null }>(
        `SELECT least((SELECT min(id) - 1 FROM ${db.table('audit')} WHERE ts >= $1), $2) AS "throughId",
           (SELECT min(id) FROM ${db.table('audit')}) AS "firstId",
           ${isoTimeSql('least($1::timestamptz, now())')} AS before`,
        [before, lastEventId],
        { unprepared: true },
      ),
    longWork,
  )
  const total = Number(end!.throughId) - Number(end!.firstId) + 1
  let events = 0
  for (;;) {
    const deleted = await db.transaction((tx) => pruneStep(db, tx, end!, options), longWork)
    if (deleted === 0) break
    events += deleted
    options.onProgress?.({ progress: events, total })
  }
  await checkpoint(db)
  return { events }
}

async function pruneStep(db: Database, tx: Queryable, end: Pruning, options: PruneOptions): Promise<number> {
  await lockHead(db, tx)
  const earlier = await latestPruning(db, tx)
  const [step] = await tx.query<{ events: string; throughId: string }>(
    `WITH deleted AS (
       DELETE FROM ${db.table('audit')} WHERE id <= (
         SELECT max(id) FROM (SELECT id FROM ${db.table('audit')} WHERE id <= $1 ORDER BY id LIMIT ${EVENTS_PER_STEP}) oldest)
       RETURNING id
     )
     SELECT count(*) AS events, greatest(max(id), $2) AS "throughId" FROM deleted`,
    [end.throughId, earlier?.throughId ?? '0'],
    { unprepared: true },
  )
  const events = Number(step!.events)
  if (events === 0) return 0

  const pruning: Pruning = {
    before: earlier && earlier.before > end.before ? earlier.before : end.before,
    throughId: step!.throughId,
    remainder: await remainderOfSeal(db, tx, step!.throughId),
  }
  const eventId = await recordMaintenance(db, tx, {
    ...options,
    callId: newCallId(),
    action: PRUNE_ACTION,
    facts: { events, ...pruning },
  })
  const pruned = (call: string) => `NOT EXISTS (SELECT FROM ${db.table('audit')} WHERE call_id = ${call})`
  await tx.query(
    `WITH redactions AS (DELETE FROM ${db.table('redactions')} WHERE event_id <= $2 AND ${pruned('redacted_by')}),
       undone AS (DELETE FROM ${db.table('undone')} WHERE ${pruned('undone_by')}),
       counts AS (DELETE FROM ${db.table('call_counts')} WHERE minute + '1 minute' <= $3)
     UPDATE ${db.table('seal_head')} SET prune_event_id = $1`,
    [eventId, pruning.throughId, pruning.before],
  )
  return events
}

async function remainderOfSeal(
  db: Database,
  tx: Queryable,
  throughId: string,
): Promise<Pruning['remainder']> {
  const [seal] = await tx.query<{ lastId: string }>(
    `SELECT last_id AS "lastId" FROM ${db.table('seals')} WHERE last_id >= $1 ORDER BY number LIMIT 1`,
    [throughId],
  )
  if (!seal || seal.lastId === throughId) return undefined
  return (await digestRanges(db, tx, [{ afterId: BigInt(throughId), lastId: BigInt(seal.lastId) }]))[0]
}
