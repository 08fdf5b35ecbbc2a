import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { onPostgres } from '../support/database.ts'
import { bodyOf, startEngine } from '../support/engine.ts'
import { admin, objects, rows, sql, tool } from '../support/shop.ts'

let script
let policy
let app
beforeAll(async () => {
  app = await startEngine({
    sql,
    objects,
    policies: [
      {
        name: 'first',
        decide: (ctx) => policy.decide?.(ctx) ?? { allow: true },
        review: (ctx) => policy.review?.(ctx) ?? { allow: true },
      },
    ],
    tools: [tool('run', (ctx) => script(ctx), { pure: true })],
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  policy = {}
  await app.db.script(rows)
})

const note = (ctx, text) => ctx.dataAccess.update('invoice', 1, { note: text })

describe.each(['decide', 'review'])('while %s waits', (stage) => {
  test('a cancel reaches the policy, and nothing is written', async () => {
    const caller = new AbortController()
    let aborted
    script = (ctx) => note(ctx, 'late')
    policy[stage] = async ({ signal }) => {
      await Promise.resolve()
      caller.abort()
      aborted = signal.aborted
      return { allow: true }
    }
    const { error } = await app.call(admin, 'run', {}, { signal: caller.signal })
    expect([error?.code, aborted]).toEqual(['tool.cancelled', true])
    expect(await app.sql('SELECT 1 FROM invoice WHERE note IS NOT NULL')).toEqual([])
  })

  test("the call's time runs out", async () => {
    policy[stage] = () => new Promise(() => {})
    const hasty = tool('hasty', () => 1, { timeoutMs: 50 })
    const result = await app.engine.tools.executor.execute(hasty, {}, { subject: admin })
    expect(bodyOf(result).error.code).toBe('tool.timeout')
  })
})

test.runIf(onPostgres)('a get or an update of a locked table ends when its time is up', async () => {
  const engine = await app.another({
    limits: { callTimeoutMs: 100, lockTimeoutMs: 600_000 },
    tools: { guardrails: { policies: [] } },
  })
  const holder = app.db.begin()
  onTestFinished(() => holder.rollback())
  await holder.query('LOCK invoice')
  const call = async (name, more = {}) =>
    bodyOf(
      await engine.tools.executor.execute(name, { object: 'invoice', id: 1, ...more }, { subject: admin }),
    )
  const ended = await Promise.all([call('get_record'), call('update_record', { changes: { note: 'n' } })])
  expect(ended.map(({ error }) => error.code)).toEqual(['tool.timeout', 'tool.timeout'])
})
