import { isoTimeSql } from '../audit/time.ts'
import type { RunStore } from '../contract/agent-run.ts'
import { hash } from 'node:crypto'
import canonicalize from 'canonicalize'
import type { Catalog } from '../catalog/model.ts'
import type { RunStatus, StoredRun } from '../contract/agent-run.ts'
import type { Settings } from '../contract/config.ts'
import { EngineError, missingScope } from '../contract/errors.ts'
import type { Caller, Principal } from '../contract/identity.ts'
import type { Database, Text } from '../db/database.ts'
import { arrayText } from '../db/sql.ts'
import { hasAnyRole, hasScope } from '../util/identity.ts'
import { type NodeRow, toNodeRow, toStoredNodes } from './agent-run-nodes.ts'

interface RunRow {
  readonly run_id: string
  readonly subject_id: string
  readonly actor_id: string
  readonly sight_hash: string
  readonly status: RunStatus
  readonly started: string
  readonly updated: string
  readonly goal: Text
  readonly summary: string
}

const COLUMNS = `run_id, subject_id, actor_id, sight_hash, status, goal, summary::text AS summary,
  ${isoTimeSql('started_at')} AS started, ${isoTimeSql('updated_at')} AS updated`

const VISIBLE = 'tenant_id IS NOT DISTINCT FROM $1::text AND ($2::text IS NULL OR subject_id = $2)'

