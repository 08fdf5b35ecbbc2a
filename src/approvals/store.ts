import { OPEN_STATUSES } from './entry.ts'
import type { ApprovalRecord, ApprovalsBackend } from '../contract/approval.ts'
import { invalidRequest } from '../contract/errors.ts'
import type { Database, Queryable, Text } from '../db/database.ts'
import { arrayText } from '../db/sql.ts'
import type { Preview } from './preview.ts'

const MAX_BRIEF_CHANGES = 100
/** A page ends with the entry that takes it past this. */
const PAGE_BYTES = 8 * 2 ** 20

function readCursor(cursor: string): [requestedAt: string, approvalKey: string] {
  const [, requestedAt, approvalKey] =
    /^(\S+Z) ([\da-f]{64})$/.exec(Buffer.from(cursor, 'base64url').toString()) ?? []
  if (requestedAt && approvalKey && !Number.isNaN(Date.parse(requestedAt))) return [requestedAt, approvalKey]
  throw invalidRequest('The cursor is not valid.', 'Send nextCursor unchanged.')
}

function audienceText(ids: readonly string[], roles: readonly string[]): string {
  return arrayText([...ids.map((id) => `id ${id}`), ...roles.map((role) => `role ${role}`)])
}

function briefText(entry: ApprovalRecord): Text {
  const changes = (entry.evidence.preview as Preview | null)?.changes.length ?? 0
  if (changes <= MAX_BRIEF_CHANGES) return null
  return JSON.stringify({
    ...entry,
    result: undefined,
    evidence: { ...entry.evidence, preview: null, abridged: true },
  })
}

function rowOf(entry: ApprovalRecord): Record<string, Text> {
  const { actor, subject, rules } = entry
  const text = JSON.stringify(entry)
  return {
    approval_key: entry.approvalKey,
    revision: String(entry.revision),
    status: entry.status,
    tenant_id: subject.tenantId ?? null,
    run_id: entry.runId ?? null,
    requested_at: entry.requestedAt,
    expires_at: entry.expiresAt,
    audience: audienceText(
      [actor.id, subject.id, ...rules.flatMap(({ approverIds = [] }) => approverIds)],
      rules.flatMap(({ approverRoles = [] }) => approverRoles),
    ),
    entry_bytes: String(Buffer.byteLength(text)),
    entry: text,
    brief: briefText(entry),
  }
}

/** The default backend. Given a transaction as `via`, it reads and writes inside it. */
export function postgresApprovals(db: Database, via: Queryable = db): ApprovalsBackend {
  const table = db.table('approvals')
  const parse = ({ entry }: { entry: string }) => JSON.parse(entry) as ApprovalRecord
  return {
    async get(approvalKey) {
      const [row] = await via.query<{ entry: string }>(`SELECT entry FROM ${table} WHERE approval_key = $1`, [
        approvalKey,
      ])
      return row && parse(row)
    },

    async swap(expected, next) {
      const row = rowOf(next)
      const values = Object.values(row)
      const [columns, places] = [
        Object.keys(row).join(', '),
        values.map((_, index) => `$${index + 1}`).join(', '),
      ]
      const sql = expected
        ? `UPDATE ${table} SET (${columns}) = (${places}) WHERE approval_key = $1
           AND revision = $${values.push(String(expected.revision))} AND status = $${values.push(expected.status)}`
        : `INSERT INTO ${table} (${columns}) VALUES (${places}) ON CONFLICT DO NOTHING`
      const rows = await via.query(`${sql} RETURNING 1`, values)
      return rows.length > 0
    },

    async list({ status, runId, tenantId, naming, brief, cursor, limit = 50 }) {
      const values: Text[] = []
      const bind = (value: string) => `$${values.push(value)}`
      const conditions = ['TRUE']
      if (status === 'expired') conditions.push(`status IN ('${OPEN_STATUSES.join("', '")}')`)
      else if (status) conditions.push(`status = ${bind(status)}`)
      if (status === 'expired' || (status && OPEN_STATUSES.includes(status))) {
        conditions.push(`expires_at ${status === 'expired' ? '<=' : '>'} ${bind(new Date().toISOString())}`)
      }
      if (runId !== undefined) conditions.push(runId.includes('\0') ? 'FALSE' : `run_id = ${bind(runId)}`)
      if (tenantId !== undefined)
        conditions.push(tenantId === null ? 'tenant_id IS NULL' : `tenant_id = ${bind(tenantId)}`)
      if (naming) conditions.push(`audience && ${bind(audienceText(naming.ids, naming.roles))}`)
      if (cursor !== undefined)
        conditions.push(`(requested_at, approval_key) < (${readCursor(cursor).map(bind).join(', ')})`)
      const [entry, bytes] = brief
        ? ['coalesce(brief, entry)', 'coalesce(octet_length(brief::text), entry_bytes)']
        : ['entry', 'entry_bytes']
      const newestFirst = 'ORDER BY requested_at DESC, approval_key DESC'
      const found = await via.query<{ entry: Text }>(
        `SELECT CASE WHEN sum(${bytes}) OVER (${newestFirst}) - ${bytes} < ${PAGE_BYTES} THEN ${entry} END AS entry
         FROM (SELECT * FROM ${table} WHERE ${conditions.join(' AND ')} ${newestFirst}
           LIMIT ${bind(String(limit + 1))}) page ${newestFirst}`,
        values,
        { unprepared: true },
      )
      const rows = found.slice(0, limit).flatMap(({ entry }) => (entry === null ? [] : parse({ entry })))
      const last = found.length > rows.length ? rows.at(-1) : undefined
      return {
        rows,
        ...(last && {
          nextCursor: Buffer.from(`${last.requestedAt} ${last.approvalKey}`).toString('base64url'),
        }),
      }
    },
  }
}
