import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { z } from 'zod'
import { bodyOf } from '../support/engine.ts'
import { admin, openShop } from './shop.ts'

let shop

const policies = [
  {
    name: 'names',
    match: { tools: ['update_record'] },
    decide({ args }) {
      if (args.changes.name === 'Held') return { allow: false, requireApproval: true }
      return args.changes.name === 'Denied'
        ? { allow: false, code: 'shop.badName', reason: 'No' }
        : { allow: true }
    },
  },
]

/** Puts `facts` in its event twice, as arguments and as notes. With `error`, it refuses. */
const echo = {
  name: 'echo',
  description: 'Notes what it is given',
  inputSchema: z.object({ facts: z.any(), error: z.any().optional() }),
  handler({ facts, error }, ctx) {
    ctx.audit.note(facts)
    return error ? { isError: true, content: [{ type: 'text', text: JSON.stringify({ error }) }] } : {}
  },
}

beforeAll(async () => {
  shop = await openShop({ policies })
  shop.engine.tools.registerAdditionalTools([echo])
})
afterAll(() => shop.close())
beforeEach(() => shop.reset())

const rename = (id, name, more = {}) =>
  shop.execute(admin, 'update_record', { object: 'customer', id, changes: { name }, ...more })

/** The typed columns of a call's events, without those that are null. */
async function columnsOf(callId) {
  const rows = await shop.sql(
    `SELECT json_strip_nulls(to_json(typed)) AS columns FROM weavekit_audit,
       LATERAL (SELECT kind, tool, outcome, approval_key, repeat_of, undoable) typed
     WHERE call_id = $1 ORDER BY id`,
    [callId],
  )
  return rows.map(({ columns }) => JSON.parse(columns))
}

const call = (tool, outcome, more = {}) => ({ kind: 'call', tool, outcome, undoable: true, ...more })
const ROW = { kind: 'row' }

async function expectVerified() {
  expect(await shop.audit.verify({ checkpoint: await shop.audit.checkpoint() })).toMatchObject({ ok: true })
}

describe('the typed columns', () => {
  test('of plain reads and updates, alone and concurrent', async () => {
    const get = (id) => shop.execute(admin, 'get_record', { object: 'customer', id })
    const gets = [await get(1), ...(await Promise.all([1, 2, 1].map(get)))]
    const updates = [await rename(1, 'A'), ...(await Promise.all([rename(1, 'B'), rename(2, 'C')]))]
    for (const { callId } of gets) expect(await columnsOf(callId)).toEqual([call('get_record', 'allowed')])
    for (const { callId } of updates) {
      expect(await columnsOf(callId)).toEqual([ROW, call('update_record', 'allowed')])
    }
    await expectVerified()
  })

  test('of a held call, its decision and its retry', async () => {
    const held = await rename(1, 'Held')
    const approval = { approval_key: bodyOf(held).error.approvalKey }
    await shop.engine.tools.executor.approvals.approve(approval.approval_key, 'root')
    const retry = await rename(1, 'Held')
    const [decision] = (await shop.audit.query({ action: 'approval.approve' })).rows

    expect(await columnsOf(held.callId)).toEqual([call('update_record', 'held', approval)])
    expect(await columnsOf(decision.callId)).toEqual([{ kind: 'other', ...approval }])
    expect(await columnsOf(retry.callId)).toEqual([ROW, call('update_record', 'allowed', approval)])
    await expectVerified()
  })

  test('of a repeat, a denial with its own code, and calls that cannot be undone', async () => {
    const first = await rename(1, 'Once', { idempotency_key: 'k' })
    const repeat = await rename(1, 'Once', { idempotency_key: 'k' })
    expect(await columnsOf(repeat.callId)).toEqual([
      call('update_record', 'allowed', { repeat_of: first.callId }),
    ])
    expect(await columnsOf((await rename(1, 'Denied')).callId)).toEqual([call('update_record', 'denied')])
    for (const [tool, mail] of [
      ['write_off', false],
      ['discount', true],
    ]) {
      const callId = await shop.run(admin, tool, { invoice: 10, total: '1', mail })
      expect(await columnsOf(callId)).toContainEqual(call(tool, 'allowed', { undoable: false }))
    }
    await expectVerified()
  })

  test.each(['nul \0', 'half \ud800', 7, ['a'.repeat(64)]])(
    "of a handler's error whose approvalKey is %j",
    async (approvalKey) => {
      const { callId } = await shop.execute(admin, 'echo', {
        facts: {},
        error: { code: 'shop.no', approvalKey },
      })
      expect(await columnsOf(callId)).toEqual([call('echo', 'failed')])
      await expectVerified()
    },
  )
})

