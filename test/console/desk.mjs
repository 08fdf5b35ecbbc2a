// A shop's help desk for the console to work on, served on loopback.
import { Agent } from '../../src/agent/index.ts'
import { call, scriptedModel } from '../agent/scripted-model.ts'
import { startEngine } from '../support/engine.ts'

export const ADMIN_TOKEN = 'the-admin-token'
process.env.MCP_ADMIN_TOKEN = ADMIN_TOKEN

export const alice = { id: 'alice', roles: ['support'] }
const maria = { id: 'maria', roles: ['manager'] }

const sql = `
  CREATE TABLE "order" (id text PRIMARY KEY, customer text NOT NULL, item text NOT NULL, total numeric(10, 2) NOT NULL,
    refunded numeric(10, 2) NOT NULL DEFAULT 0, status text NOT NULL DEFAULT 'paid', note text);
  CREATE TABLE shipment (id serial PRIMARY KEY, order_id text NOT NULL REFERENCES "order" ON DELETE CASCADE, carrier text NOT NULL)`

const permissions = {
  support: { read: 'all', update: true, delete: true },
  manager: { read: 'all', create: true, update: true, delete: true, undo: true },
}
const fields = (types) =>
  Object.entries(types).map(([name, type]) => ({ name, type, ...(name === 'id' && { primary: true }) }))
const objects = [
  {
    name: 'order',
    description: 'A purchase, in dollars.',
    fields: fields({
      id: 'string',
      customer: 'string',
      item: 'string',
      total: 'decimal',
      refunded: 'decimal',
      status: 'string',
      note: 'string',
    }),
    permissions,
  },
  {
    name: 'shipment',
    fields: [
      ...fields({ id: 'integer', carrier: 'string' }),
      { name: 'order_id', type: 'relation', target: 'order' },
    ],
    permissions,
  },
]

const refundOrder = {
  name: 'refund_order',
  description: 'Refund part or all of an order. Large refunds wait for a manager.',
  pure: true,
  inputSchema: {
    type: 'object',
    properties: {
      order_id: { type: 'string', description: 'The order, such as O-1001' },
      amount: { type: 'number', description: 'Dollars to give back' },
      reason: { type: 'string' },
      send_receipt: { type: 'boolean' },
    },
    required: ['order_id', 'amount'],
  },
  async handler({ args: { order_id, amount, reason = null, send_receipt }, dataAccess, enqueue }) {
    const order = await dataAccess.findOne('order', order_id)
    const refunded = (Number(order.refunded) + amount).toFixed(2)
    if (send_receipt) await enqueue('send_receipt', { to: order.customer, amount })
    return dataAccess.update('order', order_id, {
      refunded,
      status: refunded === order.total ? 'refunded' : 'partly_refunded',
      note: reason,
    })
  },
}

function sendReceipt({ amount }, { attempt }) {
  if (amount === 13 && attempt === 1) throw new Error('The mail server is down.')
}

const hold = (reason) => ({ allow: false, requireApproval: true, reason })
/** Orders that may be refunded without asking. */
export const exempt = new Set()
const policies = [
  {
    name: 'large-refunds',
    match: { tools: ['refund_order'] },
    decide({ args }) {
      if (args.amount > 1000) return { allow: false, reason: 'Refunds over $1,000 go through finance.' }
      return args.amount > 100 && !exempt.has(args.order_id)
        ? hold('Refunds over $100 need a manager.')
        : { allow: true }
    },
  },
  {
    name: 'deletions',
    match: { tools: ['delete_record'] },
    decide: () => ({ ...hold('Deleting needs a manager.'), runOnApproval: true }),
  },
]

export async function startDesk({ approvals, replay = true } = {}) {
  const config = {
    auth: {
      source: {
        'sk-agent': { id: 'support-agent', roles: [], actsFor: ['alice'] },
        'sk-alice': alice,
        'sk-maria': { ...maria, actsFor: ['alice'] },
      },
    },
    adapters: { mcp: { identities: { alice } } },
    tools: { approvals: { approverRoles: ['manager'], ...approvals }, jobs: { send_receipt: sendReceipt } },
    subsystems: { audit: { replay, readerRoles: ['manager'] } },
  }
  const { engine, listen, close } = await startEngine({
    sql,
    objects,
    tools: [refundOrder],
    policies,
    config,
  })
  const url = await listen()
  const asMaria = { subject: maria }
  let lastOrder = 1000

  /** Calls a tool as the agent, for Alice. */
  async function ask(tool, payload, headers = {}) {
    const identity = { authorization: 'Bearer sk-agent', 'x-weavekit-on-behalf-of': 'alice' }
    const reply = await engine.app.inject({
      method: 'POST',
      url: `/api/tools/${tool}`,
      payload,
      headers: { ...identity, ...headers },
    })
    return { callId: reply.headers['x-call-id'], ok: reply.statusCode === 200, ...reply.json().error }
  }

  async function addShipments(order_id, count) {
    for (let made = 0; made < count; made++)
      await engine.dataAccess.create('shipment', { order_id, carrier: 'Northwind Freight' }, asMaria)
  }

  async function newOrder() {
    const id = `O-${++lastOrder}`
    await engine.dataAccess.create(
      'order',
      { id, customer: 'Ada Okafor', item: 'Standing desk', total: '640.00' },
      asMaria,
    )
    await addShipments(id, 1)
    return id
  }

  return {
    engine,
    url,
    close,
    ask,
    newOrder,
    addShipments,
    order: (id) => engine.dataAccess.findOne('order', id, asMaria),
    edit: (id, changes) => engine.dataAccess.update('order', id, changes, asMaria),
    approve: (key) => engine.tools.executor.approvals.approve(key, maria),
    async heldRefund(extra = {}) {
      const args = { order_id: await newOrder(), amount: 250, reason: 'The top arrived cracked.', ...extra }
      return {
        id: args.order_id,
        retry: () => ask('refund_order', args),
        ...(await ask('refund_order', args)),
      }
    },
    /** An Agent run with a read, a small refund, and a large one that is approved on the way. */
    async agentRun() {
      const [small, large] = [await newOrder(), await newOrder()]
      const model = scriptedModel([
        call('search_records', { object: 'order', limit: 5 }),
        [
          call('refund_order', { order_id: small, amount: 20 }),
          call('refund_order', { order_id: large, amount: 640 }),
        ],
        'Both orders are refunded.',
      ])
      const agent = new Agent({ model, tools: engine.tools.forAgent({ subject: alice }) })
      const { runId } = await agent.run('Refund the two desks that arrived damaged')
      const [entry] = (await engine.tools.executor.approvals.query({ runId })).rows
      await engine.tools.executor.approvals.approve(entry.approvalKey, maria)
      await agent.run()
      return { runId, small, large }
    },
  }
}
