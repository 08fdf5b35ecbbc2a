import { evidenceOf } from '../../approvals/gate.ts'
import { changesOf } from '../../approvals/preview.ts'
import { postgresApprovals } from '../../approvals/store.ts'
import { IS_ROW_SQL } from '../../audit/classify.ts'
import { eraseEvents } from '../../audit/erase.ts'
import { newCallId } from '../../audit/origin.ts'
import { checkpoint } from '../../audit/seal.ts'
import { type Trail, trailSql } from '../../audit/selection.ts'
import { groupBy } from '../../catalog/group-by.ts'
import type { Catalog } from '../../catalog/model.ts'
import { type ChangeTarget, targetName } from '../../changes/change.ts'
import { objectIdIn } from '../../changes/row-key.ts'
import type { ApprovalRecord, ApprovalsBackend } from '../../contract/approval.ts'
import type { Maintenance, Redaction } from '../../contract/audit-api.ts'
import type { DataRuntime } from '../../data/transaction.ts'
import type { Database } from '../../db/database.ts'
import { arrayText } from '../../db/sql.ts'
import { trailOf } from '../query/trail.ts'
import { objectIdFor, recordedNames } from '../records.ts'
import { type CallPlace, eraseLeftovers, redactedResult } from './erase-related.ts'

const LONG_WORK = { isolation: 'read committed', unlimited: true } as const

interface Trace extends CallPlace {
  readonly id: string
  /** What a row event is filed under; null for any other. */
  readonly object: string | null
  readonly objectId: string | null
  readonly approvalKey: string | null
}

/** Erases one record's values from the audit, and from what else is kept of its calls. It may be repeated. */
export async function redact(
  { db, catalog, settings }: Pick<DataRuntime, 'db' | 'catalog' | 'settings'>,
  target: ChangeTarget,
  id: unknown,
  options: Maintenance = {},
): Promise<Redaction> {
  const objectId = await objectIdFor(db, target, id)
  const backend = settings.approvals.backend ?? postgresApprovals(db)
  // Only what is sealed is erased, so that the sealer never has to allow for a redaction.
  const { lastEventId } = await checkpoint(db)
  const trail = await db.transaction(
    (tx) => trailOf({ table: db.table, query: tx.query.bind(tx) }, catalog, target, objectId, true),
    LONG_WORK,
  )
  const record = { names: recordedNames(catalog, target), trail, lastEventId }

  const own = await findTraces(db, record, [])
  const keys = new Set(own.flatMap(({ approvalKey }) => approvalKey ?? []))
  const entries = await findEntries(
    backend,
    (entry) => keys.has(entry.approvalKey) || concerns(catalog, target, trail, entry),
  )
  for (const { approvalKey } of entries) keys.add(approvalKey)
  const traces = keys.size > 0 ? await findTraces(db, record, [...keys]) : own

  const callId = newCallId()
  const erased = await db.transaction(async (tx) => {
    // `verify` lets a redaction erase the row events of one name and id, so each other one gets its own.
    const asked = JSON.stringify([targetName(target), objectId])
    const filed = groupBy(traces, (trace) =>
      trace.object ? JSON.stringify([trace.object, trace.objectId]) : asked,
    )
    let events = 0
    for (const place of new Set([asked, ...filed.keys()])) {
      const [object, filedId] = JSON.parse(place) as [string, string]
      events += await eraseEvents(db, tx, {
        ...options,
        callId: place === asked ? callId : newCallId(),
        object,
        objectId: filedId,
        tenantId: own[0]?.tenantId ?? null,
        eventIds: filed.get(place)?.map((trace) => trace.id) ?? [],
      })
    }
    return { events, ...(await eraseLeftovers(db, tx, traces)) }
  }, LONG_WORK)
  let approvals = 0
  for (const entry of entries) if (await eraseEntry(backend, entry)) approvals += 1
  await checkpoint(db)
  return { callId, ...erased, approvals }
}

/** The record's row events, and all other events of the calls that touched it or are under one of its approvals. */
function findTraces(
  db: Database,
  { names, trail, lastEventId }: { names: readonly string[]; trail: Trail; lastEventId: string },
  approvalKeys: readonly string[],
): Promise<Trace[]> {
  const values = [arrayText(names), lastEventId, arrayText(approvalKeys)]
  const ofRecord = `object = ANY ($1::text[]) AND ${trailSql(trail, (value) => `$${values.push(value)}`)}`
  return db.transaction(
    (tx) =>
      tx.query<Trace>(
        `WITH touched AS (SELECT call_id FROM ${db.table('audit')} WHERE ${ofRecord})
         SELECT id, CASE WHEN ${IS_ROW_SQL} THEN object END AS object, CASE WHEN ${IS_ROW_SQL} THEN object_id END AS "objectId",
           call_id AS "callId", run_id AS "runId", tenant_id AS "tenantId", approval_key AS "approvalKey"
         FROM ${db.table('audit')} WHERE id <= $2 AND CASE
           WHEN ${IS_ROW_SQL} THEN ${ofRecord}
           WHEN starts_with(action, 'audit.') THEN false
           ELSE call_id IN (TABLE touched) OR repeat_of IN (TABLE touched)
             OR approval_key = ANY ($3::text[]) END
         ORDER BY id + 0`,
        values,
        { unprepared: true },
      ),
    LONG_WORK,
  )
}

async function findEntries(backend: ApprovalsBackend, test: (entry: ApprovalRecord) => boolean) {
  const entries: ApprovalRecord[] = []
  let cursor: string | undefined
  do {
    const page = await backend.list({ limit: 200, cursor })
    entries.push(...page.rows.filter(test))
    cursor = page.nextCursor
  } while (cursor)
  return entries
}

function concerns(
  catalog: Catalog,
  target: ChangeTarget,
  { objectIds }: Trail,
  entry: ApprovalRecord,
): boolean {
  const { preview } = evidenceOf(entry)
  return (preview ? changesOf(catalog, preview) : []).some(
    ({ table, before, after }) =>
      table === target.table &&
      [before, after].some((image) => image && objectIds.includes(objectIdIn(target, image)!)),
  )
}

/** A request that is still open expires, since nobody can see any longer what it would do. */
async function eraseEntry(backend: ApprovalsBackend, found: ApprovalRecord): Promise<boolean> {
  let entry: ApprovalRecord | undefined = found
  while (entry && !entry.evidence.redacted) {
    const { status, rules, evidence, result, decisionReason: _reason, ...facts } = entry
    const erased: ApprovalRecord = {
      ...facts,
      status: status === 'pending' || status === 'approved' ? 'expired' : status,
      args: {},
      rules: rules.map(({ reason: _quote, ...rule }) => rule),
      evidence: { ...evidence, preview: null, redacted: true },
      ...(result && { result: { ...redactedResult(), isError: result.isError } }),
    }
    if (await backend.swap(entry, erased)) return true
    entry = await backend.get(entry.approvalKey)
  }
  return false
}
