import { Coalescer } from '../db/coalescer.ts'
import type { Database, Queryable } from '../db/database.ts'
import { sqlErrorOf } from '../db/failures.ts'
import type { NewEvent } from './event.ts'

export interface AuditLog {
  readonly enabled: boolean
  /** Inside `tx`, or else durably, in an insert that concurrent callers share. */
  append(events: readonly NewEvent[], tx?: Queryable): Promise<void>
}

const COLUMNS = [
  'call_id',
  'actor_type',
  'actor_id',
  'subject_id',
  'tenant_id',
  'run_id',
  'action',
  'object',
  'object_id',
  'meta',
  'error_code',
  'is_error',
  'changes',
  'before',
  'after',
] as const

type EventColumn = (typeof COLUMNS)[number]

const CASTS: Partial<Record<EventColumn, string>> = {
  call_id: 'uuid',
  meta: 'json',
  is_error: 'boolean',
  changes: 'jsonb',
  before: 'jsonb',
  after: 'jsonb',
}

const jsonText = (value: object | undefined) => (value ? JSON.stringify(value) : null)

/** An event as the JSON array that `selectEventSql` reads. */
export function packEvent(event: NewEvent): unknown[] {
  const { origin } = event
  return [
    origin.callId,
    origin.actorType,
    origin.actorId,
    origin.subjectId,
    origin.tenantId,
    origin.runId,
    event.action,
    event.object,
    event.objectId,
    jsonText(event.meta),
    event.errorCode,
    event.errorCode !== undefined,
    jsonText(event.changes),
    jsonText(event.before),
    jsonText(event.after),
  ]
}

/** Selects the columns of the packed event `packed`, with some given as other SQL. */
export function selectEventSql(packed: string, overrides: Partial<Record<EventColumn, string>> = {}): string {
  const columns = COLUMNS.map(
    (column, index) => `(${overrides[column] ?? `${packed}->>${index}`})::${CASTS[column] ?? 'text'}`,
  )
  return `SELECT ${columns.join(', ')}`
}

export function insertEventsSql(db: Database, select: string): string {
  return `INSERT INTO ${db.table('audit')} (${COLUMNS.join(', ')}) ${select}`
}

export function createAuditLog(db: Database, enabled: boolean): AuditLog {
  const sql = insertEventsSql(db, `${selectEventSql('e')} FROM jsonb_array_elements($1::jsonb) e`)
  const insert = (events: readonly NewEvent[], into: Queryable) =>
    into.query(sql, [JSON.stringify(events.map(packEvent))])

  const shared = new Coalescer<readonly NewEvent[], boolean>(async (groups) => {
    try {
      await insert(groups.flat(), db)
      return groups.map(() => true)
    } catch (error) {
      // One caller's bad event must not fail the others, so each tries again alone.
      if (groups.length > 1 && sqlErrorOf(error)) return groups.map(() => false)
      throw error
    }
  })

  return {
    enabled,
    async append(events, tx) {
      if (!enabled || events.length === 0) return
      if (tx || !(await shared.submit(events))) await insert(events, tx ?? db)
    },
  }
}
