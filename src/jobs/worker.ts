import type { JobHandlers } from '../contract/config.ts'
import type { Log } from '../contract/log.ts'
import { repeat } from '../util/periodic.ts'
import type { ClaimedJob, JobQueue } from './queue.ts'

export const JOB_RULES = {
  concurrency: 10,
  pollMs: 1_000,
  /** Renewed while the handler runs, so this is how long the job of a dead engine waits. */
  leaseMs: 15_000,
  timeoutMs: 5 * 60_000,
  attempts: 20,
  firstRetryMs: 1_000,
  longestRetryMs: 60 * 60_000,
  /** How long a closing engine lets handlers go on. */
  closeGraceMs: 5_000,
}

export type JobRules = typeof JOB_RULES

export interface Worker {
  wake(): void
  /** Makes the first attempt at a job now, and waits for it to end. */
  runNow(id: string): Promise<void>
  close(): Promise<void>
}

/** Claims due jobs and runs them. No connection is held while a handler runs. */
export function startWorker(queue: JobQueue, handlers: JobHandlers, rules: JobRules, log: Log): Worker {
  const names = Object.keys(handlers)
  const running = new Map<AbortController, Promise<void>>()
  let claiming: Promise<void> | undefined
  let moreDue = false
  let closed = false

  function wake(): void {
    moreDue = true
    if (closed || claiming || running.size >= rules.concurrency) return
    claiming = claimDue()
      .catch((err: unknown) => log.warn({ err }, 'Could not look for due jobs'))
      .finally(() => {
        claiming = undefined
        if (moreDue) wake()
      })
  }

  async function claimDue(): Promise<void> {
    moreDue = false
    const room = rules.concurrency - running.size
    const jobs = await queue.claim(names, room, rules.leaseMs)
    if (jobs.length === room) moreDue = true
    for (const job of jobs) void start(job)
  }

  function start(job: ClaimedJob): Promise<void> {
    const stop = new AbortController()
    const attempt = runAttempt(job, stop)
      .catch((err: unknown) => log.warn({ err, jobId: job.id }, 'Could not record a job: it will run again'))
      .finally(() => {
        running.delete(stop)
        if (moreDue) wake()
      })
    running.set(stop, attempt)
    return attempt
  }

  async function runAttempt(job: ClaimedJob, stop: AbortController): Promise<void> {
    try {
      // Every earlier attempt is used up, the last by a crash. It may be the job that causes them.
      if (job.attempt > rules.attempts) throw new Error('The engine stopped during the last attempt.')
      await runHandler(job, stop)
    } catch (err) {
      const facts = { err, job: job.job, jobId: job.id, callId: job.origin.callId, attempt: job.attempt }
      // Not only the abort: a handler also fails when what it uses is shut down around it.
      if (closed) {
        log.warn(facts, 'A job was interrupted by the shutdown')
        return queue.release(job)
      }
      const retryInMs = job.attempt < rules.attempts ? backoffMs(job.attempt, rules) : undefined
      if (retryInMs === undefined) log.error(facts, 'A job failed for the last time')
      else log.warn({ ...facts, retryInMs }, 'A job failed')
      return queue.fail(job, retryInMs)
    }
    await queue.complete(job)
  }

  async function runHandler(job: ClaimedJob, stop: AbortController): Promise<void> {
    const { signal } = stop
    const timeout = setTimeout(
      () => stop.abort(new Error(`The job ran past ${rules.timeoutMs} ms.`)),
      rules.timeoutMs,
    )
    const stopRenewing = repeat(
      rules.leaseMs / 3,
      () => queue.renew(job, rules.leaseMs),
      (err) => log.warn({ err, jobId: job.id }, "Could not renew a job's lease"),
    )
    try {
      await new Promise((resolve, reject) => {
        signal.addEventListener('abort', () => reject(signal.reason as Error))
        const context = { jobId: job.id, attempt: job.attempt, callId: job.origin.callId, signal }
        Promise.resolve(handlers[job.job]!(job.payload, context)).then(resolve, reject)
      })
    } finally {
      clearTimeout(timeout)
      await stopRenewing()
    }
  }

  return {
    wake,
    async runNow(id) {
      const claimed = await queue
        .claim(names, 1, rules.leaseMs, id)
        .catch((err: unknown) =>
          log.warn({ err, jobId: id }, 'Could not start a job: it will run when it is due'),
        )
      for (const job of claimed ?? []) await start(job)
    },
    async close() {
      closed = true
      await claiming
      const grace = setTimeout(() => {
        for (const stop of running.keys()) stop.abort(new Error('The engine is closing.'))
      }, rules.closeGraceMs)
      await Promise.all(running.values())
      clearTimeout(grace)
    },
  }
}

/** Doubles each time. The jitter keeps jobs that failed together from all returning together. */
function backoffMs(attempt: number, { firstRetryMs, longestRetryMs }: JobRules): number {
  return Math.round(Math.min(firstRetryMs * 2 ** (attempt - 1), longestRetryMs) * (0.5 + Math.random() / 2))
}
