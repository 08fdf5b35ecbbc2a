import { invalidRequest } from '../contract/errors.ts'
import type { Tampering, Verification, VerifyOptions } from '../contract/audit-api.ts'
import type { Database, Queryable, Text } from '../db/database.ts'
import { typedColumnsSql } from '../db/migrations/008-typed-audit-columns.ts'
import { arrayText } from '../db/sql.ts'
import { digestSql, epochMicrosSql, FIRST_HASH, headSql, sealHash, VALUES_HASH_SQL } from './chain.ts'
import type { Head, Seal } from './chain.ts'
import { IS_ROW_SQL } from './classify.ts'
import { latestPruning, REDACT_ACTION, REDACTION_DIGEST_SQL } from './maintenance.ts'
import { parseObject } from './stored-event.ts'

const SEALS_PER_STEP = 100

const IS_MISCLASSIFIED_SQL = Object.entries(typedColumnsSql(''))
  .map(([name, value]) => `${name} IS DISTINCT FROM (${value})`)
  .join(' OR ')

type StoredSeal = Seal & Pick<Head, 'hash'>
type Digest = Pick<Seal, 'events' | 'digest'>

interface IdRange {
  readonly afterId: bigint
  readonly lastId: bigint
}

/** Checks the chain and every sealed event, in one snapshot, and reports the first range that was altered. */
export async function verify(db: Database, options: VerifyOptions = {}): Promise<Verification> {
  const kept = options.checkpoint === undefined ? undefined : parseCheckpoint(options.checkpoint)
  return db.transaction(
    async (tx) => {
      const [head] = await tx.query<Head>(headSql(db))
      const pruning = await latestPruning(db, tx)
      const prunedId = BigInt(pruning?.throughId ?? 0)
      let previous: Head = { number: '0', lastId: '0', hash: FIRST_HASH }
      const checked = { seals: 0, events: 0 }

      async function walkChain(): Promise<Tampering | undefined> {
        for (;;) {
          const seals = await readSeals(db, tx, previous.number)
          if (seals.length === 0) return endProblem(previous, head, kept)
          const ranges = seals.map((seal, index) => {
            const afterId = BigInt((seals[index - 1] ?? previous).lastId)
            return { afterId: afterId > prunedId ? afterId : prunedId, lastId: BigInt(seal.lastId) }
          })
          const digests = await digestRanges(db, tx, ranges)
          const problems = seals.map((seal, index) => {
            const [before, range] = [seals[index - 1] ?? previous, ranges[index]!]
            const sealed = BigInt(before.lastId) < prunedId ? pruning?.remainder : seal
            return (
              linkProblem(before, seal, kept) ??
              (range.lastId > prunedId ? eventsProblem(range, sealed, digests[index]!) : undefined)
            )
          })
          const broken = problems.findIndex(Boolean)
          const misclassified = await firstMisclassified(
            db,
            tx,
            broken < 0 ? ranges : ranges.slice(0, broken),
          )
          for (const [index, seal] of seals.entries()) {
            const problem = problems[index] ?? columnsProblem(ranges[index]!, misclassified)
            if (problem) return problem
            previous = seal
            checked.seals += 1
            checked.events += Number(digests[index]!.events)
          }
          options.onProgress?.({ progress: checked.seals, total: Number(head?.number ?? checked.seals) })
        }
      }

      const problem =
        (await beforeChainProblem(db, tx, prunedId)) ??
        (await walkChain()) ??
        (await redactionProblem(db, tx))
      const [counts] = await tx.query<{ redacted: string; unsealed: string }>(
        `SELECT (SELECT count(*) FROM ${db.table('redactions')} WHERE event_id > $1) AS redacted,
           (SELECT count(*) FROM ${db.table('audit')} WHERE id > $2) AS unsealed`,
        [String(prunedId), (head ?? previous).lastId],
        { unprepared: true },
      )
      return {
        ok: problem === undefined,
        ...(problem && { problem }),
        ...checked,
        redactedEvents: Number(counts!.redacted),
        unsealedEvents: Number(counts!.unsealed),
        prunedBefore: pruning?.before ?? null,
      }
    },
    { isolation: 'repeatable read', readOnly: true, unlimited: true },
  )
}

