import type { Maintenance } from '../contract/audit-api.ts'
import type { Database, Queryable } from '../db/database.ts'
import { hostActor } from '../util/identity.ts'
import type { Seal } from './chain.ts'
import type { Source } from './stored-event.ts'

export const REDACT_ACTION = 'audit.redact'
export const PRUNE_ACTION = 'audit.prune'

interface MaintenanceEvent extends Maintenance {
  readonly callId: string
  readonly action: typeof REDACT_ACTION | typeof PRUNE_ACTION
  readonly tenantId?: string | null
  readonly object?: string
  readonly objectId?: string
  readonly facts: object
}

/** Records a redaction or a pruning, even with the audit off, because `verify` needs the event. Returns its id. */
export async function recordMaintenance(
  db: Database,
  tx: Queryable,
  event: MaintenanceEvent,
): Promise<string> {
  const [row] = await tx.query<{ id: string }>(
    `INSERT INTO ${db.table('audit')} (kind, call_id, actor_type, actor_id, tenant_id, action, object, object_id, meta)
     VALUES ('other', $1, 'host', $2, $3, $4, $5, $6, $7) RETURNING id`,
    [
      event.callId,
      hostActor(event.actor, 'host').id,
      event.tenantId ?? null,
      event.action,
      event.object ?? null,
      event.objectId ?? null,
      JSON.stringify({ ...event.facts, reason: event.reason }),
    ],
  )
  return row!.id
}

/** Aggregates the rows of one redaction into the digest that is stored in its `audit.redact` event. */
export const REDACTION_DIGEST_SQL = `encode(sha256(string_agg(
  int8send(event_id) || original || remainder, '' ORDER BY event_id)), 'hex')`

/** The `meta` of an `audit.prune` event. */
export interface Pruning {
  readonly before: string
  readonly throughId: string
  /** If the pruning deleted only some of a seal's events, the count and digest of the rest. */
  readonly remainder?: Pick<Seal, 'events' | 'digest'> | undefined
}

export async function latestPruning(db: Source, source: Queryable = db): Promise<Pruning | undefined> {
  const [row] = await source.query<{ meta: string | null }>(
    `SELECT meta FROM ${db.table('audit')}
     WHERE id = (SELECT prune_event_id FROM ${db.table('seal_head')}) AND action = '${PRUNE_ACTION}'`,
  )
  const pruning = JSON.parse(row?.meta ?? 'null') as Pruning | null
  return pruning && /^\d{1,18}$/.test(pruning.throughId) ? pruning : undefined
}
