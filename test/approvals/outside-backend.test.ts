import { ToolError } from 'toolweave'
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { memoryBackend } from '../support/approvals-backend.ts'
import { bodyOf } from '../support/engine.ts'
import { rep, tool } from '../support/shop.ts'
import { ARGS, HOLD, app, callOn, refunds, useShop } from './support.ts'

const RENAME = { object: 'customer', id: 1, changes: { name: 'Eve' } }

let verdict
let script

useShop({
  policies: [{ name: 'large', decide: (ctx) => verdict(ctx) }],
  tools: [tool('run', (ctx) => script(ctx), { pure: true })],
})
beforeEach(() => {
  verdict = () => HOLD
})

/** Makes each insert into the audit that meets `condition` fail, until the test ends. */
async function breakAudit(condition) {
  await app.sql(`ALTER TABLE weavekit_audit ADD CONSTRAINT broken CHECK (NOT (${condition})) NOT VALID`)
  onTestFinished(() => app.sql('ALTER TABLE weavekit_audit DROP CONSTRAINT broken'))
}

describe('with an outside backend', () => {
  const entries = new Map()
  let executor
  let afterSwap
  beforeAll(async () => {
    const backend = memoryBackend(entries, (next) => afterSwap?.(next))
    executor = (await app.another({ tools: { approvals: { backend } } })).tools.executor
  })
  beforeEach(() => {
    entries.clear()
    afterSwap = undefined
    verdict = () => ({ ...HOLD, runOnApproval: true })
  })
  const call = async (name = 'refund', args: object = ARGS) =>
    bodyOf(await executor.execute(name, args, { subject: rep }))

  test('a retry spends its approval before the handler, and a failure leaves it spent', async () => {
    verdict = () => HOLD
    script = () => 1
    const { approvalKey } = (await call('run')).error
    await executor.approvals.approve(approvalKey, 'manager')
    script = () => Promise.reject(new ToolError(entries.get(approvalKey).status))
    expect([(await call('run')).error.message, entries.get(approvalKey).status]).toEqual([
      'executed',
      'failed',
    ])
  })

  test('a stale retry asks again, and does not count as a run', async () => {
    verdict = () => HOLD
    const { approvalKey } = (await call()).error
    await executor.approvals.approve(approvalKey, 'manager')
    await app.sql('UPDATE invoice SET total = 1 WHERE id = 1')
    expect((await call()).error.code).toBe('mcp.approval.pending')
    expect(entries.get(approvalKey)).toMatchObject({ status: 'pending', stale: true, revision: 2 })
    expect(entries.get(approvalKey).alreadyRan).toBeUndefined()
  })

  test('a run whose commit fails is not reported as done', async () => {
    const { approvalKey } = (await call()).error
    await breakAudit("action = 'create'")
    expect((await executor.approvals.approve(approvalKey, 'manager')).status).toBe('failed')
    expect((await call('check_approval', { approval_key: approvalKey })).result).toHaveProperty('error')
    expect(await call()).toHaveProperty('error')
    expect(await app.sql('SELECT 1 FROM refund')).toEqual([])
  })

  test('a check that comes between the spending and the commit waits for the result', async () => {
    const { approvalKey } = (await call()).error
    let checking: Promise<any> | undefined
    afterSwap = ({ status }) => {
      if (status === 'executed')
        checking ??= call('check_approval', { approval_key: approvalKey, wait_ms: 60_000 })
    }
    await executor.approvals.approve(approvalKey, 'manager')
    const [{ id }] = await app.sql('SELECT id FROM refund')
    expect([(await checking).result, await call()]).toEqual([{ refund: Number(id) }, { refund: Number(id) }])
  })

  test('a decision that cannot be audited is not made', async () => {
    const { approvalKey } = (await call()).error
    await breakAudit("action = 'approval.approve'")
    await expect(executor.approvals.approve(approvalKey, 'manager')).rejects.toThrow()
    expect(entries.get(approvalKey).status).toBe('pending')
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

test.each([
  ['a retry that collects the result', (engine) => callOn(engine, 'update_record', RENAME), true],
  [
    'a decision',
    (engine, key) => engine.tools.executor.approvals.approve(key, 'manager').catch(() => {}),
    false,
  ],
])('%s cannot put back what a redaction has just erased', async (_, act, ranBefore) => {
  verdict = () => ({ ...HOLD, runOnApproval: true })
  const entries = new Map()
  const stored = memoryBackend(entries)
  let afterRead
  async function get(key) {
    const [entry, interruption] = [await stored.get(key), afterRead]
    afterRead = undefined
    await interruption?.()
    return entry
  }
  const engine = await app.another({ tools: { approvals: { backend: { ...stored, get } } } })
  const { approvalKey } = (await callOn(engine, 'update_record', RENAME)).error
  if (ranBefore) await engine.tools.executor.approvals.approve(approvalKey, 'manager')
  expect(JSON.stringify(entries.get(approvalKey))).toContain('ada@example.com')

  afterRead = () => engine.audit.redact('customer', 1)
  await act(engine, approvalKey)
  expect(afterRead).toBeUndefined()
  expect(JSON.stringify(entries.get(approvalKey))).not.toContain('ada@example.com')
})