type KeptCheckpoint = Pick<Head, 'number' | 'hash'>

function parseCheckpoint(given: NonNullable<VerifyOptions['checkpoint']>): KeptCheckpoint {
  const text: unknown = typeof given === 'string' ? given : given?.checkpoint
  const [, number, hash] = /^(0|[1-9]\d{0,17}):([0-9a-f]{64})$/.exec(String(text).trim().toLowerCase()) ?? []
  if (number && hash && (number !== '0' || hash === FIRST_HASH)) return { number, hash }
  throw invalidRequest(
    'That is not a checkpoint.',
    'Give what "weave audit checkpoint" printed: a seal number, a colon and 64 hex digits.',
  )
}

function readSeals(db: Database, tx: Queryable, afterNumber: string): Promise<StoredSeal[]> {
  return tx.query<StoredSeal>(
    `SELECT number, last_id AS "lastId", events, digest, hash,
       CASE WHEN isfinite(sealed_at) THEN ${epochMicrosSql('sealed_at')} END AS "sealedAt"
     FROM ${db.table('seals')} WHERE number > $1 ORDER BY number LIMIT ${SEALS_PER_STEP}`,
    [afterNumber],
  )
}

/** The digest of each range of events. A redacted event counts with the hash that its values had before. */
export function digestRanges(db: Database, tx: Queryable, ranges: readonly IdRange[]): Promise<Digest[]> {
  const within = (id: string) => `${id} > range.after_id AND ${id} <= range.last_id`
  // The earlier hash is used only if the event is as the redaction left it, so that no new values can be put in.
  const originalHash = `CASE WHEN remainder = ${VALUES_HASH_SQL} AND num_nonnulls(changes, before, after) = 0
    THEN original ELSE ${VALUES_HASH_SQL} END`
  const result = (digest: string) => `ARRAY[count(*)::text, ${digest}]`
  return tx.query<Digest>(
    `SELECT found[1] AS events, found[2] AS digest FROM (
       SELECT CASE WHEN EXISTS (SELECT FROM ${db.table('redactions')} WHERE ${within('event_id')})
         THEN (SELECT ${result(digestSql(originalHash))} FROM ${db.table('audit')}
               LEFT JOIN ${db.table('redactions')} ON event_id = id AND ${within('event_id')} WHERE ${within('id')})
         ELSE (SELECT ${result(digestSql())} FROM ${db.table('audit')} WHERE ${within('id')}) END AS found
       FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY AS range (after_id, last_id, place)
       ORDER BY place OFFSET 0
     ) digests`,
    [
      arrayText(ranges.map((range) => String(range.afterId))),
      arrayText(ranges.map((range) => String(range.lastId))),
    ],
    { unprepared: true },
  )
}

function tampering(kind: Tampering['kind'], { afterId, lastId }: IdRange, what: string): Tampering {
  const firstId = afterId + 1n
  const ids = { firstId: String(firstId), lastId: String(lastId > firstId ? lastId : firstId) }
  return { kind, ...ids, message: `Events ${ids.firstId} to ${ids.lastId}: ${what}.` }
}

function linkProblem(previous: Head, seal: StoredSeal, kept?: KeptCheckpoint): Tampering | undefined {
  const range = { afterId: BigInt(previous.lastId), lastId: BigInt(seal.lastId) }
  const expected = BigInt(previous.number) + 1n
  if (BigInt(seal.number) !== expected) return tampering('seal', range, `seal ${expected} was removed`)
  if (seal.hash !== sealHash(previous.hash, seal))
    return tampering('seal', range, `seal ${expected} was edited`)
  if (kept?.number !== seal.number || kept.hash === seal.hash) return undefined
  const what = `seal ${seal.number} differs from the checkpoint, so the chain was rewritten at or before it`
  return tampering('checkpoint', { ...range, afterId: 0n }, what)
}

function eventsProblem(range: IdRange, sealed: Digest | undefined, found: Digest): Tampering | undefined {
  if (sealed?.digest === found.digest) return undefined
  const extra = Number(found.events) - Number(sealed?.events ?? found.events)
  const what =
    extra === 0 ? 'at least one was edited' : `${Math.abs(extra)} ${extra > 0 ? 'inserted' : 'deleted'}`
  return tampering('events', range, `${what} after sealing`)
}

