import { randomUUID } from 'node:crypto'
import { beforeEach, describe, expect, test } from 'vitest'
import { admin, rep, tool } from '../support/shop.ts'
import {
  ARGS,
  HOLD,
  app,
  approved,
  asApprover,
  call,
  callOn,
  entryOf,
  held,
  other,
  queue,
  refunds,
  useShop,
} from './support.ts'

let verdict
let second
const warnings = []
const stamp = tool('stamp', (ctx) => ctx.dataAccess.update('invoice', 1, { note: randomUUID() }), {
  pure: true,
})
const explode = tool('explode', () => Promise.reject(new Error('after sending money')))

useShop({
  policies: [
    { name: 'large', decide: (ctx) => verdict(ctx) },
    { name: 'second', decide: () => second },
  ],
  tools: [explode, stamp, tool('run', () => 1, { pure: true })],
  config: { log: { debug() {}, info() {}, error() {}, warn: (fields) => warnings.push(fields) } },
})
beforeEach(() => {
  verdict = () => HOLD
  second = { allow: true }
  warnings.length = 0
})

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

test('a request takes any text as arguments and as a reason', async () => {
  const { approvalKey } = (await app.call(rep, 'run', { text: 'a\0b' })).error
  await asApprover(admin).reject(approvalKey, { reason: 'no\0\ud83d' })
  expect((await app.call(rep, 'run', { text: 'a\0b' })).error.code).toBe('mcp.policy.denied')
  expect((await app.engine.audit.query({ action: 'approval.reject' })).rows).toHaveLength(1)
})

test('an approval that goes stale logs the field that did it, and the setting that would let it pass', async () => {
  await queue().approve((await app.call(rep, 'stamp')).error.approvalKey, 'manager')
  expect((await app.call(rep, 'stamp')).error.code).toBe('mcp.approval.pending')
  expect(warnings.filter(({ difference }) => difference)).toMatchObject([
    { tool: 'stamp', difference: expect.stringMatching(/invoice\.note.*ignoreFields/) },
  ])
})
