import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { ensureSystemTables } from '../../src/db/system-tables.ts'
import { createRateLimiter } from '../../src/limits/rate-limit.ts'
import { createTestDatabase, onPostgres } from '../support/database.ts'
import { findProgram, startRedis, waitFor } from '../support/servers.mjs'
import { codeOf, open, silentLog } from './support.ts'

const withRedis = onPostgres && findProgram('redis-server')
let database, db, redis

beforeAll(async () => {
  database = await createTestDatabase()
  db = await open(database.url, { systemSchema: 'our "own"' })
  await ensureSystemTables(db)
  if (withRedis) redis = await startRedis()
})
afterAll(async () => {
  await Promise.all([db?.close(), redis?.stop()])
  await database.drop()
})

async function limiterOn(store, limit = {}) {
  const settings = { windowMs: 600_000, max: 3, store: store === 'redis' ? redis.url : store, ...limit }
  const limiter = await createRateLimiter(settings, db, silentLog)
  onTestFinished(() => limiter.close())
  return async (key) => limiter.take(key)
}

const sharedStores = withRedis ? ['postgres', 'redis'] : ['postgres']

describe.each(['memory', ...sharedStores])('counting in %s', (store) => {
  test('refuses the call past the limit, for that key alone, and says how long to wait', async () => {
    const take = await limiterOn(store)
    const key = `long\0${'x'.repeat(1_000)}`
    for (let call = 0; call < 3; call++) await take(key)
    const refusal = (await take(key).catch((error) => error)).toBody()
    expect(refusal.code).toBe('mcp.rate.limited')
    expect(refusal.retryAfterMs).toBeGreaterThan(300_000)
    expect(refusal.retryAfterMs).toBeLessThanOrEqual(600_000)
    await take(`${key}y`)
  })

  test('allows calls again in the next window', async () => {
    const take = await limiterOn(store, { windowMs: 257, max: 1 })
    await waitFor('a refusal', async () => (await codeOf(take('window'))) === 'mcp.rate.limited')
    expect(await waitFor('the next window', () => take('window').then(() => true))).toBe(true)
  })
})

test.each(sharedStores)('engines share one count in %s', async (store) => {
  const engines = [await limiterOn(store, { max: 10 }), await limiterOn(store, { max: 10 })]
  const codes = await Promise.all(
    Array.from({ length: 30 }, (_, call) => codeOf(engines[call % 2]('shared'))),
  )
  expect(codes.filter((code) => code === 'no error')).toHaveLength(10)
})

test('a table that fails refuses calls until it is back', async () => {
  const take = await limiterOn('postgres')
  await db.query(`ALTER TABLE ${db.table('rate_limits')} RENAME points TO gone`)
  expect(await codeOf(take('failing'))).toBe('engine.unavailable')
  await db.query(`ALTER TABLE ${db.table('rate_limits')} RENAME gone TO points`)
  await take('failing')
})

test.runIf(withRedis)(
  'calls are refused while Redis is away, from the start too, until it is back',
  async () => {
    const early = await limiterOn('redis')
    await redis.stop()
    const late = await limiterOn('redis')
    for (const take of [early, late]) expect(await codeOf(take('away'))).toBe('engine.unavailable')
    await redis.start()
    for (const take of [early, late]) await waitFor('Redis', () => take('away').then(() => true))
  },
)
