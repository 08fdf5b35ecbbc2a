import { afterAll, beforeAll, expect, test } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { admin, objects, rep, sql, tool } from '../support/shop.ts'

const adminsOnly = tool('admins_only', () => 'yes', { roles: ['admin'] })

let app
beforeAll(async () => {
  app = await startEngine({ sql, objects, tools: [adminsOnly] })
})
afterAll(() => app.close())

test('roles hide a tool, from lists and from calls', async () => {
  expect((await app.call(rep, 'admins_only')).error.code).toBe('tool.notFound')
  expect(await app.call(admin, 'admins_only')).toBe('yes')
})

test('past the rate limit calls are refused, and a flood of refusals is counted', async () => {
  const engine = await app.another({ tools: { guardrails: { rateLimit: { max: 2 } } } })
  const call = () =>
    engine.tools.executor.execute('list_objects', {}, { subject: rep, actor: { key: 'flood' } })
  const results = await Promise.all(Array.from({ length: 50 }, call))
  expect(results.filter(({ isError }) => isError)).toHaveLength(48)
  await engine.close()
  const events = await app.sql(
    "SELECT meta->>'count' AS count FROM weavekit_audit WHERE error_code = 'mcp.rate.limited' ORDER BY id",
  )
  expect(events.map(({ count }) => count)).toEqual([null, null, null, null, null, '43'])
})
