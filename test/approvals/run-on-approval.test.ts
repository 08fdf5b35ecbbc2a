import { beforeEach, describe, expect, test } from 'vitest'
import { admin, rep } from '../support/shop.ts'
import { ARGS, HOLD, app, call, held, queue, refunds, useShop } from './support.ts'

let verdict

useShop({
  policies: [{ name: 'large', decide: (ctx) => verdict(ctx) }],
})
beforeEach(() => {
  verdict = async ({ dataAccess }) =>
    (await dataAccess.find('refund')).rows.length > 0 ? { allow: true } : { ...HOLD, runOnApproval: true }
})

describe('runOnApproval', () => {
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

  test('a decision that commits is run, even if its own engine does not get to it', async () => {
    const key = await held()
    await app.sql('ALTER TABLE weavekit_outbox ADD CONSTRAINT unclaimable CHECK (attempts = 0)')
    expect([(await queue().approve(key, 'manager')).status, await refunds()]).toEqual(['approved', 0])
    await app.sql('ALTER TABLE weavekit_outbox DROP CONSTRAINT unclaimable')
    const { status } = await call('check_approval', { approval_key: key, wait_ms: 60_000 })
    expect([status, await refunds()]).toEqual(['executed', 1])
  })

  test('a stale run commits nothing, and asks again', async () => {
    const key = await held()
    await app.sql('UPDATE invoice SET total = 1 WHERE id = 1')
    expect(await queue().approve(key, 'manager')).toMatchObject({
      status: 'pending',
      revision: 2,
      staleFields: ['invoice.total'],
    })
    expect(await refunds()).toBe(0)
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

  test('says that it runs the call only where it can', async () => {
    verdict = () => ({ ...HOLD, runOnApproval: true })
    for (const name of ['refund', 'refund_now']) await app.call(rep, name, ARGS)
    const { rows: entries } = await queue().query()
    expect(entries.filter((entry) => entry.runsOnApproval).map((entry) => entry.tool)).toEqual(['refund'])
  })

  test('runs the call under the scopes that its key has by then', async () => {
    verdict = () => ({ ...HOLD, runOnApproval: true })
    const withScopes = (scopes) => app.another({ auth: { source: { 'sk-rep': { ...rep, scopes } } } })
    const before = await withScopes(['records:read', 'records:write'])
    const reply = await before.app.inject({
      method: 'POST',
      url: '/api/tools/refund',
      headers: { authorization: 'Bearer sk-rep' },
      payload: ARGS,
    })
    const after = await withScopes(['records:read'])
    const { status } = await after.tools.executor.approvals.approve(reply.json().error.approvalKey, 'manager')
    expect([status, await app.sql('SELECT 1 FROM refund')]).toEqual(['failed', []])
  })
})
