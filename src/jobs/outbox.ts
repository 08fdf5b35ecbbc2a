import type { AuditLog } from '../audit/append.ts'
import type { EventOrigin } from '../audit/event.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import type { JobHandlers, Settings } from '../contract/config.ts'
import type { EnqueuedJob } from '../contract/data.ts'
import type { Log } from '../contract/log.ts'
import type { Database, Queryable } from '../db/database.ts'
import { type ApprovalNotice, deliverNotice, noticeOf } from './notify.ts'
import { repeat } from './periodic.ts'
import { createJobQueue } from './queue.ts'
import { JOB_RULES, type JobRules, startWorker } from './worker.ts'

export interface Outbox {
  /** Whether `tools.jobs` has this job. */
  has(job: string): boolean
  /** Stores the jobs in the call's own transaction. Call `wake` once that has committed. */
  enqueue(tx: Queryable, origin: EventOrigin, jobs: readonly EnqueuedJob[]): Promise<void>
  /** Queues the `notify` webhook, where one is configured. */
  announceApproval(tx: Queryable | undefined, origin: EventOrigin, entry: ApprovalRecord): Promise<void>
  /** Looks for due jobs now instead of at the next poll. */
  wake(): void
  /** Runs housekeeping on this engine until it closes. Every engine does, so a task must allow for that. */
  every(intervalMs: number, task: () => unknown): void
  close(): Promise<void>
}

interface OutboxDeps {
  readonly db: Database
  readonly audit: Pick<AuditLog, 'append'>
  readonly settings: Pick<Settings, 'jobs' | 'approvals' | 'server'>
  readonly log: Log
}

const NOTIFY_JOB = 'weavekit.notify'

export function createOutbox({ db, audit, settings, log }: OutboxDeps, rules: JobRules = JOB_RULES): Outbox {
  const { notify } = settings.approvals
  const handlers: JobHandlers = notify
    ? { ...settings.jobs, [NOTIFY_JOB]: (notice: ApprovalNotice, job) => deliverNotice(notify, notice, job) }
    : settings.jobs
  const queue = createJobQueue(db, audit)
  const worker = Object.keys(handlers).length > 0 ? startWorker(queue, handlers, rules, log) : undefined
  const stops: (() => Promise<void>)[] = []

  return {
    has: (job) => Object.hasOwn(settings.jobs, job),
    async enqueue(tx, origin, jobs) {
      if (jobs.length > 0) await queue.add(tx, origin, jobs)
    },
    async announceApproval(tx, origin, entry) {
      if (!notify) return
      const payload = noticeOf(entry, settings.server.publicUrl)
      await queue.add(tx ?? db, origin, [{ job: NOTIFY_JOB, payload }])
      if (!tx) worker?.wake()
    },
    wake: () => worker?.wake(),
    every(intervalMs, task) {
      stops.push(repeat(intervalMs, task, (err) => log.warn({ err }, 'Housekeeping failed')))
    },
    async close() {
      await Promise.all([worker?.close(), ...stops.map((stop) => stop())])
    },
  }
}
