import { afterAll, beforeAll, beforeEach, expect } from 'vitest'
import { bodyOf, startEngine } from '../support/engine.ts'
import { objects, refund, refundNow, rep, rows, sql } from '../support/shop.ts'

export const HOLD = { allow: false, requireApproval: true, reason: 'Large refund' }
export const ARGS = { invoice_id: 1, amount: 50 }

export let app
/** A second engine on the same data. Decisions go through it, so they must reach `app` by way of the database. */
export let other

/** Gives the test file the shop on two engines. Each test starts with fresh rows, no requests and no events. */
export function useShop(more: Parameters<typeof startEngine>[0] = {}) {
  beforeAll(async () => {
    app = await startEngine({
      ...more,
      sql: `${sql}; ${more.sql ?? ''}`,
      objects: [...objects, ...(more.objects ?? [])],
      tools: [refund, refundNow, ...(more.tools ?? [])],
    })
    other = await app.another()
  })
  afterAll(() => app.close())
  beforeEach(() => app.db.script(`${rows}; TRUNCATE weavekit_approvals, weavekit_audit`))
}

export const callOn = async (engine, name, args: object = ARGS) =>
  bodyOf(await engine.tools.executor.execute(name, args, { subject: rep, actor: { key: 'bot' } }))
export const call = (name = 'refund', args: object = ARGS) => callOn(app.engine, name, args)
export const queue = () => other.tools.executor.approvals
export const entryOf = async (approvalKey) => (await queue().query({ approvalKey })).rows[0]
export const refunds = async () => (await app.sql('SELECT id FROM refund')).length
export const caller = (subject, more = {}) => ({
  subject,
  actor: { id: subject.id, key: subject.id, type: 'key', ...more },
  scopes: ['approvals:decide', 'records:read'],
})
export const asApprover = (subject) => queue().as({ ...caller(subject), scopes: ['approvals:decide'] })

export async function held(name = 'refund', args: object = ARGS) {
  const { error } = await call(name, args)
  expect(error.code).toBe('mcp.approval.pending')
  return error.approvalKey
}

export async function approved(name = 'refund', args: object = ARGS) {
  const key = await held(name, args)
  await queue().approve(key, 'manager')
  return key
}
