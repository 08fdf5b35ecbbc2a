import { randomUUID } from 'node:crypto'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { memoryBackend } from '../support/approvals-backend.ts'
import { bodyOf, startEngine } from '../support/engine.ts'
import { admin, objects, refund, refundNow, rep, rows, sql, tool } from './shop.ts'

const HOLD = { allow: false, requireApproval: true, reason: 'Large refund' }
let verdict
let second
const policies = [
  {
    name: 'large',
    match: { tools: ['refund', 'refund_now', 'update_record', 'explode', 'award', 'batch_records'] },
    decide: (ctx) => verdict(ctx),
  },
  { name: 'second', decide: () => second },
]
const explode = tool('explode', () => Promise.reject(new Error('after sending money')))
let nameBadge
let moreOfBadge
const award = tool(
  'award',
  async ({ dataAccess }) => {
    const {
      rows: [best],
    } = await dataAccess.find('customer', { limit: 1 })
    return dataAccess.create('badge', { name: nameBadge(best), ...moreOfBadge() })
  },
  { pure: true },
)
const badge = {
  name: 'badge',
  fields: [
    { name: 'name', type: 'string', primary: true },
    { name: 'code', type: 'string', unique: true },
    { name: 'note', type: 'string' },
  ],
  permissions: { support: { read: 'all', create: true }, admin: { read: 'all' } },
}
const HOOK =
  'export function beforeUpdate({ data }) { if (data.total) data.total = String(Number(data.total) * 2) }'
const config = {
  tools: { approvals: { ignoreFields: ['invoice.note'] } },
  subsystems: { script: { enabled: true, timeoutMs: 60_000 } },
}

let app
let other
beforeAll(async () => {
  app = await startEngine({
    sql,
    objects: [...objects, badge],
    policies,
    config,
    tools: [refund, refundNow, explode, award],
    files: { 'objects/invoice/server.js': HOOK },
  })
  other = await app.another()
})
afterAll(() => app.close())
beforeEach(async () => {
  verdict = () => HOLD
  second = { allow: true }
  moreOfBadge = () => ({})
  await app.db.script(`${rows}; DELETE FROM weavekit_approvals`)
})

const ARGS = { invoice_id: 1, amount: 50 }
const callOn = async (engine, name, args: object = ARGS) =>
  bodyOf(await engine.tools.executor.execute(name, args, { subject: rep, actor: { key: 'bot' } }))
const call = (name = 'refund', args: object = ARGS) => callOn(app.engine, name, args)
const queue = () => other.tools.executor.approvals
const entryOf = async (approvalKey) => (await queue().query({ approvalKey })).rows[0]
const refunds = async () => (await app.sql('SELECT id FROM refund')).length
const caller = (subject, more = {}) => ({
  subject,
  actor: { id: subject.id, key: subject.id, type: 'key', ...more },
  scopes: ['approvals:decide', 'records:read'],
})

async function held(name = 'refund', args: object = ARGS) {
  const { error } = await call(name, args)
  expect(error.code).toBe('mcp.approval.pending')
  return error.approvalKey
}

async function approved(name = 'refund', args: object = ARGS) {
  const key = await held(name, args)
  await queue().approve(key, 'manager')
  return key
}

