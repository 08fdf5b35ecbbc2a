import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { z } from 'zod'
import { bodyOf, startEngine } from '../support/engine.ts'
import { admin, objects, refund, refundNow, rep, rows, sql } from '../support/shop.ts'

const priced = {
  name: 'priced',
  description: 'd',
  inputSchema: z.object({ amount: z.number().default(900) }),
  handler: (input) => input,
}

let policy
let app
beforeAll(async () => {
  app = await startEngine({
    sql,
    objects,
    policies: [
      { name: 'first', decide: (ctx) => policy.decide?.(ctx) ?? { allow: true } },
      { name: 'second', decide: (ctx) => policy.also?.(ctx) ?? { allow: true } },
      { name: 'reviewer', review: (ctx) => policy.review?.(ctx) ?? { allow: true } },
      {
        name: 'lines',
        match: { objects: ['line'], operations: ['delete'] },
        review: (ctx) => policy.lines?.(ctx) ?? { allow: true },
      },
    ],
    tools: [refund, refundNow, priced],
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  policy = {}
  await app.db.script(rows)
})

const note = (ctx, id, text) => ctx.dataAccess.update('invoice', id, { note: text })
const notes = async () => (await app.sql('SELECT note FROM invoice ORDER BY id')).map((row) => row.note)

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
