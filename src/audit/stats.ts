import { invalidRequest } from '../contract/errors.ts'
import type { AuditStats, Outcome, SealStatus, StatsQuery } from '../contract/audit-api.ts'
import { type CallFilter, facetOf } from './call-counts.ts'
import { checkpointText } from './chain.ts'
import { selectEvents } from './selection.ts'
import type { ReaderBounds } from './selection.ts'
import type { Source } from './stored-event.ts'
import { isoTimeSql, parseEnd, parseTime } from './time.ts'

const MINUTE_MS = 60_000
const DAY_MS = 1_440 * MINUTE_MS
const ROUND_BUCKETS_MS = [1, 2, 5, 15, 30, 60, 180, 360, 720, 1_440].map((minutes) => minutes * MINUTE_MS)
const DEFAULT_BUCKETS = 60
const MAX_BUCKETS = 2_000

/** Counts calls by time and outcome. The range is widened to whole minutes. */
export async function callStats(db: Source, query: StatsQuery, bounds?: ReaderBounds): Promise<AuditStats> {
  const { from, to, bucketMs: askedBucketMs, ...filter } = query
  const toMs = to === undefined ? Date.now() : Date.parse(parseEnd(to))
  const fromMs = from === undefined ? toMs - DAY_MS : Date.parse(parseTime(from, 'from'))
  if (fromMs > toMs) throw invalidRequest('"from" is later than "to".')
  const bucketMs = askedBucketMs ?? roundBucketMs(toMs - fromMs)
  if (!Number.isSafeInteger(bucketMs) || bucketMs <= 0 || bucketMs % MINUTE_MS !== 0) {
    throw invalidRequest('"bucketMs" must be a whole number of minutes, as milliseconds.')
  }
  const first = Math.floor(fromMs / bucketMs)
  const length = Math.floor(toMs / bucketMs) - first + 1
  if (length > MAX_BUCKETS) {
    throw invalidRequest(
      `That makes ${length} buckets; the limit is ${MAX_BUCKETS}.`,
      'Use a larger "bucketMs".',
    )
  }

  const noCalls = (): Record<Outcome, number> => ({ allowed: 0, held: 0, denied: 0, failed: 0 })
  const totals = noCalls()
  const buckets = Array.from({ length }, (_, index) => ({
    start: new Date((first + index) * bucketMs).toISOString(),
    ...noCalls(),
  }))
  const minutes = { first: Math.floor(fromMs / MINUTE_MS), last: Math.floor(toMs / MINUTE_MS) }
  for (const { bucket, outcome, calls } of await countCalls(db, { filter, minutes, bucketMs, bounds })) {
    buckets[Number(bucket) - first]![outcome] += Number(calls)
    totals[outcome] += Number(calls)
  }
  return { bucketMs, buckets, totals }
}

function roundBucketMs(spanMs: number): number {
  const smallest = spanMs / DEFAULT_BUCKETS
  return ROUND_BUCKETS_MS.find((size) => size >= smallest) ?? Math.ceil(smallest / DAY_MS) * DAY_MS
}

interface Counting {
  readonly filter: CallFilter
  readonly minutes: { readonly first: number; readonly last: number }
  readonly bucketMs: number
  readonly bounds: ReaderBounds | undefined
}

async function countCalls(db: Source, { filter, minutes, bucketMs, bounds }: Counting) {
  const { actor, subject, tool } = filter
  const selection = selectEvents({ actor, subject, tool, kind: 'call' }, bounds)
  const within = (time: string) =>
    `${time} >= to_timestamp(${minutes.first * 60}) AND ${time} < to_timestamp(${(minutes.last + 1) * 60})`
  const bucket = (time: string) => `floor(date_part('epoch', ${time}) / ${bucketMs / 1000})::bigint AS bucket`
  const count = (sql: string, values: typeof selection.values) =>
    db.query<{ bucket: string; outcome: Outcome; calls: string }>(sql, values, { unprepared: true })
  const ofEvents = `SELECT ${bucket('ts')}, outcome, count(*) AS calls
    FROM ${db.table('audit')} WHERE ${within('ts')} AND ${selection.where}`

  const facet = facetOf({ actor, subject, tool }, { subject: bounds?.subjectId })
  if (facet === undefined) return count(`${ofEvents} GROUP BY 1, 2`, selection.values)
  // Sealed calls are already in `call_counts`, so only unsealed events are read.
  const values = [...selection.values]
  const counted = [within('minute'), `facet = $${values.push(facet)}`]
  if (bounds) counted.push(`tenant_id = $${values.push(bounds.tenantId ?? '')}`)
  return count(
    `${ofEvents} AND id > (SELECT last_id FROM ${db.table('seal_head')})
       AND id <= (SELECT max(id) FROM ${db.table('audit')}) GROUP BY 1, 2
     UNION ALL
     SELECT ${bucket('minute')}, outcome, sum(calls) FROM ${db.table('call_counts')}
     WHERE ${counted.join(' AND ')} GROUP BY 1, 2`,
    values,
  )
}

export async function sealStatus(db: Source): Promise<SealStatus> {
  const [head] = await db.query<Omit<SealStatus, 'checkpoint'> & { number: string; hash: string }>(
    `SELECT number, hash,
       (SELECT ${isoTimeSql('sealed_at')} FROM ${db.table('seals')} WHERE number = head.number) AS "sealedAt",
       (SELECT ${isoTimeSql('ts')} FROM ${db.table('audit')} WHERE id > head.last_id ORDER BY id LIMIT 1) AS "unsealedSince"
     FROM ${db.table('seal_head')} head`,
  )
  return {
    sealedAt: head?.sealedAt ?? null,
    unsealedSince: head?.unsealedSince ?? null,
    checkpoint: head?.sealedAt ? checkpointText(head) : null,
  }
}
