import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { objects, refund, refundNow, rep, rows, sql, tool } from '../support/shop.ts'

let script
let app
beforeAll(async () => {
  app = await startEngine({
    sql,
    objects,
    tools: [refund, refundNow, tool('run', (ctx) => script(ctx), { pure: true })],
  })
})
afterAll(() => app.close())
beforeEach(() => app.db.script(rows))

test.each(['refund', 'refund_now'])('%s under one idempotency key runs once', async (name) => {
  const call = (amount) => app.call(rep, name, { invoice_id: 1, amount }, { idempotencyKey: name })
  await Promise.all(Array.from({ length: 8 }, () => call(5)))
  const [row, ...others] = await app.sql('SELECT id FROM refund')
  expect([await call(5), others]).toEqual([{ refund: Number(row.id) }, []])
  expect((await call(6)).error.code).toBe('idempotency.mismatch')
})

test('a repeat gives a long number as the first call did', async () => {
  const text = '{"balance":9007199254740993}'
  script = () => ({ content: [{ type: 'text', text }] })
  const send = async () => (await app.execute(rep, 'run', {}, { idempotencyKey: 'long' })).content[0].text
  expect([await send(), await send()]).toEqual([text, text])
})
