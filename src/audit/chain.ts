import { hash } from 'node:crypto'
import { EngineError } from '../contract/errors.ts'
import type { Database, Queryable } from '../db/database.ts'

// Rows are hashed with `record_send`, which prefixes each value with its length and ignores session settings.

/** The hash of an event's values. A redaction erases the values and keeps this hash. */
export const VALUES_HASH_SQL = 'sha256(record_send(ROW(changes, before, after, meta)))'

/** Aggregates events into a seal's digest. Only the values are hashed apart, so only they can be redacted. */
export function digestSql(valuesHash = VALUES_HASH_SQL): string {
  const event = `ROW(id, ts, call_id, is_error, actor_type, actor_id, subject_id, tenant_id, run_id,
    action, object, object_id, error_code, ${valuesHash})`
  return `encode(sha256(coalesce(string_agg(record_send(${event}), '' ORDER BY id), '')), 'hex')`
}

export const FIRST_HASH = '0'.repeat(64)

export interface Seal {
  readonly number: string
  readonly lastId: string
  /** Microseconds since 1970. */
  readonly sealedAt: string
  readonly events: string
  readonly digest: string
}

export function epochMicrosSql(time: string): string {
  return `(extract(epoch FROM ${time}) * 1000000)::bigint`
}

export function sealHash(previousHash: string, { number, lastId, sealedAt, events, digest }: Seal): string {
  return hash('sha256', [previousHash, number, lastId, sealedAt, events, digest].join(' '))
}

export interface Head {
  readonly number: string
  readonly lastId: string
  readonly hash: string
}

export function headSql(db: Database): string {
  return `SELECT number, last_id AS "lastId", hash FROM ${db.table('seal_head')}`
}

/** Locks the head of the chain until `tx` ends, so that sealing, redacting and pruning never overlap. */
export async function lockHead(db: Database, tx: Queryable): Promise<Head> {
  const [head] = await tx.query<Head>(`${headSql(db)} FOR UPDATE`)
  if (head) return head
  throw new EngineError('engine.internal', {
    message: 'The head of the audit chain has been deleted from weavekit_seal_head.',
    hint: 'Run "weave audit verify", and restore the row from a backup.',
  })
}

export function checkpointText({ number, hash }: Pick<Head, 'number' | 'hash'>): string {
  return `${number}:${hash}`
}
