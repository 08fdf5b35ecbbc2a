import type { Redaction } from '../../contract/audit-api.ts'
import type { JsonObject } from '../../contract/json.ts'
import type { Database, Queryable, Text } from '../../db/database.ts'
import { arrayText } from '../../db/sql.ts'
import { jsonResult } from '../../util/tool-result.ts'

export interface CallRef {
  readonly callId: string
  readonly runId: Text
  readonly tenantId: Text
}

export const redactedResult = () => jsonResult({ redacted: true })

/** Erases the calls' stored idempotent results, their abandoned jobs and the text of their agent runs. */
export async function eraseRelated(
  db: Database,
  tx: Queryable,
  calls: readonly CallRef[],
): Promise<Omit<Redaction, 'callId' | 'events' | 'approvals'>> {
  const callIds = arrayText([...new Set(calls.map(({ callId }) => callId))])
  // The idempotency key is kept, so that a repeat does not run the call again.
  const results = await tx.query(
    `UPDATE ${db.table('idempotency')} SET result = $2::text::json
     WHERE call_id = ANY ($1::uuid[]) AND result::text <> $2::text RETURNING 1`,
    [callIds, JSON.stringify(redactedResult())],
  )
  // A job that is still due must run: it may be what erases this record elsewhere. It is deleted once it has run.
  const ofCalls = `substring(origin::text FROM '"callId":"([0-9a-f-]+)"') = ANY ($1::text[])`
  const jobs = await tx.query(
    `DELETE FROM ${db.table('outbox')} WHERE run_at IS NULL AND ${ofCalls} RETURNING 1`,
    [callIds],
  )
  const due = await tx.query(`SELECT 1 FROM ${db.table('outbox')} WHERE ${ofCalls}`, [callIds])
  return {
    storedResults: results.length,
    agentRuns: await eraseRunText(db, tx, calls),
    abandonedJobs: jobs.length,
    jobsStillDue: due.length,
  }
}

/** Erases each run's goal and the model's text, and keeps its graph. Returns how many runs had any. */
async function eraseRunText(db: Database, tx: Queryable, calls: readonly CallRef[]): Promise<number> {
  const inRuns = calls.filter(({ runId }) => runId !== null)
  const runs = await tx.query<{ runId: string; goal: Text }>(
    `SELECT run_id AS "runId", goal FROM ${db.table('agent_runs')}
     WHERE (run_id, coalesce(tenant_id, '')) IN (SELECT * FROM unnest($1::text[], $2::text[])) FOR UPDATE`,
    [arrayText(inRuns.map(({ runId }) => runId)), arrayText(inRuns.map(({ tenantId }) => tenantId ?? ''))],
  )
  const runIds = arrayText(runs.map(({ runId }) => runId))
  // Nodes are edited here and not in SQL, because JSON operators fail on text that holds \u0000.
  const nodes = await tx.query<{ runId: string; position: string; node: string }>(
    `SELECT run_id AS "runId", position, node FROM ${db.table('agent_nodes')}
     WHERE run_id = ANY ($1::text[]) AND strpos(node::text, '"text":') > 0`,
    [runIds],
  )
  const withheld = nodes.map(({ node }) =>
    JSON.stringify({ ...(JSON.parse(node) as JsonObject), text: undefined, withheld: true }),
  )
  await tx.query(
    `WITH goals AS (UPDATE ${db.table('agent_runs')} SET goal = NULL WHERE run_id = ANY ($1::text[]))
     UPDATE ${db.table('agent_nodes')} SET node = withheld
     FROM unnest($2::text[], $3::integer[], $4::json[]) AS erased (run, place, withheld)
     WHERE run_id = run AND position = place`,
    [
      runIds,
      arrayText(nodes.map(({ runId }) => runId)),
      arrayText(nodes.map(({ position }) => position)),
      arrayText(withheld),
    ],
  )
  return new Set([...runs.filter(({ goal }) => goal !== null), ...nodes].map(({ runId }) => runId)).size
}
