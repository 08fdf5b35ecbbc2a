import { evidenceOf } from '../../approvals/entry.ts'
import { changesOf } from '../../approvals/preview.ts'
import { postgresApprovals } from '../../approvals/store.ts'
import { IS_ROW_SQL } from '../../audit/classify.ts'
import { eraseEvents } from '../../audit/erase.ts'
import { newCallId } from '../../audit/origin.ts'
import { checkpoint } from '../../audit/seal.ts'
import { type RecordLocation, locationSql } from '../../audit/selection.ts'
import { sourceIn } from '../../audit/stored-event.ts'
import type { Catalog } from '../../catalog/model.ts'
import { type ChangeTarget, targetName } from '../../changes/change.ts'
import { objectIdIn } from '../../changes/row-key.ts'
import type { ApprovalRecord, ApprovalsBackend } from '../../contract/approval.ts'
import type { Maintenance, Redaction } from '../../contract/audit-api.ts'
import type { DataRuntime } from '../../data/transaction.ts'
import type { Database } from '../../db/database.ts'
import { arrayText } from '../../db/sql.ts'
import { eachRow } from '../../util/pages.ts'
import { locateRecord } from '../query/locate-record.ts'
import { objectIdFor, recordedNames } from '../records.ts'
import { type CallRef, eraseRelated, redactedResult } from './erase-related.ts'

const LONG_WORK = { isolation: 'read committed', unlimited: true } as const

interface RelatedEvent extends CallRef {
  readonly id: string
  /** The record of a row event; null for other events. */
  readonly object: string | null
  readonly objectId: string | null
  readonly approvalKey: string | null
}

/** Erases one record's values from the audit, from approvals, and from what else its calls stored. Safe to repeat. */
export async function redact(
  { db, catalog, settings }: Pick<DataRuntime, 'db' | 'catalog' | 'settings'>,
  target: ChangeTarget,
  id: unknown,
  options: Maintenance = {},
): Promise<Redaction> {
  const objectId = await objectIdFor(db, target, id)
  const backend = settings.approvals.backend ?? postgresApprovals(db)
  // Seal first and erase only sealed events, so that the sealer never meets a redacted event.
  const { lastEventId } = await checkpoint(db)
  const location = await db.transaction(
    (tx) => locateRecord(sourceIn(db, tx), catalog, target, objectId, true),
    LONG_WORK,
  )
  const record = { names: recordedNames(catalog, target), location, lastEventId }

  const own = await findRelatedEvents(db, record, [])
  const keys = new Set(own.flatMap(({ approvalKey }) => approvalKey ?? []))
  const entries: ApprovalRecord[] = []
  for await (const entry of eachRow((cursor) => backend.list({ limit: 200, cursor })))
    if (keys.has(entry.approvalKey) || previewsRecord(catalog, target, location, entry)) entries.push(entry)
  for (const { approvalKey } of entries) keys.add(approvalKey)
  const related = keys.size > 0 ? await findRelatedEvents(db, record, [...keys]) : own

  const callId = newCallId()
  const erased = await db.transaction(async (tx) => {
    // `verify` lets one redaction cover the row events of one object name and id. A record that was stored under
    // other names or spellings of its key needs a redaction for each.
    const asked = JSON.stringify([targetName(target), objectId])
    const byRecord = Map.groupBy(related, (event) =>
      event.object ? JSON.stringify([event.object, event.objectId]) : asked,
    )
    let events = 0
    for (const stored of new Set([asked, ...byRecord.keys()])) {
      const [object, storedId] = JSON.parse(stored) as [string, string]
      events += await eraseEvents(db, tx, {
        ...options,
        callId: stored === asked ? callId : newCallId(),
        object,
        objectId: storedId,
        tenantId: own[0]?.tenantId ?? null,
        eventIds: byRecord.get(stored)?.map((event) => event.id) ?? [],
      })
    }
    return { events, ...(await eraseRelated(db, tx, related)) }
  }, LONG_WORK)
  let approvals = 0
  for (const entry of entries) if (await eraseEntry(backend, entry)) approvals += 1
  await checkpoint(db)
  return { callId, ...erased, approvals }
}

/**
 * The record's row events, the other events of calls that touched it, their repeats, and the events of
 * `approvalKeys`.
 */
function findRelatedEvents(
  db: Database,
  {
    names,
    location,
    lastEventId,
  }: { names: readonly string[]; location: RecordLocation; lastEventId: string },
  approvalKeys: readonly string[],
): Promise<RelatedEvent[]> {
  const values = [arrayText(names), lastEventId, arrayText(approvalKeys)]
  const ofRecord = `object = ANY ($1::text[]) AND ${locationSql(location, (value) => `$${values.push(value)}`)}`
  return db.transaction(
    (tx) =>
      tx.query<RelatedEvent>(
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

function previewsRecord(
  catalog: Catalog,
  target: ChangeTarget,
  { objectIds }: RecordLocation,
  entry: ApprovalRecord,
): boolean {
  const { preview } = evidenceOf(entry)
  return (preview ? changesOf(catalog, preview) : []).some(
    ({ table, before, after }) =>
      table === target.table &&
      [before, after].some((image) => image && objectIds.includes(objectIdIn(target, image)!)),
  )
}

/** Erases an approval's values. An open request expires, since an approver could no longer see what it would do. */
async function eraseEntry(backend: ApprovalsBackend, found: ApprovalRecord): Promise<boolean> {
  let entry: ApprovalRecord | undefined = found
  while (entry && !entry.evidence.redacted) {
    const { status, rules, evidence, result, decisionReason: _reason, ...facts } = entry
    const erased: ApprovalRecord = {
      ...facts,
      // A backend compares only revision and status, so this is what makes a swap that read the old entry fail.
      revision: entry.revision + 1,
      status: status === 'pending' || status === 'approved' ? 'expired' : status,
      args: {},
      rules: rules.map(({ reason: _quote, ...rule }) => rule),
      evidence: { ...evidence, preview: null, maskedReason: undefined, redacted: true },
      ...((result || evidence.resultFollows === true) && {
        result: { ...redactedResult(), isError: result?.isError },
      }),
    }
    if (await backend.swap(entry, erased)) return true
    entry = await backend.get(entry.approvalKey)
  }
  return false
}
