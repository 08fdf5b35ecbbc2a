import { matchedGrants } from '../access/scope.ts'
import type { View } from '../access/view.ts'
import { viewNamed } from '../access/viewer.ts'
import { type EventSql, insertEventsSql, packCall, packedCallSql } from '../audit/append.ts'
import type { NewEvent } from '../audit/event.ts'
import { Coalescer } from '../db/coalescer.ts'
import type { Text } from '../db/database.ts'
import { sqlErrorOf } from '../db/failures.ts'
import { arrayText, quoteText } from '../db/sql.ts'
import { fetchSql } from './find-one.ts'
import { decodeGranted, objectIdOf, parseImage, targetOf } from './images.ts'
import { parseRow, project } from './projection.ts'
import { readableView } from './reader.ts'
import { keyOf } from './record-id.ts'
import { omittedColumns, rowMeta } from './row-events.ts'
import { shapeKey, updateSql, type WriteShape } from './row-sql.ts'
import type { DataRuntime, Session } from './session.ts'
import { byRequest, planCache, type RowRequest, type SetStatement, setPlan } from './statements.ts'
import { directShape, readUpdate } from './update.ts'

// A get or a plain update is one statement that also writes its audit events, and concurrent calls of one shape
// share it. It serves only the calls that succeed. For any other (an absent or locked row, a row named twice, a
// statement that failed) it writes nothing and answers undefined, and that call then runs alone.

/** Makes the call's own audit event, given the id of its row. */
export type CallEvent = (objectId: string | undefined) => NewEvent

interface Answer {
  readonly n: string
  readonly json: string
  readonly grants: string
}

type Lane = Coalescer<RowRequest, Answer | undefined>

const lanes = planCache<Lane>()

function openLane({ db }: DataRuntime, build: (set: SetStatement) => string): Lane {
  const plan = setPlan(build)
  return new Coalescer(async (requests) => {
    try {
      return byRequest(requests, await db.query<Answer>(...plan(requests)))
    } catch (error) {
      // Only a refusal by the server proves that nothing was written.
      if (sqlErrorOf(error)) return []
      throw error
    }
  })
}

/** Records each call that has a row in `from`, after the events that `before` makes of the call's own. */
function auditedSql(
  { db, audit }: DataRuntime,
  set: SetStatement,
  from: string,
  before?: (call: EventSql) => EventSql,
): string {
  if (!audit.enabled) return ''
  const call = packedCallSql((index) => set.eventField(index))
  return `, audited AS (${insertEventsSql(db, `${from} r`, ...(before ? [before(call)] : []), call)})`
}

function request(
  { viewer }: Session,
  key: readonly Text[],
  values: readonly Text[],
  event: CallEvent,
): RowRequest {
  return { viewer, key, values, event: packCall(event(objectIdOf(key))) }
}

/** Answers with the row's JSON. */
export async function sharedGet(
  session: Session,
  name: string,
  id: unknown,
  fields: readonly string[] | undefined,
  event: CallEvent,
): Promise<string | undefined> {
  const { runtime } = session
  const view = readableView(session.viewer, name)
  const key = keyOf(view.object, id)
  const projection = project(view, fields)
  const lane = lanes(projection, '', () =>
    openLane(
      runtime,
      (set) =>
        `WITH ${fetchSql(set, projection)}${auditedSql(runtime, set, 'found')} SELECT n, json FROM found`,
    ),
  )
  const found = await lane.submit(request(session, key, [], event))
  return found && (projection.final ? found.json : JSON.stringify(parseRow(projection, found.json)))
}

/** The SQL twin of `rowEvents`, for one shape of update. */
function rowEventSql(
  { catalog, settings }: DataRuntime,
  { object }: View,
  shape: WriteShape,
  call: EventSql,
): EventSql {
  const names = object.table.columns.map(({ name }) => name)
  const omitted = omittedColumns(catalog, object.table)
  const written = [...shape.columns, ...shape.stamps].map(({ name }) => name)
  const image = (texts: string, wanted: readonly string[]) => {
    const kept = wanted.filter((name) => !omitted.includes(name))
    const picked =
      wanted === names && omitted.length === 0
        ? texts
        : `ARRAY[${kept.map((name) => `${texts}[${names.indexOf(name) + 1}]`).join(', ')}]::text[]`
    return `jsonb_object(${quoteText(arrayText(kept))}::text[], ${picked})`
  }
  const key = object.key.map(({ column }) => `r.before[${names.indexOf(column.name) + 1}]`)
  const meta = rowMeta(omitted, written)
  return {
    ...call,
    action: "'update'",
    object_id: key.length > 1 ? `array_to_json(ARRAY[${key.join(', ')}])` : key.join(),
    meta: meta ? quoteText(JSON.stringify(meta)) : 'NULL',
    changes: image('r.after', written),
    before: settings.audit.replay ? image('r.before', names) : 'NULL',
    after: settings.audit.replay ? image('r.after', names) : 'NULL',
  }
}

/** Whether an update can neither wait on an index or another row, nor set off work of unknown size. */
function isShareable({ object: { table } }: View, { columns, stamps }: WriteShape): boolean {
  if (table.hasTriggers || !table.keyIsUnique || table.kind === 'foreign') return false
  const generated = table.columns.filter((column) => column.generated)
  return [...columns, ...stamps, ...generated].every(
    (column) => !column.unique && !table.references.some((reference) => reference.columns.includes(column)),
  )
}

/**
 * Answers with the JSON of the row as the subject may see it afterwards. A call whose `approvalKey` has an entry in
 * the queue is not served: it may have been rejected, or be about to run.
 */
export async function sharedUpdate(
  session: Session,
  name: string,
  id: unknown,
  changes: unknown,
  approvalKey: string | null,
  event: CallEvent,
): Promise<string | undefined> {
  const { runtime } = session
  const view = viewNamed(session.viewer, name)
  const { object } = view
  const update = readUpdate(session, view, id, changes)
  const shape = directShape(session, view, update)
  if (!shape || !isShareable(view, shape)) return undefined
  const lane = lanes(view, shapeKey(shape), () =>
    openLane(runtime, (set) => {
      const unasked = `NOT EXISTS (SELECT FROM ${runtime.db.table('approvals')}
        WHERE approval_key = ${set.value(shape.columns.length, 'text')} OFFSET 0)`
      const changed = updateSql(set, targetOf(object), shape, unasked)
      return `WITH ${changed}${auditedSql(runtime, set, 'changed', (call) => rowEventSql(runtime, view, shape, call))}
        SELECT n, to_json(after) AS json, grants FROM changed`
    }),
  )
  const found = await lane.submit(
    request(session, update.key, [...update.values.values(), approvalKey], event),
  )
  return (
    found &&
    JSON.stringify(
      decodeGranted(object, matchedGrants(view, found.grants), parseImage(object.table, found.json)),
    )
  )
}
