import type { Maintenance } from '../contract/audit-api.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Database, Queryable } from '../db/database.ts'
import { arrayText } from '../db/sql.ts'
import { lockHead, VALUES_HASH_SQL } from './chain.ts'
import { REDACT_ACTION, REDACTION_DIGEST_SQL, recordMaintenance } from './maintenance.ts'

const EVENTS_PER_STEP = 1_000

export interface Erasure extends Maintenance {
  readonly callId: string
  readonly object: string
  readonly objectId: string
  readonly tenantId: string | null
  /** Sealed events that hold the record's values. */
  readonly eventIds: readonly string[]
}

/** An event's `meta` without the parts that may quote a value: arguments, notes and reasons. */
export function withoutValues({
  args: _args,
  notes: _notes,
  reason: _reason,
  ...facts
}: JsonObject): JsonObject {
  if (!Array.isArray(facts.verdicts)) return facts
  return {
    ...facts,
    verdicts: facts.verdicts.map(({ policy, verdict }: JsonObject) => ({ policy, verdict })),
  }
}

/**
 * Erases the values of events, keeps their hashes for `verify`, and records the redaction. Returns the number
 * erased.
 */
export async function eraseEvents(db: Database, tx: Queryable, erasure: Erasure): Promise<number> {
  await lockHead(db, tx)
  for (let start = 0; start < erasure.eventIds.length; start += EVENTS_PER_STEP) {
    await eraseStep(db, tx, erasure.callId, erasure.eventIds.slice(start, start + EVENTS_PER_STEP))
  }
  const [erased] = await tx.query<{ events: string; digest: string | null }>(
    `SELECT count(*) AS events, ${REDACTION_DIGEST_SQL} AS digest FROM ${db.table('redactions')} WHERE redacted_by = $1`,
    [erasure.callId],
  )
  const facts = { events: Number(erased!.events), digest: erased!.digest }
  await recordMaintenance(db, tx, { ...erasure, action: REDACT_ACTION, facts })
  return facts.events
}

async function eraseStep(
  db: Database,
  tx: Queryable,
  callId: string,
  eventIds: readonly string[],
): Promise<void> {
  const events = await tx.query<{ id: string; meta: string | null; original: string }>(
    `SELECT id, meta, ${VALUES_HASH_SQL} AS original FROM ${db.table('audit')}
     WHERE id = ANY ($1::bigint[]) AND NOT EXISTS (SELECT FROM ${db.table('redactions')} WHERE event_id = id)`,
    [arrayText(eventIds)],
    { unprepared: true },
  )
  const remainders = events.map(({ meta }) =>
    JSON.stringify({ ...withoutValues(JSON.parse(meta ?? '{}') as JsonObject), redacted: true }),
  )
  await tx.query(
    `WITH erased AS (
       UPDATE ${db.table('audit')} SET changes = NULL, before = NULL, after = NULL, meta = kept
       FROM unnest($2::bigint[], $3::bytea[], $4::json[]) AS step (event_id, original, kept) WHERE id = event_id
       RETURNING event_id, original, ${VALUES_HASH_SQL} AS remainder
     )
     INSERT INTO ${db.table('redactions')} (event_id, redacted_by, original, remainder)
     SELECT event_id, $1, original, remainder FROM erased`,
    [
      callId,
      arrayText(events.map(({ id }) => id)),
      arrayText(events.map(({ original }) => original)),
      arrayText(remainders),
    ],
    { unprepared: true },
  )
}
