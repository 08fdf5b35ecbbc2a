import { setTimeout as sleep } from 'node:timers/promises'
import { EngineError } from '../contract/errors.ts'
import type { Checkpoint, LongWork } from '../contract/audit-api.ts'
import type { Database, Queryable } from '../db/database.ts'
import { arrayText } from '../db/sql.ts'
import { countCallsSql } from './call-counts.ts'
import { checkpointText, digestSql, epochMicrosSql, headSql, lockHead, sealHash } from './chain.ts'
import type { Head, Seal } from './chain.ts'

/** Small, so that `verify` reports a narrow range, and sealing blocks the embedded database only briefly. */
const EVENTS_PER_SEAL = 2_000
const WRITER_WAIT_MS = 60_000

/** Seals all unsealed events, and returns the head of the chain. */
export async function checkpoint(db: Database, { onProgress }: LongWork = {}): Promise<Checkpoint> {
  const throughId = await sealableId(db)
  let head: Head
  do {
    head = await db.transaction(async (tx) => extendChain(db, tx, await lockHead(db, tx), throughId), {
      isolation: 'read committed',
      unlimited: true,
    })
    onProgress?.({ progress: Number(head.lastId), total: Number(throughId) })
  } while (BigInt(head.lastId) < throughId)
  return {
    checkpoint: checkpointText(head),
    seal: Number(head.number),
    lastEventId: head.lastId,
    hash: head.hash,
  }
}

/** One round of background sealing. It stops if another engine is sealing. */
export async function sealOpenEvents(db: Database, signal: AbortSignal): Promise<void> {
  const throughId = await sealableId(db, signal)
  let open = throughId > 0n
  while (open && !signal.aborted) {
    open = await db.transaction(
      async (tx) => {
        const [head] = await tx.query<Head>(`${headSql(db)} FOR UPDATE SKIP LOCKED`)
        return head !== undefined && BigInt((await extendChain(db, tx, head, throughId)).lastId) < throughId
      },
      { isolation: 'read committed' },
    )
  }
}

/**
 * The newest id that is safe to seal, or 0 if all are sealed. An open transaction may still commit an event with a
 * lower id than the newest. It holds a lock on the table, so this waits for the current holders of that lock.
 */
async function sealableId(db: Database, signal?: AbortSignal): Promise<bigint> {
  const [newest] = await db.query<{ id: string }>(
    `SELECT id FROM (SELECT max(id) AS id FROM ${db.table('audit')}) newest
     WHERE id > (SELECT last_id FROM ${db.table('seal_head')})`,
  )
  if (!newest) return 0n
  const deadline = Date.now() + WRITER_WAIT_MS
  let writers = await openWriters(db, null)
  for (let pauseMs = 5; writers.length > 0; pauseMs = Math.min(pauseMs * 2, 500)) {
    if (Date.now() > deadline) {
      throw new EngineError('data.locked', {
        message: `A transaction that wrote to the audit has been open for over ${WRITER_WAIT_MS / 1000} s, so newer events cannot be sealed.`,
        hint: 'Find it in pg_stat_activity, and end it.',
      })
    }
    await sleep(pauseMs, undefined, { signal })
    writers = await openWriters(db, writers)
  }
  return BigInt(newest.id)
}

async function openWriters(db: Database, among: readonly string[] | null): Promise<string[]> {
  const rows = await db.query<{ writer: string }>(
    `SELECT virtualtransaction AS writer FROM pg_locks
     WHERE relation = $1::regclass AND mode = 'RowExclusiveLock' AND granted
       AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
       AND ($2::text[] IS NULL OR virtualtransaction = ANY ($2))`,
    [db.table('audit'), among && arrayText(among)],
  )
  return rows.map((row) => row.writer)
}

/** Adds one seal after `head`, whose lock `tx` holds. */
async function extendChain(db: Database, tx: Queryable, head: Head, throughId: bigint): Promise<Head> {
  if (BigInt(head.lastId) >= throughId) return head
  // Statistics lag behind the newest events, so the planner would otherwise sort every unsealed event for each seal.
  await tx.query(
    "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true)",
  )
  const [range] = await tx.query<Omit<Seal, 'number'>>(
    `SELECT coalesce(max(id), $2) AS "lastId", count(*) AS events, ${digestSql()} AS digest,
       ${epochMicrosSql('now()')} AS "sealedAt"
     FROM (SELECT * FROM ${db.table('audit')} WHERE id > $1 AND id <= $2 ORDER BY id LIMIT ${EVENTS_PER_SEAL}) e`,
    [head.lastId, String(throughId)],
    // A plan cached when the table was small would read all of it.
    { unprepared: true },
  )
  const seal = { ...range!, number: String(BigInt(head.number) + 1n) }
  const hash = sealHash(head.hash, seal)
  await tx.query(
    `WITH sealed AS (
       INSERT INTO ${db.table('seals')} (number, last_id, sealed_at, events, digest, hash)
       VALUES ($1, $2, now(), $3, $4, $5)
     ), counted AS (${countCallsSql(db, 'id > $6 AND id <= $2')})
     UPDATE ${db.table('seal_head')} SET number = $1, last_id = $2, hash = $5`,
    [seal.number, seal.lastId, seal.events, seal.digest, hash, head.lastId],
    { unprepared: true },
  )
  return { number: seal.number, lastId: seal.lastId, hash }
}
