import type { Outcome } from '../contract/audit-api.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Database, Queryable, Text } from '../db/database.ts'
import { arrayText } from '../db/sql.ts'
import { isObject } from '../util/json.ts'
import { isRowAction } from './classify.ts'
import type { RowImage } from './event.ts'
import { isoTimeSql } from './time.ts'

/** Where the audit is read: the database, or a call's own transaction. */
export type Source = Pick<Database, 'query' | 'table'>

export const sourceIn = ({ table }: Source, tx: Queryable): Source => ({ table, query: tx.query.bind(tx) })

/** An event as the table holds it: its values are still text, and no grant or mask has been applied. */
export interface StoredEvent {
  readonly id: string
  readonly ts: string
  readonly callId: string
  readonly runId: Text
  readonly actorType: string
  readonly actorId: string
  readonly subjectId: Text
  readonly tenantId: Text
  readonly action: string
  readonly object: Text
  readonly objectId: Text
  readonly errorCode: Text
  /** Null for an event that is not a call's. */
  readonly outcome: Outcome | null
  readonly changes: RowImage | null
  readonly before: RowImage | null
  readonly after: RowImage | null
  readonly meta: JsonObject | null
}

type JsonColumn = 'changes' | 'before' | 'after' | 'meta'

export type EventRow = Omit<StoredEvent, JsonColumn> & Readonly<Record<JsonColumn, Text>>

export const EVENT_COLUMNS = `id, ${isoTimeSql('ts')} AS ts, call_id AS "callId", run_id AS "runId",
  actor_type AS "actorType", actor_id AS "actorId", subject_id AS "subjectId", tenant_id AS "tenantId",
  action, object, object_id AS "objectId", error_code AS "errorCode",
  outcome, changes, before, after, meta`

export function parseEvent(row: EventRow): StoredEvent {
  return {
    ...row,
    changes: parseObject(row.changes) as RowImage | null,
    before: parseObject(row.before) as RowImage | null,
    after: parseObject(row.after) as RowImage | null,
    meta: parseObject(row.meta),
  }
}

export function parseObject(text: Text): JsonObject | null {
  const value: unknown = text === null ? null : JSON.parse(text)
  return isObject(value) ? value : null
}

export function isRowEvent({ action }: Pick<StoredEvent, 'action'>): boolean {
  return isRowAction(action)
}

/** The events of some calls that meet a condition, oldest first. */
export async function readCalls(
  db: Source,
  callIds: Iterable<string>,
  { where, limit }: { readonly where: string; readonly limit?: number },
): Promise<StoredEvent[]> {
  const ids = [...new Set(callIds)]
  if (ids.length === 0) return []
  const rows = await db.query<EventRow>(
    `SELECT ${EVENT_COLUMNS} FROM ${db.table('audit')} WHERE call_id = ANY ($1::uuid[]) AND ${where}
     ORDER BY id + 0 LIMIT ${limit ?? 'ALL'}`,
    [arrayText(ids)],
    { unprepared: true },
  )
  return rows.map(parseEvent)
}