describe.each(['refund', 'refund_now'])('%s, on two engines', (name) => {
  test('a repeat joins the entry; approval runs it once; one more call asks again', async () => {
    const key = await held(name)
    expect(await held(name, { amount: '50', invoice_id: 1 })).toBe(key)
    expect((await queue().query({ status: 'pending' })).rows).toMatchObject([
      { approvalKey: key, revision: 1, args: ARGS },
    ])
    expect(await refunds()).toBe(0)
    await queue().approve(key, 'manager')
    expect(await call(name)).toHaveProperty('refund')
    expect(await held(name)).toBe(key)
    expect(await entryOf(key)).toMatchObject({ status: 'pending', revision: 2, alreadyRan: { count: 1 } })
    const {
      rows: [event],
    } = await app.engine.audit.query({ tool: name, outcome: 'allowed', kind: 'call' })
    expect(event.meta).toMatchObject({ approvalKey: key, approvedBy: 'manager' })
    expect(await refunds()).toBe(1)
  })

  test.each([false, true])(
    'fifty retries at once give one execution (the policy reads: %s)',
    async (reads) => {
      verdict = async ({ dataAccess }) => (!reads || (await dataAccess.findOne('invoice', 1))) && HOLD
      await approved(name)
      const results = await Promise.all(
        Array.from({ length: 50 }, (_, n) => callOn(n % 2 ? app.engine : other, name)),
      )
      expect(results.filter(({ error }) => !error)).toHaveLength(1)
      expect(await refunds()).toBe(1)
    },
  )

  test('a retry with another argument is a new request, and spends nothing', async () => {
    const key = await approved(name)
    expect(await held(name, { ...ARGS, amount: 51 })).not.toBe(key)
    expect(await call(name)).toHaveProperty('refund')
  })

  test('rejection turns retries into denials', async () => {
    await queue().reject(await held(name), 'manager', 'Too much')
    expect((await call(name)).error).toMatchObject({
      code: 'mcp.policy.denied',
      message: expect.stringContaining('Too much'),
    })
    expect(await refunds()).toBe(0)
  })

  test('a rejection holds even when no policy would ask any more', async () => {
    await queue().reject(await held(name), 'manager')
    verdict = () => ({ allow: true })
    expect((await call(name)).error.code).toBe('mcp.policy.denied')
    expect(await refunds()).toBe(0)
  })

  test('a call that comes to be allowed closes its request, which could otherwise run it again', async () => {
    const key = await held(name)
    verdict = () => ({ allow: true })
    expect(await call(name)).toHaveProperty('refund')
    await expect(queue().approve(key, 'manager')).rejects.toMatchObject({ code: 'approval.notPending' })
  })

  test('an approval excuses only the rules that it was asked for', async () => {
    const key = await approved(name)
    second = { ...HOLD, approverRoles: ['finance'] }
    await held(name)
    expect((await entryOf(key)).rules.map(({ policy }) => policy)).toEqual(['large', 'second'])
    expect(await refunds()).toBe(0)
  })
})