describe('arguments that imitate the facts of an event', () => {
  const DENIAL = { verdict: 'deny', verdicts: [{ policy: 'names', verdict: 'deny' }], outcome: 'denied' }

  test('a failed update that holds "verdict": "deny" is failed in searches, events and counts', async () => {
    const { callId } = await shop.execute(admin, 'update_record', {
      object: 'customer',
      id: 1,
      changes: DENIAL,
    })
    const denied = await rename(1, 'Denied')
    const issued = await shop.engine.keys.issue({
      name: 'console',
      principal: { ...admin, scopes: ['records:read'] },
    })
    const rest = async (path) =>
      (await shop.engine.app.inject({ url: path, headers: { authorization: `Bearer ${issued.key}` } })).json()

    const readers = [
      shop.audit,
      {
        query: ({ outcome }) => rest(`/api/audit?outcome=${outcome}`),
        stats: () => rest('/api/audit/stats'),
      },
    ]
    for (const reader of readers) {
      expect((await reader.query({ outcome: 'failed' })).rows).toMatchObject([
        { callId, meta: { outcome: 'failed', args: { changes: DENIAL } } },
      ])
      expect((await reader.query({ outcome: 'denied' })).rows).toMatchObject([{ callId: denied.callId }])
      // The first reader counts open events, and the second reads the counts that sealing made.
      expect((await reader.stats()).totals).toEqual({ allowed: 0, held: 0, denied: 1, failed: 1 })
      await shop.audit.checkpoint()
    }
  })

  test('change no typed column', async () => {
    const { callId: other } = await rename(1, 'A')
    const facts = {
      ...DENIAL,
      tool: 'ping',
      approvalKey: 'a'.repeat(64),
      repeatOf: other,
      undoable: false,
      jobs: ['mail'],
    }
    expect(await columnsOf(await shop.run(admin, 'echo', { facts }))).toEqual([call('echo', 'allowed')])
    const failed = await shop.execute(admin, 'echo', { facts, error: { code: 'shop.no' } })
    expect(await columnsOf(failed.callId)).toEqual([call('echo', 'failed')])
    await expectVerified()
  })

  test.each([{ undoable: false }, { jobs: ['mail'] }])(
    '%j does not make a call part of an undo',
    async (facts) => {
      const runId = 'run'
      await shop.run(admin, 'echo', { facts }, { runId })
      await shop.update(admin, 'customer', 1, { name: 'A' }, { runId })
      const undo = await shop.audit.undo({ runId }, { subject: admin })
      const { rows } = await shop.audit.query({ runId, kind: 'call' })
      expect(rows.map((event) => event.meta.undoneBy)).toEqual([undo.callId, undefined])
    },
  )

  test("do not draw another record's approval, or another call, into a redaction", async () => {
    const { approvalKey } = bodyOf(await rename(2, 'Held')).error
    const named = await shop.execute(admin, 'update_record', {
      object: 'customer',
      id: 1,
      changes: { approvalKey },
    })
    const facts = { repeatOf: named.callId }
    const unrelated = await shop.run(admin, 'echo', { facts })

    expect(await shop.audit.redact('customer', 1)).toMatchObject({ events: 1, approvals: 0 })
    expect((await shop.audit.query({ callId: unrelated })).rows).toMatchObject([
      { meta: { args: { facts } } },
    ])
    expect((await shop.engine.tools.executor.approvals.query({ status: 'pending' })).rows).toMatchObject([
      { approvalKey },
    ])
  })
})
