import { hash } from 'node:crypto'
import { RateLimiterPostgres, RateLimiterRedis, RateLimiterRes } from 'rate-limiter-flexible'
import type { RateLimit } from '../contract/config.ts'
import { EngineError, messageOf } from '../contract/errors.ts'
import type { Log } from '../contract/log.ts'
import type { Database } from '../db/database.ts'
import { repeat } from '../util/periodic.ts'

interface SharedCounts {
  /** Counts a call. Past the limit, gives the time until the window ends. */
  add(key: string): Promise<number | undefined>
  close(): Promise<void>
}

interface Store {
  readonly limiter: RateLimiterPostgres | RateLimiterRedis
  close(): Promise<void>
}

const SWEEP_MS = 5 * 60_000
const REDIS_TIMEOUT_MS = 2_000

// The library's own script rounds the window to whole seconds. ARGV[4] is the window as it was given.
const COUNT_SCRIPT = `
  local calls = redis.call('incrby', KEYS[1], ARGV[1])
  if redis.call('pttl', KEYS[1]) < 0 then redis.call('pexpire', KEYS[1], math.ceil(ARGV[4] * 1000)) end
  return {calls, redis.call('pttl', KEYS[1])}`

/** Counts that all engines share, in PostgreSQL or Redis. */
export async function openSharedCounts(limit: RateLimit, db: Database, log: Log): Promise<SharedCounts> {
  const store = limit.store === 'postgres' ? inPostgres(limit, db, log) : await inRedis(limit, log)
  return {
    async add(key) {
      try {
        // A key is made of callers' ids, which may be of any length and hold any character.
        await store.limiter.consume(hash('sha256', key, 'base64url'))
        return undefined
      } catch (cause) {
        if (cause instanceof RateLimiterRes) return cause.msBeforeNext
        throw new EngineError('engine.unavailable', {
          message: 'The rate limit cannot be checked, so the call was not made.',
          hint: 'Try again shortly.',
          cause,
        })
      }
    },
    close: () => store.close(),
  }
}

function commonOptions({ max, windowMs }: RateLimit) {
  // A caller who is over the limit is then refused without asking the store.
  return { points: max, duration: windowMs / 1_000, keyPrefix: 'weavekit', inMemoryBlockOnConsumed: max + 1 }
}

function inPostgres(limit: RateLimit, db: Database, log: Log): Store {
  const query = async ({ text, values }: { text: string; values: (string | number)[] }) => ({
    rows: (await db.query(text, values.map(toText))).map((row) => ({
      points: Number(row.points),
      expire: Number(row.expire),
    })),
  })
  const limiter = new RateLimiterPostgres({
    ...commonOptions(limit),
    storeClient: { query },
    storeType: 'client',
    // The library adds the quotes, but does not escape.
    schemaName: db.systemSchema.replaceAll('"', '""'),
    tableName: 'weavekit_rate_limits',
    tableCreated: true,
    // Its own sweep cannot be stopped.
    clearExpiredByTimeout: false,
  })
  const sweep = () =>
    db.query(`DELETE FROM ${db.table('rate_limits')} WHERE expire < $1`, [String(Date.now())])
  return { limiter, close: repeat(SWEEP_MS, sweep, (err) => log.warn({ err }, 'Could not drop old counts')) }
}

// Times come back from seconds with a fraction of a millisecond, which a bigint column refuses.
const toText = (value: string | number) => String(typeof value === 'number' ? Math.round(value) : value)

async function inRedis(limit: RateLimit, log: Log): Promise<Store> {
  const { Redis } = await import('ioredis')
  const redis = new Redis(limit.store, {
    lazyConnect: true,
    // While Redis is away, calls are refused at once instead of piling up.
    enableOfflineQueue: false,
    maxRetriesPerRequest: 0,
    commandTimeout: REDIS_TIMEOUT_MS,
    connectTimeout: REDIS_TIMEOUT_MS,
    retryStrategy: (attempt) => Math.min(attempt * 100, 1_000),
    // A primary that was demoted stays connected, and would refuse every count.
    reconnectOnError: (error) => error.message.includes('READONLY'),
  })
  let reported = false
  redis.on('error', (error) => {
    // Only the message: the error of a failed AUTH carries the password.
    if (!reported) log.error({ reason: messageOf(error) }, 'Redis cannot be reached: calls are refused')
    reported = true
  })
  redis.on('ready', () => {
    if (reported) log.info({}, 'Redis is back')
    reported = false
  })
  // An engine may start before Redis does. The failure is logged above, and the client keeps trying.
  await redis.connect().catch(() => {})
  const options = { ...commonOptions(limit), storeClient: redis, customIncrTtlLuaScript: COUNT_SCRIPT }
  return { limiter: new RateLimiterRedis(options), close: async () => redis.disconnect() }
}