test('two decisions at once give one', async () => {
  const key = await held()
  const outcomes = await Promise.allSettled([
    queue().approve(key, 'a'),
    app.engine.tools.executor.approvals.reject(key, 'b'),
  ])
  expect(outcomes.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected'])
  expect(await app.sql("SELECT count(*) FROM weavekit_audit WHERE actor_id IN ('a', 'b')")).toEqual([
    { count: '1' },
  ])
})

test('a request outlives the engine that took it', async () => {
  const brief = await app.another()
  const { error } = await callOn(brief, 'refund')
  await brief.close()
  await queue().approve(error.approvalKey, 'manager')
  expect(await call()).toHaveProperty('refund')
})

describe('a plain update, which concurrent calls share a statement for', () => {
  const update = (name) => ({ object: 'customer', id: 1, changes: { name } })
  const stored = async () => (await app.sql('SELECT name FROM customer WHERE id = 1'))[0].name

  test('stays denied after a rejection, alone or in company, when no policy would ask any more', async () => {
    await queue().reject(await held('update_record', update('Eve')), 'manager')
    verdict = () => ({ allow: true })
    expect((await call('update_record', update('Eve'))).error.code).toBe('mcp.policy.denied')
    const [rejected, other] = await Promise.all(
      ['Eve', 'Di'].map((name) => call('update_record', update(name))),
    )
    expect([rejected.error.code, other.name, await stored()]).toEqual(['mcp.policy.denied', 'Di', 'Di'])
  })

  test('closes its request once it is allowed', async () => {
    const key = await held('update_record', update('Eve'))
    verdict = () => ({ allow: true })
    expect(await call('update_record', update('Eve'))).toMatchObject({ name: 'Eve' })
    await expect(queue().approve(key, 'manager')).rejects.toMatchObject({ code: 'approval.notPending' })
  })
})

test('an entry expires, rejected or not', async () => {
  const brief = await app.another({ tools: { approvals: { ttlMs: 1 } } })
  const { error } = await callOn(brief, 'refund')
  await expect
    .poll(async () => (await queue().query({ status: 'expired' })).rows.length, { timeout: 60_000 })
    .toBe(1)
  await expect(queue().approve(error.approvalKey, 'manager')).rejects.toMatchObject({
    code: 'approval.notPending',
  })
  expect((await call()).error.revision).toBe(2)
})

test('the approval of a tool that is not pure stays spent when it fails', async () => {
  const key = await approved('explode', {})
  expect((await call('explode', {})).error.code).toBe('tool.failed')
  expect((await entryOf(key)).status).toBe('failed')
  await held('explode', {})
})

describe('the preview', () => {
  test('shows what a hook will store', async () => {
    const args = { object: 'invoice', id: 1, changes: { total: '30' } }
    const key = await approved('update_record', args)
    expect((await entryOf(key)).preview).toMatchObject([
      { before: { total: '100.00' }, after: { total: '60.00' } },
    ])
    expect((await call('update_record', args)).total).toBe('60.00')
  })

  test('says when it cannot show a value', async () => {
    const entry = await entryOf(
      await held('update_record', { object: 'customer', id: 1, changes: { password_hash: 'hunter2' } }),
    )
    expect(entry.warnings).toEqual([expect.stringContaining('never stored')])
    expect(JSON.stringify(await app.sql('SELECT entry FROM weavekit_approvals'))).not.toContain('hunter2')
  })

  test('goes stale when the row changes, and the old revision cannot be approved', async () => {
    const key = await approved()
    await app.sql('UPDATE invoice SET total = 1 WHERE id = 1')
    expect((await call()).error).toMatchObject({ code: 'mcp.approval.pending', revision: 2 })
    expect(await entryOf(key)).toMatchObject({ stale: true, preview: [{}, { before: { total: '1.00' } }] })
    await expect(queue().as(caller(admin)).approve(key)).rejects.toMatchObject({ code: 'approval.stale' })
    expect(await refunds()).toBe(0)
    await queue().as(caller(admin)).approve(key, { revision: 2 })
    expect(await call()).toHaveProperty('refund')
  })

  test('goes stale when a row that was only fetched changes', async () => {
    verdict = async ({ dataAccess }) => (await dataAccess.findOne('customer', 1)) && HOLD
    await approved()
    await app.sql("UPDATE customer SET name = 'Eve' WHERE id = 1")
    await held()
  })

  test('allows for a key that the handler makes up, but not for one that it looks up', async () => {
    nameBadge = ({ region }) => `${region}-${Math.random().toString(36).slice(2)}`
    await approved('award', {})
    expect((await call('award', {})).name).toMatch(/^south-/)
    nameBadge = ({ name }) => `for-${name.toUpperCase()}`
    await approved('award', {})
    await app.sql("UPDATE customer SET name = 'Eve' WHERE id = 1")
    await held('award', {})
  })

  test.each([
    ['a new UUID in a unique field', () => ({ code: `B-${randomUUID()}` }), true],
    ['a new UUID in another field', () => ({ note: randomUUID() }), false],
    ['the time as a number', () => ({ note: String(Date.now()) }), true],
    ['another number', () => ({ note: String(Date.now() * 2) }), false],
  ])('with %s', async (_, more, runs) => {
    nameBadge = () => randomUUID()
    moreOfBadge = more
    await approved('award', {})
    expect((await call('award', {})).error?.code).toBe(runs ? undefined : 'mcp.approval.pending')
  })

  test('does not go stale over an ignored field', async () => {
    await approved()
    await app.sql("UPDATE invoice SET note = 'seen' WHERE id = 1")
    expect(await call()).toHaveProperty('refund')
  })
})

describe('over the network', () => {
  test.each([
    ['the subject', caller({ ...rep, roles: ['admin'] }), 'auth.forbidden'],
    ['the actor', caller({ id: 'bot', roles: ['admin'] }), 'auth.forbidden'],
    [
      'a key that acts for an approver',
      caller(admin, { id: 'relay', onBehalfOf: 'root' }),
      'approval.notFound',
    ],
    ['another tenant', caller({ ...admin, tenantId: 't' }), 'approval.notFound'],
    ['another role', caller({ id: 'x', roles: ['support'] }), 'approval.notFound'],
    ['a key without the scope', { ...caller(admin), scopes: ['records:read'] }, 'approval.notFound'],
  ])('%s cannot decide', async (_, who, code) => {
    const key = await held()
    await expect(queue().as(who).approve(key)).rejects.toMatchObject({ code })
    expect((await entryOf(key)).status).toBe('pending')
  })

  test('an approver who cannot read the whole preview neither sees nor decides it', async () => {
    verdict = () => ({ ...HOLD, approverRoles: ['auditor'] })
    const key = await held('update_record', { object: 'invoice', id: 1, changes: { total: '4321' } })
    const auditor = queue().as(caller({ id: 'aud', roles: ['auditor'] }))
    const { rows } = await auditor.query()
    expect(rows[0].cannotDecide).toContain('may not read')
    expect(JSON.stringify([rows[0].args, rows[0].preview])).not.toMatch(/4321|8642|total/)
    await expect(auditor.approve(key)).rejects.toMatchObject({ code: 'auth.forbidden' })
  })
})

describe('a long queue', () => {
  const holdBadges = (count, note) =>
    held('batch_records', {
      operations: Array.from({ length: count }, (_, n) => ({
        op: 'create',
        object: 'badge',
        data: { name: `${n}`, note },
      })),
    })

  test("a caller's first page has their entries, however many newer ones are other people's", async () => {
    verdict = () => ({ ...HOLD, approverRoles: ['auditor'], approverIds: ['named'] })
    const key = await held()
    verdict = () => HOLD
    for (let n = 0; n < 25; n++) await app.call({ ...rep, id: `other ${n}` }, 'refund_now', ARGS)
    for (const who of [
      rep,
      { id: 'bot', roles: [] },
      { id: 'x', roles: ['auditor'] },
      { id: 'named', roles: [] },
    ]) {
      expect((await queue().as(caller(who)).query({ limit: 1 })).rows).toMatchObject([{ approvalKey: key }])
    }
    expect((await queue().as(caller(admin)).query()).rows).toHaveLength(26)
  })

  test('a brief listing leaves out a long preview, and the arguments that only it could vouch for', async () => {
    await holdBadges(100, 'short')
    const approvalKey = await holdBadges(101, 'long')
    const approver = queue().as(caller(admin))
    const [long, short] = (await approver.query({ brief: true })).rows
    expect([long.abridged, long.preview, long.args]).toEqual([true, null, {}])
    expect(short.preview).toHaveLength(100)
    expect((await approver.query({ approvalKey, brief: true })).rows[0].preview).toHaveLength(101)
    expect((await approver.query()).rows[0].preview).toHaveLength(101)
  })

  test('a page of huge entries ends early, and its cursor gives the rest', async () => {
    for (const letter of 'abc') await holdBadges(1, letter.repeat(2_200_000))
    const { rows, nextCursor: cursor } = await queue().query()
    expect(rows).toHaveLength(2)
    expect((await queue().query({ cursor })).rows).toHaveLength(1)
  })
})

describe('runOnApproval', () => {
  beforeEach(() => {
    verdict = async ({ dataAccess }) =>
      (await dataAccess.find('refund')).rows.length > 0 ? { allow: true } : { ...HOLD, runOnApproval: true }
  })

  test('the decision runs the call; a waiting check and the retry give its result', async () => {
    const key = await held()
    const waiting = call('check_approval', { approval_key: key, wait_ms: 20_000 })
    expect((await queue().approve(key, 'manager')).status).toBe('executed')
    const { status, result } = await waiting
    expect([status, await call()]).toEqual(['executed', result])
    expect(await refunds()).toBe(1)
    expect((await app.call(admin, 'check_approval', { approval_key: key })).error.code).toBe(
      'approval.notFound',
    )
  })

  test("the retry's id undoes what the decision ran, once", async () => {
    await queue().approve(await held(), 'manager')
    const { callId } = await app.engine.tools.executor.execute('refund', ARGS, {
      subject: rep,
      actor: { key: 'bot' },
    })
    const undo = () => app.call(admin, 'undo_changes', { call_id: callId })
    expect([await refunds(), (await undo()).error, await refunds()]).toEqual([1, undefined, 0])
    expect((await undo()).error.code).toBe('replay.alreadyUndone')
  })

  test('it runs under the grants as they are then', async () => {
    const key = await held()
    await app.sql("UPDATE customer SET rep_id = 'rep-2' WHERE id = 1")
    expect((await queue().approve(key, 'manager')).status).toBe('failed')
    expect((await call()).error.message).toBe('No such invoice.')
    expect(await refunds()).toBe(0)
  })
})

test('an outside backend gives one execution too', async () => {
  const backend = memoryBackend()
  const engine = await app.another({ tools: { approvals: { backend } } })
  await engine.tools.executor.approvals.approve((await callOn(engine, 'refund')).error.approvalKey, 'manager')
  await Promise.all(Array.from({ length: 10 }, () => callOn(engine, 'refund')))
  expect(await refunds()).toBe(1)
  expect(await app.sql('SELECT 1 FROM weavekit_approvals')).toEqual([])
})
