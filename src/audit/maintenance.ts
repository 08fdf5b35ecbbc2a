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

/** Records a change to the audit itself, and gives the event's id. `verify` needs it even with the audit off. */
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

/** Aggregates the rows of one redaction into the digest that its event states. */
export const REDACTION_DIGEST_SQL = `encode(sha256(string_agg(
  int8send(event_id) || original || remainder, '' ORDER BY event_id)), 'hex')`

/** What the event of a pruning states. */
export interface Pruning {
  readonly before: string
  readonly throughId: string
  /** What is left of the seal that the pruning cut through. */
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
