import type { ApprovalRecord, ApprovalStatus, ApprovalsBackend } from '../contract/approval.ts'
import { EngineError } from '../contract/errors.ts'
import type { Database, Queryable, Text } from '../db/database.ts'

const OPEN: readonly ApprovalStatus[] = ['pending', 'approved', 'rejected']

/** Expiry is read off the clock, so no engine has to sweep for it. */
export function statusOf({ status, expiresAt }: ApprovalRecord): ApprovalStatus {
  return OPEN.includes(status) && Date.parse(expiresAt) <= Date.now() ? 'expired' : status
}

function readCursor(cursor: string): [requestedAt: string, approvalKey: string] {
  const [, requestedAt, approvalKey] =
    /^(\S+Z) ([\da-f]{64})$/.exec(Buffer.from(cursor, 'base64url').toString()) ?? []
  if (requestedAt && approvalKey && !Number.isNaN(Date.parse(requestedAt))) return [requestedAt, approvalKey]
  throw new EngineError('request.invalid', {
    message: 'The cursor is not valid.',
    hint: 'Send nextCursor unchanged.',
  })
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
      const { approvalKey, revision, status, subject, runId, requestedAt, expiresAt } = next
      const values = [
        approvalKey,
        String(revision),
        status,
        subject.tenantId ?? null,
        runId ?? null,
        requestedAt,
        expiresAt,
        JSON.stringify(next),
      ]
      const columns = 'revision, status, tenant_id, run_id, requested_at, expires_at, entry'
      const rows = expected
        ? await via.query(
            `UPDATE ${table} SET (${columns}) = ($2, $3, $4, $5, $6, $7, $8)
            WHERE approval_key = $1 AND revision = $9 AND status = $10 RETURNING 1`,
            [...values, String(expected.revision), expected.status],
          )
        : await via.query(
            `INSERT INTO ${table} (approval_key, ${columns}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT DO NOTHING RETURNING 1`,
            values,
          )
      return rows.length > 0
    },

    async list({ status, runId, tenantId, cursor, limit = 50 }) {
      const values: Text[] = []
      const bind = (value: string) => `$${values.push(value)}`
      const conditions = ['TRUE']
      if (status === 'expired') conditions.push(`status IN ('${OPEN.join("', '")}')`)
      else if (status) conditions.push(`status = ${bind(status)}`)
      if (status === 'expired' || (status && OPEN.includes(status))) {
        conditions.push(`expires_at ${status === 'expired' ? '<=' : '>'} ${bind(new Date().toISOString())}`)
      }
      if (runId !== undefined) conditions.push(`run_id = ${bind(runId)}`)
      if (tenantId !== undefined)
        conditions.push(tenantId === null ? 'tenant_id IS NULL' : `tenant_id = ${bind(tenantId)}`)
      if (cursor !== undefined)
        conditions.push(`(requested_at, approval_key) < (${readCursor(cursor).map(bind).join(', ')})`)
      const found = await via.query<{ entry: string }>(
        `SELECT entry FROM ${table} WHERE ${conditions.join(' AND ')}
        ORDER BY requested_at DESC, approval_key DESC LIMIT ${bind(String(limit + 1))}`,
        values,
        { unprepared: true },
      )
      const rows = found.slice(0, limit).map(parse)
      const last = found.length > limit ? rows.at(-1) : undefined
      return {
        rows,
        ...(last && {
          nextCursor: Buffer.from(`${last.requestedAt} ${last.approvalKey}`).toString('base64url'),
        }),
      }
    },
  }
}