/**
 * A digest leaves out the typed columns, so that seals made before they existed still verify. They are computed again
 * from the sealed fields, all of which a redaction keeps. The ranges' digests must match: an edited `meta` may not cast.
 */
async function firstMisclassified(
  db: Database,
  tx: Queryable,
  ranges: readonly IdRange[],
): Promise<bigint | undefined> {
  if (ranges.length === 0) return undefined
  // `id + 0` keeps the planner from reading the primary key in order.
  const [first] = await tx.query(
    `SELECT min(id + 0) AS id FROM ${db.table('audit')} WHERE id > $1 AND id <= $2 AND (${IS_MISCLASSIFIED_SQL})`,
    [String(ranges[0]!.afterId), String(ranges.at(-1)!.lastId)],
    { unprepared: true },
  )
  return first?.id ? BigInt(first.id) : undefined
}

function columnsProblem(range: IdRange, misclassified: bigint | undefined): Tampering | undefined {
  if (misclassified === undefined || misclassified > range.lastId) return undefined
  return tampering('events', range, `the typed columns of event ${misclassified} contradict what was sealed`)
}

function endProblem(last: Head, head: Head | undefined, kept?: KeptCheckpoint): Tampering | undefined {
  const range = { afterId: BigInt(last.lastId), lastId: BigInt(head?.lastId ?? 0) }
  if (!head) return tampering('seal', range, 'the head of the chain was removed')
  if (head.hash !== last.hash || head.number !== last.number || head.lastId !== last.lastId) {
    return tampering(
      'seal',
      range,
      `the chain ends at seal ${last.number}, which is not the head it recorded`,
    )
  }
  if (!kept || BigInt(kept.number) <= BigInt(last.number)) return undefined
  return tampering(
    'checkpoint',
    range,
    `the chain ends at seal ${last.number}, before the checkpoint's seal ${kept.number}`,
  )
}

/** Finds an event inserted with an id below the first sealed range, where no digest would cover it. */
async function beforeChainProblem(
  db: Database,
  tx: Queryable,
  prunedId: bigint,
): Promise<Tampering | undefined> {
  const [oldest] = await tx.query<{ id: string }>(`SELECT id FROM ${db.table('audit')} ORDER BY id LIMIT 1`)
  if (!oldest || BigInt(oldest.id) > prunedId) return undefined
  const range = { afterId: BigInt(oldest.id) - 1n, lastId: prunedId }
  return tampering('events', range, 'at least one was inserted before the start of the chain')
}

/** Each redaction needs an event that states its digest, and may erase only that event's record and calls. */
async function redactionProblem(db: Database, tx: Queryable): Promise<Tampering | undefined> {
  const redactions = await tx.query<{ first: string; last: string; digest: string; stated: Text }>(
    `SELECT first, last, digest, (
       SELECT meta FROM ${db.table('audit')} stated
       WHERE call_id = redaction.redacted_by AND action = '${REDACT_ACTION}' AND id > last
         AND NOT EXISTS (
           SELECT FROM ${db.table('redactions')} erased JOIN ${db.table('audit')} ON id = event_id
           WHERE erased.redacted_by = redaction.redacted_by AND (starts_with(action, 'audit.')
             OR ${IS_ROW_SQL} AND (object, object_id) IS DISTINCT FROM (stated.object, stated.object_id)))
       ORDER BY id + 0 LIMIT 1) AS stated
     FROM (
       SELECT redacted_by, min(event_id) AS first, max(event_id) AS last, ${REDACTION_DIGEST_SQL} AS digest
       FROM ${db.table('redactions')} GROUP BY redacted_by
     ) redaction ORDER BY first`,
  )
  const forged = redactions.find(({ digest, stated }) => parseObject(stated)?.digest !== digest)
  if (!forged) return undefined
  const range = { afterId: BigInt(forged.first) - 1n, lastId: BigInt(forged.last) }
  return tampering('redaction', range, 'values were erased by a redaction that the audit does not record')
}
