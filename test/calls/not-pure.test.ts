import { ToolError } from 'toolweave'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { onPostgres } from '../support/database.ts'
import { startEngine } from '../support/engine.ts'
import { ALL, admin, tool } from '../support/shop.ts'

const purchase = {
  name: 'purchase',
  fields: [
    { name: 'id', type: 'integer', primary: true },
    { name: 'status', type: 'string' },
    { name: 'paid_at', type: 'timestamptz', stamp: 'update' },
  ],
  permissions: { admin: ALL },
}

let script
let policy
let charges
let app
beforeAll(async () => {
  app = await startEngine({
    sql: `CREATE TABLE purchase (id serial PRIMARY KEY, status text CHECK (status <> 'bad'), paid_at timestamptz);
      CREATE INDEX ON purchase (status);
      CREATE SEQUENCE receipt_number;
      CREATE TABLE receipt (number text PRIMARY KEY DEFAULT 'R-' || lpad(nextval('receipt_number')::text, 5, '0'))`,
    objects: [
      purchase,
      { name: 'receipt', fields: [{ name: 'number', type: 'string' }], permissions: { admin: ALL } },
    ],
    policies: [
      { name: 'early', decide: (ctx) => policy.decide?.(ctx) ?? { allow: true } },
      { name: 'late', review: (ctx) => policy.review?.(ctx) ?? { allow: true } },
    ],
    tools: [
      tool('pay', (ctx) => script(ctx)),
      tool('pay_pure', (ctx) => script(ctx), { pure: true }),
      tool('pay_quickly', (ctx) => script(ctx), { timeoutMs: 500 }),
      tool('look', (ctx) => script(ctx), { annotations: { readOnlyHint: true } }),
    ],
    config: { auth: { source: { 'sk-admin': { ...admin, scopes: ['records:read', 'records:write'] } } } },
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  policy = {}
  charges = []
  await app.db.script(
    "TRUNCATE purchase RESTART IDENTITY; INSERT INTO purchase (status) SELECT 'open' FROM generate_series(1, 40)",
  )
})

/** A payment service that answers only once `callers` calls are waiting for it, so that they all overlap. */
function paymentService(callers) {
  let waiting = []
  return (id) =>
    new Promise((resolve) => {
      charges.push(id)
      if (waiting.push(resolve) < callers) return
      for (const answer of waiting) answer(undefined)
      waiting = []
    })
}

const paying =
  (charge) =>
  async ({ args, dataAccess }) => {
    const { id } = await dataAccess.findOne('purchase', args.id)
    await charge(id)
    return dataAccess.update('purchase', id, { status: 'paid' })
  }
const payAll = (ids) => Promise.all(ids.map((id) => app.call(admin, 'pay', { id })))
const paid = async () => (await app.sql("SELECT 1 FROM purchase WHERE status = 'paid'")).length

function expectWarning(error) {
  expect(error).toMatchObject({
    outsideEffects: true,
    hint: expect.stringMatching(/outside effects.*may have happened/),
  })
  expect(JSON.stringify(error)).not.toMatch(/(send it|try) again/i)
}

describe.skipIf(!onPostgres)('concurrent calls of a tool that is not pure', () => {
  test('all commit when they work on neighbouring rows, and each charges once', async () => {
    script = paying(paymentService(8))
    for (let first = 1; first < 40; first += 8) {
      const replies = await payAll(Array.from({ length: 8 }, (_, index) => first + index))
      expect(replies.map((reply) => reply.error ?? reply.status)).toEqual(Array(8).fill('paid'))
    }
    const events = await app.sql("SELECT DISTINCT object_id FROM weavekit_audit WHERE action = 'update'")
    expect([await paid(), charges.length, events.length]).toEqual([40, 40, 40])
  })

  test.each(['decide', 'review'])(
    'cannot together pass a cap that %s keeps over several rows',
    async (stage) => {
      const allowed = stage === 'decide' ? 2 : 3
      policy[stage] = async ({ dataAccess }) => ({
        allow: (await dataAccess.find('purchase', { filter: { status: 'paid' } })).rows.length <= allowed,
      })
      script = paying(paymentService(8))
      const failed = (await payAll([1, 2, 3, 4, 5, 6, 7, 8])).filter(({ error }) => error)
      expect([await paid(), failed.length, charges.length]).toEqual([3, 5, 8])
      for (const { error } of failed) expectWarning(error)
    },
  )

  test('cannot together pass a cap that the handler keeps', async () => {
    const pay = paying(paymentService(4))
    script = async (ctx) => {
      if ((await ctx.dataAccess.find('purchase', { filter: { status: 'paid' } })).rows.length > 0)
        throw new ToolError('One is enough.')
      return pay(ctx)
    }
    await payAll([1, 2, 3, 4])
    expect(await paid()).toBe(1)
  })

  test('on one row: the loser is told of its outside effects, and is not asked to send it again', async () => {
    script = paying(paymentService(2))
    const errors = (await payAll([1, 1])).flatMap(({ error }) => error ?? [])
    expect([errors.map(({ code }) => code), charges]).toEqual([['data.conflict'], [1, 1]])
    expectWarning(errors[0])
  })
})

describe('a failure after the handler has started', () => {
  const breakRule = ({ dataAccess }) => dataAccess.update('purchase', 1, { status: 'bad' })

  test.each([
    ['data.constraint', 'pay', breakRule],
    ['tool.failed', 'pay', () => Promise.reject(new Error('A bug'))],
    ['tool.timeout', 'pay_quickly', () => new Promise(() => {})],
  ])('warns of outside effects: %s', async (code, name, handler) => {
    script = handler
    const { error } = await app.call(admin, name)
    expect(error.code).toBe(code)
    expectWarning(error)
  })

  test('is kept with its warning under the idempotency key', async () => {
    script = breakRule
    const send = () => app.call(admin, 'pay', {}, { idempotencyKey: 'once' })
    const first = await send()
    script = () => 'ran twice'
    expectWarning(first.error)
    expect(await send()).toEqual(first)
  })

  test('gets no Retry-After', async () => {
    script = () => Promise.reject(new ToolError('Busy.', { code: 'engine.unavailable' }))
    const post = () =>
      app.engine.app.inject({
        method: 'POST',
        url: '/api/tools/pay',
        headers: { authorization: 'Bearer sk-admin' },
        payload: {},
      })
    expect((await post()).headers['retry-after']).toBe('1')
    await app.db.script(`CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE disk_full; END$$;
      CREATE TRIGGER full_disk BEFORE DELETE ON purchase FOR EACH ROW EXECUTE FUNCTION full_disk()`)
    script = ({ dataAccess }) => dataAccess.delete('purchase', 1)
    const reply = await post()
    expect([reply.statusCode, reply.headers['retry-after']]).toEqual([503, undefined])
    expectWarning(reply.json().error)
  })

  test('has no warning where nothing can have happened, or the handler itself refuses', async () => {
    script = breakRule
    const readOnly = await app.call(admin, 'look')
    script = () => Promise.reject(new ToolError('The card was declined.'))
    const declined = await app.call(admin, 'pay')
    policy.decide = () => ({ allow: false })
    const denied = await app.call(admin, 'pay')
    expect([readOnly, declined, denied].map(({ error }) => [error.code, error.outsideEffects])).toEqual([
      ['data.constraint', undefined],
      ['tool.refused', undefined],
      ['mcp.policy.denied', undefined],
    ])
  })
})

test.runIf(onPostgres)(
  'a number that a default formats from a sequence survives a false conflict',
  async () => {
    const pay = paying(paymentService(8))
    script = async (ctx) => {
      const receipt = await ctx.dataAccess.create('receipt', {})
      await pay(ctx)
      return receipt
    }
    const receipts = await payAll([1, 2, 3, 4, 5, 6, 7, 8])
    expect(receipts).toEqual(expect.arrayContaining(await app.sql('SELECT number FROM receipt')))
    expect(await paid()).toBe(8)
  },
)

test.each(['pay', 'pay_pure'])('%s fails if it returns while a withTx is running', async (name) => {
  const abandoned = Promise.withResolvers()
  script = async (ctx) => {
    await ctx.dataAccess.update('purchase', 1, { status: 'paid' })
    ctx.withTx(() => abandoned.promise).catch(() => {})
  }
  const { error } = await app.call(admin, name)
  abandoned.reject(new Error('Too late'))
  expect(error).toMatchObject({ code: 'tool.failed', message: expect.stringContaining('withTx') })
  expect(await paid()).toBe(0)
})
