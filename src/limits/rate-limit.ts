import type { RateLimit } from '../contract/config.ts'
import { EngineError } from '../contract/errors.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { Log } from '../contract/log.ts'
import type { Database } from '../db/database.ts'

export interface RateLimiter {
  /** Counts one call. Throws `mcp.rate.limited` past the limit, and `engine.unavailable` if the store fails. */
  take(key: string): MaybePromise<void>
  close(): Promise<void>
}

const nothingToClose = () => Promise.resolve()

export async function createRateLimiter(
  limit: false | RateLimit,
  db: Database,
  log: Log,
): Promise<RateLimiter> {
  if (!limit) return { take() {}, close: nothingToClose }
  if (limit.store === 'memory') return countInMemory(limit)

  const { openSharedCounts } = await import('./rate-limit-stores.ts')
  const counts = await openSharedCounts(limit, db, log)
  return {
    async take(key) {
      const waitMs = await counts.add(key)
      if (waitMs !== undefined) throw rateLimited(limit, waitMs)
    },
    close: () => counts.close(),
  }
}

/** The same fixed window as the shared stores have, without a promise or a timer for each call. */
function countInMemory(limit: RateLimit): RateLimiter {
  const windows = new Map<string, { calls: number; readonly endsAt: number }>()
  return {
    take(key) {
      const now = performance.now()
      let window = windows.get(key)
      if (!window || window.endsAt <= now) {
        // Windows end in the order they began, so those that are over are at the front.
        for (const [oldest, { endsAt }] of windows) {
          if (endsAt > now) break
          windows.delete(oldest)
        }
        windows.set(key, (window = { calls: 0, endsAt: now + limit.windowMs }))
      }
      if (++window.calls > limit.max) throw rateLimited(limit, window.endsAt - now)
    },
    close: nothingToClose,
  }
}

function rateLimited({ max, windowMs }: RateLimit, waitMs: number): EngineError {
  const retryAfterMs = Math.max(1, Math.ceil(waitMs))
  return new EngineError('mcp.rate.limited', {
    message: `The rate limit of ${max} calls in ${windowMs} ms is used up (tools.guardrails.rateLimit).`,
    hint: `Wait ${Math.ceil(retryAfterMs / 1_000)} s, then call again.`,
    details: { retryAfterMs },
  })
}
