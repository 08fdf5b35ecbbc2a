import { ToolError } from 'toolweave'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { z } from 'zod'
import { bodyOf, startEngine } from '../support/engine.ts'
import { admin, objects, refund, refundNow, rep, rows, sql, tool } from './shop.ts'

let script
let policy
const run = tool('run', (ctx) => script(ctx))
const slow = tool('slow', (ctx) => script(ctx), { timeoutMs: 50 })
const adminsOnly = tool('admins_only', () => 'yes', { roles: ['admin'] })
const priced = {
  name: 'priced',
  description: 'd',
  inputSchema: z.object({ amount: z.number().default(900) }),
  handler: (input) => input,
}
const policies = [
  { name: 'first', decide: (ctx) => policy.decide?.(ctx) ?? { allow: true } },
  { name: 'second', decide: (ctx) => policy.also?.(ctx) ?? { allow: true } },
  { name: 'reviewer', review: (ctx) => policy.review?.(ctx) ?? { allow: true } },
  {
    name: 'lines',
    match: { objects: ['line'], operations: ['delete'] },
    review: (ctx) => policy.lines?.(ctx) ?? { allow: true },
  },
]

let app
beforeAll(async () => {
  app = await startEngine({
    sql,
    objects,
    policies,
    tools: [refund, refundNow, run, slow, adminsOnly, priced],
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  policy = {}
  await app.db.script(rows)
})

const note = (ctx, id, text) => ctx.dataAccess.update('invoice', id, { note: text })
const notes = async () => (await app.sql('SELECT note FROM invoice ORDER BY id')).map((row) => row.note)
const eventsOf = (callId) =>
  app.sql('SELECT action, error_code FROM weavekit_audit WHERE call_id = $1 ORDER BY id', [callId])

describe('one transaction', () => {
  test('a call leaves an event for each row, and one for itself', async () => {
    const { callId } = await app.execute(
      rep,
      'refund',
      { invoice_id: 1, amount: '5' },
      { action: 'app.refund', runId: 'r1' },
    )
    expect((await eventsOf(callId)).map(({ action }) => action)).toEqual(['create', 'update', 'app.refund'])
    const { rows: events } = await app.engine.audit.query({ runId: 'r1' })
    expect(events[0].meta.args).toEqual({ invoice_id: 1, amount: 5 })
    expect(events[1]).toMatchObject({
      before: { status: 'open', total: '100.00' },
      after: { status: expect.stringContaining('refund 1') },
    })
  })

  test.each([
    ['a ToolError', () => Promise.reject(new ToolError('No.')), 'tool.refused'],
    ['any other throw', () => Promise.reject(new Error('secret detail')), 'tool.failed'],
    [
      'an isError result',
      () => ({ isError: true, content: [{ type: 'text', text: 'No.' }] }),
      'tool.refused',
    ],
  ])('%s rolls back, and leaves no row event', async (_, end, code) => {
    script = async (ctx) => (await note(ctx, 1, 'x')) && end()
    const result = await app.execute(admin, 'run')
    expect(result.isError).toBe(true)
    expect(JSON.stringify(result)).not.toContain('secret')
    expect(await notes()).toEqual([null, null, null, null])
    expect(await eventsOf(result.callId)).toEqual([{ action: 'host.tool.run', error_code: code }])
  })

  test('withTx takes back its own writes, and the call goes on', async () => {
    script = async (ctx) => {
      await note(ctx, 1, 'outer')
      await ctx.withTx(async (tx) => {
        await note(tx, 2, 'kept')
        const broken = async (inner) =>
          (await note(inner, 3, 'lost')) && inner.dataAccess.update('invoice', 3, { total: -1 })
        await expect(tx.withTx(broken)).rejects.toMatchObject({ code: 'data.constraint' })
      })
      return note(ctx, 4, 'last')
    }
    const { callId } = await app.execute(admin, 'run')
    expect(await notes()).toEqual(['outer', 'kept', null, 'last'])
    expect(await eventsOf(callId)).toHaveLength(4)
  })

  test('a failed statement that the handler swallows still fails the call', async () => {
    script = async (ctx) =>
      (await note(ctx, 1, 'x')) && ctx.dataAccess.update('invoice', 1, { total: -1 }).catch(() => 'fine')
    expect((await app.call(admin, 'run')).error.code).toBe('data.constraint')
    expect(await notes()).toEqual([null, null, null, null])
  })

  test('a call that overruns is rolled back, and can write no more', async () => {
    let overrun
    script = (ctx) => new Promise(() => (overrun = ctx))
    // On a busy machine the time can be up before the handler begins.
    while (!overrun) expect((await app.call(admin, 'slow')).error.code).toBe('tool.timeout')
    expect(overrun.signal.aborted).toBe(true)
    await expect(note(overrun, 2, 'late')).rejects.toThrow('ended')
    expect(await notes()).toEqual([null, null, null, null])
  })

  test('a call that is already cancelled, or has half a character in it, writes nothing', async () => {
    const args = { object: 'invoice', id: 1, changes: { note: 'x' } }
    const cancelled = await app.call(admin, 'update_record', args, { signal: AbortSignal.abort() })
    const broken = await app.call(admin, 'update_record', { ...args, changes: { note: '\ud83d' } })
    expect([cancelled.error.code, broken.error.code]).toEqual(['tool.cancelled', 'tool.invalidArguments'])
    expect(await notes()).toEqual([null, null, null, null])
  })

  test('roles hide a tool, from lists and from calls', async () => {
    expect((await app.call(rep, 'admins_only')).error.code).toBe('tool.notFound')
    expect(await app.call(admin, 'admins_only')).toBe('yes')
  })

  test.each(['refund', 'refund_now'])('%s under one idempotency key runs once', async (name) => {
    const call = (amount) => app.call(rep, name, { invoice_id: 1, amount }, { idempotencyKey: name })
    await Promise.all(Array.from({ length: 8 }, () => call(5)))
    const [row, ...others] = await app.sql('SELECT id FROM refund')
    expect([await call(5), others]).toEqual([{ refund: Number(row.id) }, []])
    expect((await call(6)).error.code).toBe('idempotency.mismatch')
  })

  test.each(['refund', 'refund_now'])('concurrent calls of %s never pass a cap together', async (name) => {
    policy.decide = async ({ dataAccess, args }) => {
      const { rows } = await dataAccess.aggregate(
        'refund',
        { measures: [{ op: 'sum', field: 'amount', as: 'sum' }] },
        { all: true },
      )
      return Number(rows[0].sum) + args.amount > 100
        ? { allow: false, reason: 'Over the cap.' }
        : { allow: true }
    }
    const results = await Promise.all(
      Array.from({ length: 12 }, (_, n) => app.call(admin, name, { invoice_id: (n % 4) + 1, amount: 30 })),
    )
    const passed = results.filter(({ error }) => !error).length
    expect(await app.sql('SELECT count(*) FROM refund')).toEqual([{ count: String(passed) }])
    expect(name === 'refund' ? [3] : [1, 2, 3]).toContain(passed)
    for (const { error } of results)
      expect([undefined, 'mcp.policy.denied', 'data.conflict']).toContain(error?.code)
  })
})

describe('policies', () => {
  test.each([
    ['denies', () => ({ allow: false, reason: 'No.' }), 'mcp.policy.denied'],
    [
      'denies with its own code',
      () => ({ allow: false, reason: 'No.', errorCode: 'shop.closed' }),
      'shop.closed',
    ],
    ['throws', () => JSON.parse('{'), 'mcp.policy.denied'],
    ['rejects', () => Promise.reject(new Error('x')), 'mcp.policy.denied'],
    ['answers true', () => true, 'mcp.policy.denied'],
    ['misspells a key', () => ({ allow: true, masks: { a: 1 } }), 'mcp.policy.denied'],
    ['allows and holds', () => ({ allow: true, requireApproval: true }), 'mcp.policy.denied'],
    ['tries to write', (ctx) => note(ctx, 1, 'x'), 'mcp.policy.denied'],
  ])('a policy that %s refuses the call, over another that holds it', async (_, also, code) => {
    policy = { decide: () => ({ allow: false, requireApproval: true }), also }
    const { error } = await app.call(admin, 'update_record', {
      object: 'invoice',
      id: 1,
      changes: { note: 'x' },
    })
    expect(error.code).toBe(code)
    expect(await notes()).toEqual([null, null, null, null])
  })

  test('a policy that never answers refuses the call, over another that holds it', async () => {
    policy = { decide: () => ({ allow: false, requireApproval: true }), also: () => new Promise(() => {}) }
    const { tools } = await app.another({ limits: { policyTimeoutMs: 20 } })
    const args = { object: 'invoice', id: 1, changes: { note: 'x' } }
    const { error } = bodyOf(await tools.executor.execute('update_record', args, { subject: admin }))
    expect(error.code).toBe('mcp.policy.denied')
    expect(await notes()).toEqual([null, null, null, null])
  })

  test('ping and introspection pass any policy', async () => {
    policy.decide = () => ({ allow: false, reason: 'No.' })
    expect((await app.call(rep, 'ping')).status).toBe('pong')
    expect((await app.call(rep, 'describe_object', { object: 'invoice' })).name).toBe('invoice')
  })

  test('a policy sees hidden fields of the rows in scope, and the defaults that the handler gets', async () => {
    const seen: unknown[] = []
    policy.decide = async ({ dataAccess, args, subject }) => {
      seen.push(
        args,
        (await dataAccess.findOne('invoice', 1, { subject })).margin,
        await dataAccess.findOne('invoice', 4),
        await dataAccess.findOne('invoice', undefined),
      )
      return { allow: true }
    }
    await app.call(rep, 'priced')
    expect(seen).toEqual([{ amount: 900 }, 7, null, null])
  })

  test.each([{ id: '1' }, { id: { id: 1 } }, { changes: { margin: '0' } }, { changes: '{"margin":"0"}' }])(
    'a policy sees %j as the write will understand it',
    async (spelling) => {
      policy.decide = ({ args }) =>
        args.id === 1 && args.changes.margin === 0 ? { allow: false, reason: 'No.' } : undefined
      const args = { object: 'invoice', id: 1, changes: { margin: 0 }, ...spelling }
      expect((await app.call(admin, 'update_record', args)).error.message).toBe('No.')
      expect(
        (await app.call(admin, 'batch_records', { operations: [{ op: 'update', ...args }] })).error.message,
      ).toBe('No.')
    },
  )

  test('each operation of a batch passes the policies of its own tool', async () => {
    policy.decide = ({ tool, args }) =>
      tool === 'delete_record' && args.id === 2 ? { allow: false, reason: 'Keep it.' } : undefined
    const remove = (...ids) =>
      app.call(admin, 'batch_records', {
        operations: ids.map((id) => ({ op: 'delete', object: 'line', id })),
      })
    expect((await remove(1, 2)).error.message).toBe('Keep it.')
    expect((await remove(1, 3)).deleted).toBe(2)
  })

  test('review sees cascades, and a dry run gives its verdict', async () => {
    policy.lines = ({ changes }) =>
      changes.length > 1 ? { allow: false, reason: `${changes.length} lines` } : undefined
    const remove = (id, more = {}) => app.call(admin, 'delete_record', { object: 'invoice', id, ...more })
    expect(await remove(1, { dry_run: true })).toMatchObject({ verdict: 'deny', reason: '2 lines' })
    expect((await remove(1)).error.message).toBe('2 lines')
    expect(await remove(3)).toEqual({ deleted: true })
    expect(await app.sql('SELECT count(*) FROM line')).toEqual([{ count: '2' }])
  })

  test('a tool that is not pure is neither dry-run nor held by review', async () => {
    const args = { invoice_id: 1, amount: 5 }
    expect((await app.call(rep, 'refund_now', args, { dryRun: true })).error.code).toBe('tool.notPure')
    policy.review = () => ({ allow: false, requireApproval: true })
    expect((await app.call(rep, 'refund_now', args)).error.code).toBe('mcp.policy.denied')
    expect(await app.call(rep, 'refund', args, { dryRun: true })).toMatchObject({
      verdict: 'hold',
      changes: [{ object: 'refund' }, { object: 'invoice' }],
    })
    expect(await app.sql('SELECT id FROM refund')).toEqual([])
  })
})

describe.each(['decide', 'review'])('a mask from %s', (stage) => {
  beforeEach(() => {
    policy[stage] = () => ({ allow: true, mask: { email: '***' } })
  })

  test('applies at any depth, and in diffs', async () => {
    const invoice = await app.call(rep, 'get_record', { object: 'invoice', id: 1, include: ['customer'] })
    expect(invoice.customer.email).toBe('***')
    expect((await app.call(rep, 'get_record', { object: 'customer', id: 1 })).email).toBe('***')
    const { changes } = await app.call(rep, 'update_record', {
      object: 'customer',
      id: 1,
      changes: { name: 'n' },
      dry_run: true,
    })
    expect([changes[0].before.email, changes[0].after.email]).toEqual(['***', '***'])
  })

  test.each([
    ['search_records', { filter: { email: { like: 'ada' } } }],
    ['search_records', { filter: { profile: { contains: { email: 'a' } } } }],
    ['search_records', { sort: [{ field: 'email' }] }],
    ['aggregate_records', { measures: [{ op: 'max', field: 'email' }] }],
    ['update_record', { id: 1, changes: { name: 'n' }, if_match: { email: 'ada@example.com' } }],
    ['update_record', { id: 1, changes: { email: '***' } }],
  ])('cannot be probed or written back: %s %j', async (name, args) => {
    expect((await app.call(rep, name, { object: 'customer', ...args })).error.message).toContain('mask')
  })

  test('withholds text only if the call read the field', async () => {
    const say = (object) => async (ctx) => ({
      content: [{ type: 'text', text: `It is ${(await ctx.dataAccess.findOne(object, 1)).email}` }],
    })
    script = say('customer')
    expect((await app.execute(rep, 'run')).content[0].text).toContain('Withheld')
    script = () => ({
      content: [{ type: 'text', text: 'Hello' }],
      structuredContent: { to: [{ email: 'a' }] },
    })
    expect(await app.execute(rep, 'run')).toMatchObject({
      content: [{ text: 'Hello' }],
      structuredContent: { to: [{ email: '***' }] },
    })
  })
})

test('a masked key does not show as an id', async () => {
  policy.decide = () => ({ allow: true, mask: { id: '***' } })
  const created = await app.call(admin, 'batch_records', {
    operations: [{ op: 'create', object: 'customer', data: { name: 'n' } }],
  })
  expect(created.ids).toEqual(['***'])
})

test('a refusal does not carry a masked value', async () => {
  policy.decide = () => ({ allow: true, mask: { email: '***' } })
  script = async (ctx) => {
    throw new ToolError(`${(await ctx.dataAccess.findOne('customer', 1)).email} has opted out.`)
  }
  expect(bodyOf(await app.execute(rep, 'run')).error.message).toBe('*** has opted out.')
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
