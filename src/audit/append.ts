import { EngineError, isEngineError } from '../contract/errors.ts'
import { Coalescer } from '../db/coalescer.ts'
import type { Database, Queryable } from '../db/database.ts'
import { sqlErrorOf } from '../db/failures.ts'
import type { Statement } from '../db/statements.ts'
import type { NewEvent } from './event.ts'

export interface AuditLog {
  readonly enabled: boolean
  /** Inside `tx`, or else durably, in an insert that concurrent callers share. */
  append(events: readonly NewEvent[], tx?: Queryable): Promise<void>
  /** What appends the events, for a commit to carry. Empty where there is nothing to store. */
  statements(events: readonly NewEvent[]): Statement[]
}

/** What the event of any call has, in the order of `packCall`. */
const CALL_COLUMNS = [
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
] as const
const COLUMNS = [...CALL_COLUMNS, 'error_code', 'changes', 'before', 'after'] as const

/** SQL for each column of an event: text, except for the three images. */
export type EventSql = Partial<Record<(typeof COLUMNS)[number], string>>

const CASTS: EventSql = { call_id: 'uuid', meta: 'json', changes: 'jsonb', before: 'jsonb', after: 'jsonb' }

/** The fields of a successful call's event. `meta` is text, since it may hold what jsonb refuses. */
export function packCall({ origin, action, object, objectId, meta }: NewEvent): unknown[] {
  const { callId, actorType, actorId, subjectId, tenantId, runId } = origin
  return [
    callId,
    actorType,
    actorId,
    subjectId,
    tenantId,
    runId,
    action,
    object,
    objectId,
    meta && JSON.stringify(meta),
  ]
}

/** The columns of a packed call, given SQL for the field at each position. */
export function packedCallSql(field: (index: number) => string): EventSql {
  return Object.fromEntries(CALL_COLUMNS.map((column, index) => [column, field(index)]))
}

/** Inserts each of `events` for every row of `from`. */
export function insertEventsSql(db: Database, from: string, ...events: readonly EventSql[]): string {
  const selects = events.map((event) => {
    const values = COLUMNS.map((column) => `(${event[column] ?? 'NULL'})::${CASTS[column] ?? 'text'}`)
    return `SELECT ${values.join(', ')}, ${event.error_code ?? 'NULL'} IS NOT NULL FROM ${from}`
  })
  return `INSERT INTO ${db.table('audit')} (${COLUMNS.join(', ')}, is_error) ${selects.join(' UNION ALL ')}`
}

function packEvent(event: NewEvent): unknown[] {
  const packed = packCall(event)
  packed.push(event.errorCode, event.changes, event.before, event.after)
  return packed
}

function eventsText(events: readonly NewEvent[]): string {
  try {
    return JSON.stringify(events.map(packEvent))
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause
    throw new EngineError('limit.exceeded', {
      message: 'The rows that this call changes are too large to record together.',
      hint: 'Split the work into smaller calls.',
      cause,
    })
  }
}

export function createAuditLog(db: Database, enabled: boolean): AuditLog {
  const image = (index: number) => `nullif(e->${index}, 'null')`
  const sql = insertEventsSql(db, 'jsonb_array_elements($1::jsonb) e', {
    ...packedCallSql((index) => `e->>${index}`),
    error_code: 'e->>10',
    changes: image(11),
    before: image(12),
    after: image(13),
  })
  const insert = (events: readonly NewEvent[], into: Queryable) => into.query(sql, [eventsText(events)])

  const shared = new Coalescer<readonly NewEvent[], boolean>(async (groups) => {
    try {
      await insert(groups.flat(), db)
      return groups.map(() => true)
    } catch (error) {
      const unwritten = sqlErrorOf(error) || (isEngineError(error) && error.code === 'limit.exceeded')
      // One caller's bad event must not fail the others, so each tries again alone.
      if (groups.length > 1 && unwritten) return groups.map(() => false)
      throw error
    }
  })

  return {
    enabled,
    statements: (events) => (enabled && events.length > 0 ? [{ sql, values: [eventsText(events)] }] : []),
    async append(events, tx) {
      if (!enabled || events.length === 0) return
      if (tx || !(await shared.submit(events))) await insert(events, tx ?? db)
    },
  }
}
