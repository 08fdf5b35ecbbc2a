import { join } from 'node:path'
import { defineTool, ToolError } from 'toolweave'
import { assertChanges, assertVerdict, createTestEngine } from 'toolweave/testing'
import { afterAll, expect, test } from 'vitest'
import { z } from 'zod'
import { staff } from '../../examples/helpdesk/staff.ts'
import { createProject, repository } from '../support/cli.ts'

// The help desk is the project under test, so these also cover its rules.
const engine = await createTestEngine({
  project: join(repository, 'examples/helpdesk'),
  rows: {
    customer: [{ id: 'C-1', name: 'Ada', email: 'ada@example.com', credit_notes: 'Private' }],
    order: ['O-1', 'O-2', 'O-3'].map((id) => ({ id, customer_id: 'C-1', item: 'Desk', total: '640.00' })),
    ticket: ['open', 'closed'].map((status) => ({
      id: status,
      subject: 'Help',
      status,
      assignee_id: 'alice',
    })),
  },
  tools: [
    defineTool({
      name: 'refuse',
      description: 'Refuses',
      inputSchema: z.object({}),
      handler: () => Promise.reject(new ToolError('No')),
    }),
  ],
})
afterAll(() => engine.close())
const [alice, bob, maria] = [staff.alice, staff.bob, staff.maria].map((subject) => engine.as(subject))

test('an allowed call gives its value and its changes, and the assertions can fail', async () => {
  const call = await alice.call('refund_order', { order_id: 'O-1', amount: 19.99 })
  expect(call.value).toMatchObject({ refunded: '19.99', status: 'partly_refunded' })
  assertVerdict(call, 'allow')
  assertChanges(call, [
    {
      operation: 'update',
      object: 'order',
      id: 'O-1',
      before: { refunded: '0.00' },
      after: { refunded: '19.99' },
    },
  ])
  expect(() => assertVerdict(call, 'deny')).toThrow(/but it was "allow"/)
  for (const wrong of [[], [{ after: { refunded: '20.00' } }], [{ before: null }], [{}, {}]])
    expect(() => assertChanges(call, wrong)).toThrow()
})

test('a refund cannot be split to stay under the limit, and runs once approved', async () => {
  assertVerdict(await alice.call('refund_order', { order_id: 'O-2', amount: 100 }), 'allow')
  const refund = { order_id: 'O-2', amount: 0.01 }
  const held = await alice.call('refund_order', refund)
  assertVerdict(held, 'hold')
  assertChanges(held, [{ after: { refunded: '100.01' } }])
  expect(await engine.query('SELECT refunded FROM "order" WHERE id = $1', ['O-2'])).toEqual([
    { refunded: '100.00' },
  ])
  await engine.approve(held)
  assertChanges(await alice.call('refund_order', refund), [{ after: { refunded: '100.01' } }])
})

test('a rejected call is denied', async () => {
  const refund = { order_id: 'O-3', amount: 640 }
  await engine.reject(await alice.call('refund_order', refund), 'Too late')
  assertVerdict(await alice.call('refund_order', refund), 'deny')
})

test.each([
  ['deny', 'reassign_ticket', { ticket_id: 'closed', to_agent: 'bob' }],
  ['error', 'update_record', { object: 'order', id: 'O-3', changes: { refunded: '640.00' } }],
  ['error', 'update_record', { object: 'ticket', id: 'closed', changes: { assignee_id: 'bob' } }],
  ['error', 'refund_order', { order_id: 'O-3', amount: 641 }],
  ['error', 'refuse', {}],
] as const)('%s, with no change: %s %j', async (verdict, tool, args) => {
  const call = await alice.call(tool, args)
  assertVerdict(call, verdict)
  assertChanges(call, [])
  await expect(engine.approve(call)).rejects.toThrow(/not held/)
})

test('each subject has their own view', async () => {
  assertVerdict(await alice.call('reassign_ticket', { ticket_id: 'open', to_agent: 'bob' }), 'allow')
  const ticket = { object: 'ticket', id: 'open' }
  expect([
    (await alice.call('get_record', ticket)).verdict,
    (await bob.call('get_record', ticket)).verdict,
  ]).toEqual(['error', 'allow'])
  const customer = { object: 'customer', id: 'C-1' }
  expect((await alice.call('get_record', customer)).value).toMatchObject({ email: '***' })
  expect((await maria.call('get_record', customer)).value).toMatchObject({
    email: 'ada@example.com',
    credit_notes: 'Private',
  })
  expect(engine.anonymous.tools()).toEqual(['ping'])
  const reader = engine.as({ ...staff.alice, scopes: ['records:read'] })
  expect((await reader.call('refund_order', { order_id: 'O-1', amount: 1 })).error?.code).toBe(
    'auth.insufficientScope',
  )
})

test('a misspelt field in test rows is named', async () => {
  await expect(engine.insert({ customer: [{ id: 'C-2', nmae: 'Ben' }] })).rejects.toThrow(
    'Did you mean "name"?',
  )
})

test("a project's database and jobs are not reached, and a policy's own code still counts as a denial", async () => {
  const project = createProject({
    'weavekit.config.mjs': `export default { databaseUrl: 'pglite:real', tools: { jobs: { charge: () => { globalThis.charged = true } } } }`,
  })
  let mailed: (payload: unknown) => void
  const mail = new Promise((resolve) => (mailed = resolve))
  const other = await createTestEngine({
    project,
    jobs: { mail: (payload) => mailed(payload) },
    policies: [
      {
        name: 'guests',
        decide: ({ subject }) =>
          subject.id === 'guest' ? { allow: false, reason: 'No', errorCode: 'shop.guest' } : { allow: true },
      },
    ],
    tools: [
      defineTool({
        name: 'buy',
        description: 'Buys',
        inputSchema: z.object({}),
        handler: (_, ctx) => Promise.all([ctx.enqueue('charge'), ctx.enqueue('mail', 'receipt')]),
      }),
    ],
  })
  expect(await other.as({ id: 'guest', roles: [] }).call('buy')).toMatchObject({
    verdict: 'deny',
    error: { code: 'shop.guest' },
  })
  assertVerdict(await other.as({ id: 'member', roles: [] }).call('buy'), 'allow')
  expect(await mail).toBe('receipt')
  await other.close()
  expect([other.engine.settings.databaseUrl, globalThis.charged]).toEqual(['pglite:memory', undefined])
})
