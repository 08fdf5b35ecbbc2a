import { IS_CALL_SQL, IS_ROW_SQL } from '../../audit/classify.ts'
import { latestPruning } from '../../audit/maintenance.ts'
import { selectEvents } from '../../audit/selection.ts'
import { isRowEvent, readCalls, type Source, type StoredEvent } from '../../audit/stored-event.ts'
import { type RowChange, targetName, targetNamed } from '../../changes/change.ts'
import { isComplete, omittedColumns, rowChangeOf, withCauses } from '../../changes/events.ts'
import type { UndoRequest } from '../../contract/audit-api.ts'
import { EngineError, invalidRequest } from '../../contract/errors.ts'
import type { CallTransaction } from '../../data/transaction.ts'
import { judgeRows } from '../../visibility/events/row-visibility.ts'
import { auditSourceOf } from '../records.ts'
import { readUndoings } from './undone.ts'

export interface UndoSelection {
  readonly callIds: readonly string[]
  /** In the order in which they were made. */
  readonly changes: readonly RowChange[]
  /** The jobs that the calls enqueued, which no undo takes back. */
  readonly jobs: readonly string[]
}

/** Finds the calls of the subject's tenant that a request names and that still stand, or refuses. */
export async function selectCalls(tx: CallTransaction, request: UndoRequest): Promise<UndoSelection> {
  const { db, settings } = tx.runtime
  // Reading the audit in a serializable transaction would conflict with every call that commits meanwhile.
  const audit = tx.started ? auditSourceOf(tx) : db
  const named = await namedCalls(tx, audit, request)
  if (named.length === 0) return selectCalls(tx, await repeated(tx, audit, request))
  const pruning = await latestPruning(audit)
  const { standing, undoneBy } = await standingCalls(tx, named)

  const source = auditSourceOf(tx)
  const callIds = standing.length > 0 ? standing : named
  const limit = settings.limits.changedRows + callIds.length + 1
  const events = await readCalls(source, callIds, { where: `(${IS_ROW_SQL} OR ${IS_CALL_SQL})`, limit })
  const rows = events.filter(isRowEvent)
  // All other refusals would tell of a call whose rows the subject may not read.
  if ((await judgeRows(source, tx.viewer, rows)).size === 0) throw notFound()
  if (standing.length === 0) {
    throw new EngineError('replay.alreadyUndone', {
      message: 'These changes have already been undone.',
      hint: 'To bring them back, undo the undo.',
      details: { undoneBy },
    })
  }
  tx.reserve(rows.length)
  if (pruning && callIds.some((callId) => startMsOf(callId) < Date.parse(pruning.before))) {
    throw notUndoable('Some of their events may have been pruned.')
  }
  // Concurrent calls interleave their events, but never calls that changed the same row.
  const inOrder = [...Map.groupBy(rows, (event) => event.callId).values()].flat()
  return {
    callIds,
    jobs: checkCalls(events, request.force === true),
    changes: withCauses(inOrder.map((event) => reversibleChange(tx, event))),
  }
}

const fenceOf = ({ viewer }: CallTransaction) => ({ tenantId: viewer.subject.tenantId ?? null })

async function namedCalls(tx: CallTransaction, audit: Source, request: UndoRequest): Promise<string[]> {
  const { callId, runId, actor, from, to } = request
  const range = [actor, from, to].filter((part) => part !== undefined)
  const ways = [callId, runId, range[0]].filter((way) => way !== undefined)
  if (ways.length !== 1 || (range.length > 0 && range.length < 3)) {
    throw invalidRequest(
      'An undo names one call, one run, or one actor between two times.',
      'Send call_id, or run_id, or all of actor, from and to.',
    )
  }
  const { where, values } = selectEvents({ callId, runId, actor, from, to }, fenceOf(tx))
  const calls = await audit.query<{ callId: string }>(
    `SELECT DISTINCT call_id AS "callId" FROM ${audit.table('audit')}
     WHERE ${where} AND (${IS_ROW_SQL} OR outcome = 'allowed' AND NOT undoable)
     LIMIT ${tx.runtime.settings.limits.changedRows + 1}`,
    values,
    { unprepared: true },
  )
  tx.reserve(calls.length)
  return calls.map((call) => call.callId)
}

