import type { Settings } from '../../contract/config.ts'
import type { Caller } from '../../contract/identity.ts'
import type { Log } from '../../contract/log.ts'
import type { Database } from '../../db/database.ts'
import { createRateLimiter } from '../../limits/rate-limit.ts'

/** An open console polls, and a tight limit that is meant for agents must not lock an approver out. */
const MIN_PER_SECOND = 10

/** Rate-limits requests that call no tool, which the executor does not see. Throws `mcp.rate.limited`. */
export type RequestLimiter = (caller: Caller) => Promise<void>

export function createRequestLimiter(limit: Settings['rateLimit'], db: Database, log: Log): RequestLimiter {
  const own = limit && {
    windowMs: limit.windowMs,
    max: Math.max(limit.max, Math.ceil((limit.windowMs / 1_000) * MIN_PER_SECOND)),
    store: 'memory',
  }
  const limiter = createRateLimiter(own, db, log)
  return async ({ actor, subject }) => (await limiter).take(`${subject.tenantId ?? ''} ${actor.id}`)
}
