import type { Statement } from '../db/database.ts'
import type { AuditLog } from '../audit/append.ts'
import type { EventOrigin, NewEvent } from '../audit/event.ts'
import type { EnqueuedJob } from '../contract/data.ts'
import type { Database } from '../db/database.ts'
import { arrayText } from '../db/sql.ts'

export interface ClaimedJob extends EnqueuedJob {
  readonly id: string
  readonly attempt: number
  readonly origin: EventOrigin
}

interface ClaimedRow {
  readonly id: string
  readonly job: string
  readonly payload: string
  readonly origin: string
  readonly attempts: string
}

export type JobQueue = ReturnType<typeof createJobQueue>

const after = (milliseconds: string) =>
  `clock_timestamp() + ${milliseconds}::float8 * interval '1 millisecond'`

/** The outbox table. Times are the database's, so engines need not agree on the clock. */
export function createJobQueue(db: Database, audit: Pick<AuditLog, 'append'>) {
  const outbox = db.table('outbox')

  /** An outcome and its event commit together. An attempt that another has overtaken changes nothing. */
  function settle(job: ClaimedJob, sql: string, values: (string | null)[], outcome: Partial<NewEvent>) {
    const meta = { jobId: job.id, attempt: job.attempt, ...outcome.meta }
    return db.transaction(
      async (tx) => {
        const changed = await tx.query(`${sql} RETURNING id`, [job.id, ...values])
        if (changed.length === 0) return
        await audit.append([{ origin: job.origin, action: `job.${job.job}`, ...outcome, meta }], tx)
      },
      { isolation: 'read committed' },
    )
  }

  return {
    /** The statement that adds jobs, due in `delayMs`. It gives their ids. */
    add(origin: EventOrigin, jobs: readonly EnqueuedJob[], delayMs = 0): Statement {
      return {
        sql: `INSERT INTO ${outbox} (job, payload, origin, run_at)
          SELECT job, payload::json, $3::json, now() + $4::float8 * interval '1 millisecond'
          FROM unnest($1::text[], $2::text[]) AS added (job, payload) RETURNING id`,
        values: [
          arrayText(jobs.map(({ job }) => job)),
          arrayText(jobs.map(({ payload }) => JSON.stringify(payload) ?? 'null')),
          JSON.stringify(origin),
          String(delayMs),
        ],
      }
    },

    /**
     * Only jobs named in `names`: during a deploy, another engine may be the one that knows a new job. With `id`, only
     * that job, due or not, if nobody has tried it yet.
     */
    async claim(
      names: readonly string[],
      count: number,
      leaseMs: number,
      id?: string,
    ): Promise<ClaimedJob[]> {
      const rows = await db.query<ClaimedRow>(
        `WITH due AS MATERIALIZED (
           SELECT id FROM ${outbox} WHERE ${id ? 'id = $4 AND attempts = 0' : 'run_at <= now()'} AND job = ANY ($1::text[])
           ORDER BY run_at LIMIT $2 FOR UPDATE SKIP LOCKED)
         UPDATE ${outbox} o SET attempts = attempts + 1, run_at = ${after('$3')} FROM due WHERE o.id = due.id
         RETURNING o.id, job, payload, origin, attempts`,
        [arrayText(names), String(count), String(leaseMs), ...(id ? [id] : [])],
      )
      return rows.map(({ id, job, payload, origin, attempts }) => ({
        id,
        job,
        payload: JSON.parse(payload) as unknown,
        origin: JSON.parse(origin) as EventOrigin,
        attempt: Number(attempts),
      }))
    },

    async renew({ id, attempt }: ClaimedJob, leaseMs: number): Promise<void> {
      await db.query(`UPDATE ${outbox} SET run_at = ${after('$3')} WHERE id = $1 AND attempts = $2`, [
        id,
        String(attempt),
        String(leaseMs),
      ])
    },

    complete: (job: ClaimedJob) => settle(job, `DELETE FROM ${outbox} WHERE id = $1`, [], {}),

    /** Gives the attempt back, and leaves the job to the next engine that looks. */
    release: (job: ClaimedJob) =>
      settle(
        job,
        `UPDATE ${outbox} SET attempts = attempts - 1, run_at = now() WHERE id = $1 AND attempts = $2`,
        [String(job.attempt)],
        { errorCode: 'job.interrupted' },
      ),

    /** With no `retryInMs` the job is given up. Its row stays, so that an operator can run it again. */
    fail: (job: ClaimedJob, retryInMs: number | undefined) =>
      settle(
        job,
        `UPDATE ${outbox} SET run_at = ${after('$3')} WHERE id = $1 AND attempts = $2`,
        [String(job.attempt), retryInMs === undefined ? null : String(retryInMs)],
        retryInMs === undefined
          ? { errorCode: 'job.abandoned' }
          : { errorCode: 'job.failed', meta: { retryInMs } },
      ),
  }
}