export function createRunStore(db: Database, settings: Settings, catalog: Catalog): RunStore {
  const runs = db.table('agent_runs')
  const nodes = db.table('agent_nodes')
  const omittedByRole = omittedFieldsByRole(catalog)

  function visibleTo(caller: Caller): Text[] {
    if (!hasScope(caller, 'records:read')) throw missingScope('records:read')
    const { subject } = caller
    return [subject.tenantId ?? null, hasAnyRole(subject, settings.audit.readerRoles) ? null : subject.id]
  }

  return {
    async save(caller, update) {
      const { subject, actor } = caller
      const omitted = subject.roles.flatMap((role) => omittedByRole.get(role) ?? [])
      // A model can repeat whatever it saw in any wording: an omitted field, or a key that it issued.
      const keepWords = omitted.length === 0 && !hasScope(caller, 'admin')
      const eraseGoal = update.nodes.some(
        (node) => node.kind === 'call' && omitted.some((field) => node.input.includes(field)),
      )
      const goal = eraseGoal ? undefined : update.nodes.find((node) => node.kind === 'goal')
      const saved = await db.query(
        `WITH run AS (
          INSERT INTO ${runs} AS stored (run_id, tenant_id, subject_id, actor_id, sight_hash, status, goal, summary)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8::json)
          ON CONFLICT (run_id) DO UPDATE SET
            status = excluded.status, summary = excluded.summary, updated_at = clock_timestamp(),
            goal = CASE WHEN $9::boolean THEN NULL ELSE stored.goal END,
            sight_hash = CASE WHEN stored.sight_hash = excluded.sight_hash THEN stored.sight_hash ELSE '' END
          WHERE stored.subject_id = excluded.subject_id AND stored.tenant_id IS NOT DISTINCT FROM excluded.tenant_id
          RETURNING run_id
        ), added AS (
          INSERT INTO ${nodes} (run_id, position, node)
          SELECT run_id, $10::integer + place - 1, node
          FROM run, unnest($11::json[]) WITH ORDINALITY AS sent (node, place)
          ON CONFLICT (run_id, position) DO UPDATE SET node = excluded.node
        ), dropped AS (
          DELETE FROM ${nodes}
          WHERE run_id = (SELECT run_id FROM run) AND position >= $10::integer + cardinality($11::json[])
        )
        SELECT run_id FROM run`,
        [
          update.runId,
          subject.tenantId ?? null,
          subject.id,
          actor.id,
          sightHash(subject),
          update.status,
          goal?.text.replaceAll('\0', '\uFFFD') ?? null,
          JSON.stringify(update.summary),
          String(eraseGoal),
          String(update.from - update.goalPosition),
          arrayText(
            update.nodes.map((node) => JSON.stringify(toNodeRow(node, update.goalPosition, keepWords))),
          ),
        ],
      )
      if (saved.length === 0) {
        throw new EngineError('auth.forbidden', {
          message: `The run "${update.runId}" belongs to another subject.`,
          hint: 'Resume it with the tools of the subject who started it, or choose another run id.',
        })
      }
    },

    async list(caller, { status, subject, limit = settings.limits.defaultPageRows, cursor } = {}) {
      const { maxPageRows } = settings.limits
      if (!Number.isInteger(limit) || limit < 1 || limit > maxPageRows) {
        throw new EngineError('limit.exceeded', { message: `limit must be from 1 to ${maxPageRows}.` })
      }
      const visible = visibleTo(caller)
      if ([status, subject, cursor].some((text) => text?.includes('\0'))) return { rows: [] }
      const rows = await db.query<RunRow>(
        `SELECT ${COLUMNS} FROM ${runs}
        WHERE ${VISIBLE} AND ($3::text IS NULL OR status = $3) AND ($4::text IS NULL OR subject_id = $4)
          AND ($5::text IS NULL
            OR (started_at, run_id) < (SELECT started_at, run_id FROM ${runs} WHERE run_id = $5 AND ${VISIBLE}))
        ORDER BY started_at DESC, run_id DESC LIMIT $6::integer`,
        [...visible, status ?? null, subject ?? null, cursor ?? null, String(limit + 1)],
        { unprepared: true },
      )
      const page = rows.slice(0, limit).map(toStoredRun)
      return { rows: page, ...(rows.length > limit && { nextCursor: page.at(-1)?.runId }) }
    },

    async get(caller, runId) {
      const visible = visibleTo(caller)
      if (runId.includes('\0')) return null
      const [row] = await db.query<RunRow & { readonly nodes: Text }>(
        `SELECT ${COLUMNS}, (SELECT json_agg(node ORDER BY position) FROM ${nodes} WHERE run_id = $3)::text AS nodes
        FROM ${runs} WHERE ${VISIBLE} AND run_id = $3`,
        [...visible, runId],
      )
      if (!row) return null
      const stored: NodeRow[] = JSON.parse(row.nodes ?? '[]')
      const showWords = row.sight_hash === sightHash(caller.subject)
      return { ...toStoredRun(row), nodes: toStoredNodes(stored, row.goal, showWords) }
    },

    async delete(runId) {
      return (await db.query(`DELETE FROM ${runs} WHERE run_id = $1 RETURNING run_id`, [runId])).length > 0
    },

    async prune(before) {
      const [row] = await db.query(
        `WITH gone AS (DELETE FROM ${runs} WHERE updated_at < $1::timestamptz RETURNING 1)
        SELECT count(*)::text AS count FROM gone`,
        [typeof before === 'string' ? before : before.toISOString()],
      )
      return Number(row?.count)
    },
  }
}

function toStoredRun(row: RunRow): StoredRun {
  return {
    runId: row.run_id,
    status: row.status,
    goal: row.goal,
    subjectId: row.subject_id,
    actorId: row.actor_id,
    startedAt: row.started,
    updatedAt: row.updated,
    ...JSON.parse(row.summary),
  }
}

/** All that decides what a subject may read. The same id with fewer roles is another reader. */
function sightHash({ id, roles, teamId, attributes = {} }: Principal): string {
  return hash('sha256', String(canonicalize({ id, roles: roles.toSorted(), teamId, attributes })))
}

/** The fields marked `"audit": "omit"` that each role can read or write. */
function omittedFieldsByRole(catalog: Catalog): Map<string, string[]> {
  const byRole = new Map<string, string[]>()
  for (const { grants } of catalog.objects.values()) {
    for (const { role, fields, create, update } of grants) {
      const reached = [fields, create, update].flatMap((some) => (typeof some === 'boolean' ? [] : [...some]))
      const names = reached.filter((field) => field.omitFromAudit).map((field) => field.name)
      byRole.getOrInsert(role, []).push(...names)
    }
  }
  return byRole
}