/** A retry that was given an earlier call's result is all that its caller knows of that call. */
async function repeated(tx: CallTransaction, audit: Source, request: UndoRequest): Promise<UndoRequest> {
  if (request.callId === undefined) throw notFound()
  const { where, values } = selectEvents({ callId: request.callId }, fenceOf(tx))
  const [event] = await audit.query<{ repeatOf: string | null }>(
    `SELECT repeat_of AS "repeatOf" FROM ${audit.table('audit')} WHERE ${where} AND ${IS_CALL_SQL}`,
    values,
  )
  const callId = event?.repeatOf
  if (!callId) throw notFound()
  return { ...request, callId }
}

/** An undo among the named calls cancels out against what it reversed, if all of that is among them too. */
async function standingCalls(tx: CallTransaction, named: readonly string[]) {
  const undoings = await readUndoings(auditSourceOf(tx), named)
  const all = new Set(named)
  const cancelsOut = (callId: string) => {
    const reversed = undoings.reversedBy(callId)
    return reversed.length > 0 && reversed.every((other) => all.has(other))
  }
  const kept = new Set(named.filter((callId) => !cancelsOut(callId)))
  return {
    standing: [...kept].filter((callId) => undoings.undoneBy(callId).every((undo) => kept.has(undo))),
    undoneBy: [...new Set(named.flatMap((callId) => undoings.undoneBy(callId)))],
  }
}

/** A call's id is a version 7 UUID, which begins with its time. */
function startMsOf(callId: string): number {
  return Number.parseInt(callId.replace('-', '').slice(0, 12), 16)
}

function checkCalls(events: readonly StoredEvent[], force: boolean): string[] {
  const jobs = new Set<string>()
  for (const { outcome, meta } of events) {
    if (outcome !== 'allowed' || !meta || meta.dryRun || meta.repeatOf) continue
    if (meta.undoable === false) throw notUndoable(`The tool ${String(meta.tool)} is marked as not undoable.`)
    for (const job of Array.isArray(meta.jobs) ? meta.jobs : []) jobs.add(String(job))
  }
  if (force || jobs.size === 0) return [...jobs]
  throw new EngineError('replay.notUndoable', {
    message: `These changes came with a job that cannot be taken back: ${[...jobs].join(', ')}.`,
    hint: 'Send force: true to reverse the rows all the same.',
    details: { forceable: true },
  })
}

function reversibleChange({ runtime: { catalog }, viewer }: CallTransaction, event: StoredEvent): RowChange {
  const target = targetNamed(catalog, event.object)
  if (!target) throw notUndoable('They changed a table that is no longer in the object files.')
  const change = rowChangeOf(target, event)
  if (event.meta?.redacted) throw notUndoable('The values of a row have been redacted.')
  if (!isComplete(change)) throw notUndoable('Replay was off when they were made.')
  const omitted = omittedColumns(catalog, target.table)
  const lost =
    change.operation === 'delete'
      ? target.table.columns.some(
          ({ name, generated }) =>
            !generated && omitted.includes(name) && !Object.hasOwn(change.before!, name),
        )
      : change.operation === 'update' && event.meta?.omitted !== undefined
  if (!lost) return change
  const known = target.object && viewer.profile.view(target.object)
  throw notUndoable(
    `A value of ${known ? targetName(target) : 'a row'} is kept out of the audit, so it cannot be put back.`,
  )
}

function notFound(): EngineError {
  return new EngineError('replay.notFound', {
    message: 'No recorded changes match.',
    hint: 'Name a call that changed rows: reads, refusals and dry runs change none.',
  })
}

export function notUndoable(reason: string): EngineError {
  return new EngineError('replay.notUndoable', {
    message: `These changes cannot be undone. ${reason}`,
    hint: 'Undo other calls one at a time, and correct these rows with new writes.',
  })
}
