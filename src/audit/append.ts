import type { Statement } from '../db/database.ts'
import { EngineError, isEngineError } from '../contract/errors.ts'
import { Coalescer } from '../db/coalescer.ts'
import type { Database, Queryable } from '../db/database.ts'
import { sqlErrorOf } from '../db/failures.ts'
import { classify, TYPED_COLUMNS } from './classify.ts'
import type { NewEvent } from './event.ts'

export interface AuditLog {
  readonly enabled: boolean
  /** Inserts the events in `tx`. With no `tx`, commits them in one insert with those of concurrent callers. */
  append(events: readonly NewEvent[], tx?: Queryable): Promise<void>
  /** The same insert as data, to be sent with a commit. Empty if there is nothing to store. */
  statements(events: readonly NewEvent[]): Statement[]
}

/** The columns that every event is sent with, in the order of `packCommon`. */
const COMMON_COLUMNS = [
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
const COLUMNS = [...COMMON_COLUMNS, 'error_code', 'changes', 'before', 'after', ...TYPED_COLUMNS] as const

/** SQL for the columns of an event. A column that is left out is null. */
export type EventSql = Partial<Record<(typeof COLUMNS)[number], string>>

/** The types of the columns that are not text. */
const TYPES: EventSql = {
  call_id: 'uuid',
  meta: 'json',
  changes: 'jsonb',
  before: 'jsonb',
  after: 'jsonb',
  repeat_of: 'uuid',
  undoable: 'boolean',
}

/** Events travel as JSON arrays. `meta` is a string in them, since it may hold what jsonb refuses, such as \u0000. */
function packCommon({ origin, action, object, objectId, meta }: NewEvent): unknown[] {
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

function packEvent(event: NewEvent): unknown[] {
  const { kind, approval_key, tool, outcome, repeat_of, undoable } = classify(event)
  const packed = packCommon(event)
  packed.push(event.errorCode, event.changes, event.before, event.after, kind)
  // A position past the end of the array reads as null, so a row event need not send the rest.
  if (kind !== 'row') packed.push(approval_key, tool, outcome, repeat_of, undoable)
  return packed
}

/**
 * Packs the event of a plain call: one that succeeded with no approval, is no repeat, and can be undone.
 * Of the typed columns only the tool is sent. The others are constants in `plainCallSql`.
 */
export function packPlainCall(event: NewEvent): unknown[] {
  const packed = packCommon(event)
  packed.push(classify(event).tool)
  return packed
}

/** The columns of a plain call's event, given SQL for each position of `packPlainCall`. */
export function plainCallSql(field: (index: number) => string): EventSql {
  const sent = [...COMMON_COLUMNS, 'tool'].map((column, index) => [column, field(index)])
  return { ...Object.fromEntries(sent), kind: "'call'", outcome: "'allowed'", undoable: 'true' }
}

/** What the row events of a call have in common with the call's own event. */
export function rowOfCallSql(call: EventSql): EventSql {
  return { ...Object.fromEntries(COMMON_COLUMNS.map((column) => [column, call[column]])), kind: "'row'" }
}

/** Inserts each of `events` for every row of `from`. */
export function insertEventsSql(db: Database, from: string, ...events: readonly EventSql[]): string {
  const selects = events.map((event) => {
    const values = COLUMNS.map((column) => `(${event[column] ?? 'NULL'})::${TYPES[column] ?? 'text'}`)
    return `SELECT ${values.join(', ')}, ${event.error_code ?? 'NULL'} IS NOT NULL FROM ${from}`
  })
  return `INSERT INTO ${db.table('audit')} (${COLUMNS.join(', ')}, is_error) ${selects.join(' UNION ALL ')}`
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
  const fields = COLUMNS.map((column, index) => [
    column,
    TYPES[column] === 'jsonb' ? `nullif(e->${index}, 'null')` : `e->>${index}`,
  ])
  const sql = insertEventsSql(db, 'jsonb_array_elements($1::jsonb) e', Object.fromEntries(fields))
  const insert = (events: readonly NewEvent[], into: Queryable) => into.query(sql, [eventsText(events)])

  const shared = new Coalescer<readonly NewEvent[], boolean>(async (groups) => {
    try {
      await insert(groups.flat(), db)
      return groups.map(() => true)
    } catch (error) {
      const unwritten = sqlErrorOf(error) || (isEngineError(error) && error.code === 'limit.exceeded')
      // One caller's bad event must not fail the others, so each caller retries its own events.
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
