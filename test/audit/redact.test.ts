import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest'
import { admin, alice, dump, openShop } from './shop.ts'

let shop

const policies = [
  {
    name: 'names',
    decide: ({ args }) =>
      args.changes?.name?.startsWith('Held') || args.total === '777'
        ? { allow: false, requireApproval: true, reason: `Check ${args.changes?.name ?? args.total}` }
        : { allow: true },
  },
]

beforeAll(async () => {
  shop = await openShop({ policies })
})
afterAll(() => shop.close())
beforeEach(() => shop.reset())

const stored = async () =>
  (await dump(shop, ['weavekit_audit', 'weavekit_approvals', 'weavekit_idempotency'])).join('\n')
const rename = (id, name, more = {}) =>
  shop.call(admin, 'update_record', { object: 'customer', id, changes: { name }, ...more })

test("erases one record's values everywhere, and the chain and earlier checkpoints verify", async () => {
  const { approvals } = shop.engine.tools.executor
  await rename(1, 'Lovelace', { idempotency_key: 'k' })
  await rename(1, 'Lovelace', { idempotency_key: 'k' })
  await rename(2, 'Babbage')
  await rename(1, 'Lovelace II', { dry_run: true })
  await approvals.reject((await rename(1, 'Held Lovelace')).error.approvalKey, 'root', 'Not Lovelace')
  const earlier = await shop.audit.checkpoint()
  const { approvalKey } = (await rename(1, 'Held Lovelace III')).error
  const callId = await shop.run(admin, 'delete_record', { object: 'customer', id: 1 })

  const erased = await shop.audit.redact('customer', 1, { actor: { key: 'dpo' }, reason: 'Request 7' })
  expect(erased).toMatchObject({ events: 9, approvals: 2, storedResults: 1 })
  expect(await stored()).not.toMatch(/Lovelace|ada@|91001\./)
  expect(await stored()).toContain('Babbage')
  expect(await shop.audit.verify({ checkpoint: earlier })).toMatchObject({
    ok: true,
    redactedEvents: 9,
    unsealedEvents: 0,
  })
  expect((await shop.audit.query({ action: 'audit.redact' })).rows).toMatchObject([
    { actorId: 'dpo', object: 'customer', objectId: '1', meta: { reason: 'Request 7', events: 9 } },
  ])

  const history = (await shop.audit.history('customer', 1)).rows
  expect(history).toMatchObject([
    { action: 'delete', before: null, meta: { redacted: true } },
    { action: 'update' },
  ])
  await expect(shop.audit.asOf('customer', 1, history[1].ts)).rejects.toThrow('redacted')
  await expect(shop.audit.undo({ callId }, { subject: admin })).rejects.toThrow('redacted')
  await expect(approvals.approve(approvalKey, 'root')).rejects.toMatchObject({ code: 'approval.notPending' })
  expect(await shop.audit.redact('customer', 1)).toMatchObject({ events: 0, approvals: 0, storedResults: 0 })
  expect(await rename(1, 'Lovelace', { idempotency_key: 'k' })).toEqual({ redacted: true })
})

test('reaches a held call of a custom tool through its preview', async () => {
  await shop.call(admin, 'discount', { invoice: 10, total: '777' })
  expect(await shop.audit.redact('invoice', 10)).toMatchObject({ events: 1, approvals: 1 })
  expect(await stored()).not.toMatch(/total|Check 777/)
})

test('erases the words of the runs that touched the record, and deletes their abandoned jobs', async () => {
  const caller = { subject: alice, actor: { id: 'alice' }, scopes: ['records:read'] }
  for (const [runId, invoice] of [
    ['hers', 10],
    ['his', 20],
  ]) {
    const callId = await shop.run(admin, 'discount', { invoice, total: '5' }, { runId })
    const nodes = [
      { kind: 'goal', text: `Words of ${runId}`, parents: [] },
      { kind: 'answer', text: `Words of ${runId} \0`, parents: [[0, 0]] },
    ]
    await shop.engine.runs.save(caller, {
      runId,
      status: 'completed',
      summary: {},
      goalPosition: 0,
      from: 0,
      nodes,
    })
    await shop.sql(
      `INSERT INTO weavekit_outbox (job, payload, origin, run_at)
       VALUES ('mail', $1, $2, NULL), ('mail', '"due"', $2, now() + '1 day')`,
      [JSON.stringify(`Words of ${runId}`), JSON.stringify({ callId })],
    )
  }
  expect(await shop.audit.redact('invoice', 10)).toMatchObject({
    agentRuns: 1,
    abandonedJobs: 1,
    jobsStillDue: 1,
  })
  const left = (await dump(shop, ['weavekit_agent_runs', 'weavekit_agent_nodes', 'weavekit_outbox'])).join()
  expect(left.match(/Words of \w+/g)).toEqual(Array(3).fill('Words of his'))
  expect((await shop.engine.runs.get(caller, 'hers')).nodes).toMatchObject([
    { withheld: true },
    { withheld: true },
  ])
  expect(await shop.audit.redact('invoice', 10)).toMatchObject({ agentRuns: 0, abandonedJobs: 0 })
})

test('a call that touched two records can be redacted for both, and pruned', async () => {
  const operations = [1, 2].map((id) => ({ op: 'update', object: 'customer', id, changes: { name: 'X' } }))
  await shop.run(admin, 'batch_records', { operations })
  const earlier = await shop.audit.checkpoint()
  for (const id of [1, 2]) await shop.audit.redact('customer', id)
  for (const { ts } of (await shop.audit.query()).rows.reverse()) {
    await shop.audit.prune({ before: ts })
    expect((await shop.audit.verify({ checkpoint: earlier })).ok).toBe(true)
  }
})

test.each([
  `UPDATE weavekit_audit SET after = '{"name":"Forged"}' WHERE action = 'update' AND object_id = '1'`,
  `UPDATE weavekit_audit SET actor_id = 'forged' WHERE action = 'update' AND object_id = '1'`,
  `UPDATE weavekit_audit SET meta = '{"redacted":true,"approvedBy":"forged"}' WHERE object_id = '1' AND action LIKE 'host.%'`,
  `UPDATE weavekit_audit SET changes = NULL, before = NULL, after = NULL, meta = '{"redacted":true}' WHERE object_id = '2'`,
  `INSERT INTO weavekit_redactions SELECT id, redacted_by, sha256(record_send(ROW(changes, before, after, meta))), remainder
   FROM weavekit_audit, (SELECT * FROM weavekit_redactions JOIN (SELECT id AS event_id FROM weavekit_audit WHERE action = 'update') e USING (event_id)) real
   WHERE action = 'update' AND object_id = '2';
   UPDATE weavekit_audit SET changes = NULL, before = NULL, after = NULL, meta = '{"redacted":true}' WHERE action = 'update'`,
  'DELETE FROM weavekit_redactions',
])('a real redaction does not cover for: %s', async (sql) => {
  for (const id of [1, 2]) await rename(id, 'X')
  await shop.audit.redact('customer', 1)
  await shop.db.script(sql)
  expect((await shop.audit.verify()).ok).toBe(false)
})
