import { send } from '../db/database.ts'
import type { Statement } from '../db/database.ts'
import type { AuditLog } from '../audit/append.ts'
import type { EventOrigin } from '../audit/event.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import type { JobHandlers, Settings } from '../contract/config.ts'
import type { EnqueuedJob } from '../contract/data.ts'
import type { Log } from '../contract/log.ts'
import type { Database, Queryable } from '../db/database.ts'
import { repeat } from '../util/periodic.ts'
import { type ApprovalNotice, deliverNotice, noticeOf } from './notify.ts'
import { createJobQueue } from './queue.ts'
import { JOB_RULES, type JobRules, startWorker } from './worker.ts'

export type ApprovedRun = Pick<ApprovalRecord, 'approvalKey' | 'revision'>

export interface Outbox {
  /** Whether `tools.jobs` has this job. */
  has(job: string): boolean
  /** What stores the jobs, for the call's own commit to carry. Call `wake` once that has committed. */
  statements(origin: EventOrigin, jobs: readonly EnqueuedJob[]): Statement[]
  /** Queues the `notify` webhook, where one is configured. */
  announceApproval(tx: Queryable | undefined, origin: EventOrigin, entry: ApprovalRecord): Promise<void>
  /**
   * Queues the run of an approved call in the decision's transaction. Answers with a function that runs it, for use
   * once that has committed. If this engine dies first, another runs it.
   */
  queueApprovedRun(tx: Queryable, origin: EventOrigin, run: ApprovedRun): Promise<() => Promise<void>>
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
  readonly runApproved?: (run: ApprovedRun) => Promise<void>
  /** Without policies no call is held, so no approved run can be waiting. */
  readonly hasPolicies?: boolean
}

const NOTIFY_JOB = 'weavekit.notify'
const APPROVED_RUN_JOB = 'weavekit.approval'
/** How long other engines leave an approved run to the engine that took the decision. */
const HEAD_START_MS = 2_000

export function createOutbox(deps: OutboxDeps, rules: JobRules = JOB_RULES): Outbox {
  const { db, audit, settings, log, runApproved, hasPolicies } = deps
  const { notify } = settings.approvals
  const handlers: JobHandlers = {
    ...settings.jobs,
    ...(notify && { [NOTIFY_JOB]: (notice: ApprovalNotice, job) => deliverNotice(notify, notice, job) }),
    ...(runApproved && { [APPROVED_RUN_JOB]: runApproved }),
  }
  const queue = createJobQueue(db, audit)
  const worker = startWorker(queue, handlers, rules, log)
  const expectsJobs = hasPolicies || notify || Object.keys(settings.jobs).length > 0
  const poll = expectsJobs ? setInterval(worker.wake, rules.pollMs).unref() : undefined
  const stops: (() => Promise<void>)[] = []

  return {
    has: (job) => Object.hasOwn(settings.jobs, job),
    statements: (origin, jobs) => (jobs.length > 0 ? [queue.add(origin, jobs)] : []),
    async announceApproval(tx, origin, entry) {
      if (!notify) return
      const payload = noticeOf(entry, settings.server.publicUrl)
      await send(tx ?? db, queue.add(origin, [{ job: NOTIFY_JOB, payload }]))
      if (!tx) worker.wake()
    },
    async queueApprovedRun(tx, origin, payload) {
      const [job] = await send(tx, queue.add(origin, [{ job: APPROVED_RUN_JOB, payload }], HEAD_START_MS))
      return () => worker.runNow(job!.id!)
    },
    wake: worker.wake,
    every(intervalMs, task) {
      stops.push(repeat(intervalMs, task, (err) => log.warn({ err }, 'Housekeeping failed')))
    },
    async close() {
      clearInterval(poll)
      await Promise.all([worker.close(), ...stops.map((stop) => stop())])
    },
  }
}
