import { type EventSql, insertEventsSql, packPlainCall, plainCallSql, rowOfCallSql } from '../audit/append.ts'
import type { NewEvent } from '../audit/event.ts'
import { targetOf } from '../changes/change.ts'
import { omittedColumns, rowMeta } from '../changes/events.ts'
import { parseImage } from '../changes/images.ts'
import { objectIdOf } from '../changes/row-key.ts'
import { Coalescer } from '../db/coalescer.ts'
import type { Text } from '../db/database.ts'
import { sqlErrorOf } from '../db/failures.ts'
import { arrayText, quoteText } from '../db/sql.ts'
import { matchedGrants } from '../grants/scope.ts'
import { byRequest, planCache, type RowRequest, setPlan, type SetStatement } from '../grants/statements.ts'
import type { View } from '../grants/view.ts'
import { viewNamed } from '../grants/viewer.ts'
import { shownRow } from '../visibility/fields.ts'
import { fetchSql } from './read/find-one.ts'
import { parseRow, project } from './read/projection.ts'
import { readableView } from './read/reader.ts'
import { keyOf } from './record-id.ts'
import type { CallTransaction, DataRuntime } from './transaction.ts'
import { shapeKey, updateSql, type WriteShape } from './write/row-sql.ts'
import { directShape, readUpdate } from './write/update.ts'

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

type SharedStatement = Coalescer<RowRequest, Answer | undefined>

const sharedByShape = planCache<SharedStatement>()

function shareStatement({ db }: DataRuntime, build: (set: SetStatement) => string): SharedStatement {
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
  const call = plainCallSql((index) => set.eventField(index))
  return `, audited AS (${insertEventsSql(db, `${from} r`, ...(before ? [before(call)] : []), call)})`
}

function request(
  { viewer }: CallTransaction,
  key: readonly Text[],
  values: readonly Text[],
  event: CallEvent,
): RowRequest {
  return { viewer, key, values, event: packPlainCall(event(objectIdOf(key))) }
}

/** Answers with the row's JSON. */
export async function sharedGet(
  tx: CallTransaction,
  name: string,
  id: unknown,
  fields: readonly string[] | undefined,
  event: CallEvent,
): Promise<string | undefined> {
  const { runtime } = tx
  const view = readableView(tx.viewer, name)
  const key = keyOf(view.object, id)
  const projection = project(view, fields)
  const shared = sharedByShape(projection, '', () =>
    shareStatement(
      runtime,
      (set) =>
        `WITH ${fetchSql(set, projection)}${auditedSql(runtime, set, 'found')} SELECT n, json FROM found`,
    ),
  )
  const found = await shared.submit(request(tx, key, [], event))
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
  const meta = rowMeta(omitted, { written, cause: 'caller' })
  return {
    ...rowOfCallSql(call),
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
  tx: CallTransaction,
  name: string,
  id: unknown,
  changes: unknown,
  approvalKey: string | null,
  event: CallEvent,
): Promise<string | undefined> {
  const { runtime } = tx
  const view = viewNamed(tx.viewer, name)
  const { object } = view
  const update = readUpdate(tx, view, id, changes)
  const shape = directShape(tx, view, update)
  if (!shape || !isShareable(view, shape)) return undefined
  const shared = sharedByShape(view, shapeKey(shape), () =>
    shareStatement(runtime, (set) => {
      const unasked = `NOT EXISTS (SELECT FROM ${runtime.db.table('approvals')}
        WHERE approval_key = ${set.value(shape.columns.length, 'text')} OFFSET 0)`
      const changed = updateSql(set, targetOf(object), shape, unasked)
      return `WITH ${changed}${auditedSql(runtime, set, 'changed', (call) => rowEventSql(runtime, view, shape, call))}
        SELECT n, to_json(after) AS json, grants FROM changed`
    }),
  )
  const found = await shared.submit(request(tx, update.key, [...update.values.values(), approvalKey], event))
  return (
    found &&
    JSON.stringify(shownRow(object, matchedGrants(view, found.grants), parseImage(object.table, found.json)))
  )
}
