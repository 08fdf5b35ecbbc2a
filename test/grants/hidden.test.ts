import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { auth } from '../support/transports.ts'
import { as, startEngine } from '../support/engine.ts'

const WRITES = { create: true, update: true, delete: true }
const id = { name: 'id', type: 'integer', primary: true }
const owner = { name: 'owner', type: 'string', ownership: true }
const objects = [
  {
    name: 'account',
    fields: [id, owner, { name: 'secret', type: 'string' }],
    permissions: {
      admin: { read: 'all', ...WRITES },
      rep: [{ read: 'own' }, { read: 'all', update: ['owner'], fields: { exclude: ['secret'] } }],
      lead: { read: 'own' },
      keeper: { read: 'own', undo: true },
    },
  },
  {
    name: 'note',
    fields: [id, owner, { name: 'account_id', type: 'relation', target: 'account' }],
    permissions: { admin: { read: 'all', ...WRITES }, lead: { read: 'own', ...WRITES } },
  },
]
const [admin, rep, lead] = [as('root', 'admin'), as('rae', 'rep'), as('lee', 'lead')]
const HOLD = { allow: false, requireApproval: true }
let verdict
let app

beforeAll(async () => {
  app = await startEngine({
    sql: `CREATE TABLE account (id integer PRIMARY KEY, owner text, secret text);
      CREATE TABLE note (id integer PRIMARY KEY, owner text, account_id integer REFERENCES account ON DELETE CASCADE)`,
    objects,
    policies: [{ name: 'judge', review: () => verdict }],
    config: {
      auth,
      tools: { approvals: { approverRoles: ['admin', 'lead'] } },
      subsystems: { audit: { readerRoles: ['lead'] } },
    },
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  verdict = { allow: true }
  await app.db.script(`DELETE FROM note; DELETE FROM account; DELETE FROM weavekit_approvals;
    INSERT INTO account VALUES (1, 'bob', 'HIDDEN'), (2, 'lee', 'mine');
    INSERT INTO note VALUES (1, 'lee', 1), (2, 'lee', 2), (3, 'bob', 2)`)
})

async function approvalsOf(subject) {
  const authorization = `Bearer ${Buffer.from(JSON.stringify(subject)).toString('base64url')}`
  const reply = await app.engine.app.inject({ url: '/api/approvals', headers: { authorization } })
  expect(reply.statusCode).toBe(200)
  return reply.json().rows
}

const handTo = ({ id: to }) => ({ object: 'account', id: 1, changes: { owner: to } })

describe('a write that would bring a row into scope', () => {
  test.each([
    ['allow', { allow: true }, { secret: 'HIDDEN' }],
    ['hold', HOLD, {}],
    ['deny', { allow: false, reason: 'No.' }, {}],
  ])('shows more of it in a dry run only if it is allowed: %s', async (name, given, more) => {
    verdict = given
    const report = await app.call(rep, 'update_record', { ...handTo(rep), dry_run: true })
    expect(report.verdict).toBe(name)
    expect(report.changes[0].after).toEqual({ id: 1, owner: 'rae', ...more })
  })

  test('shows no more of it to the caller while it is held, however often it is written', async () => {
    verdict = HOLD
    const operations = [rep, lead].map((to) => ({ op: 'update', ...handTo(to) }))
    await app.call(rep, 'batch_records', { operations })
    const [{ preview }] = await approvalsOf(rep)
    expect(preview.map(({ after }) => after)).toEqual(['rae', 'lee'].map((to) => ({ id: 1, owner: to })))
    expect(JSON.stringify(preview)).not.toContain('HIDDEN')
  })

  test('does not show it to an approver while it is held', async () => {
    verdict = HOLD
    await app.call(admin, 'update_record', handTo(lead))
    expect(await approvalsOf(lead)).toMatchObject([{ preview: [], cannotDecide: expect.any(String) }])
  })

  test('does not open the arguments of the writes from before', async () => {
    const write = (secret) => app.execute(admin, 'update_record', { ...handTo(lead), changes: { secret } })
    const early = await write('HIDDEN too')
    await write('replaced')
    await app.call(admin, 'update_record', handTo(lead))
    const late = await write('shown')
    const argsOf = async ({ callId }) =>
      (await app.engine.audit.query({ callId, kind: 'call' }, { subject: lead })).rows[0].meta.args
    expect(await argsOf(early)).toBeUndefined()
    expect(await argsOf(late)).toMatchObject({ changes: { secret: 'shown' } })
  })
})

test("a cascade to hidden rows does not show in what an auditor gets of the call's arguments", async () => {
  const operations = [{ op: 'delete', object: 'account', id: 2 }]
  const { callId } = await app.execute(admin, 'batch_records', { operations })
  const { rows } = await app.engine.audit.query({ callId, kind: 'call' }, { subject: lead })
  expect(rows[0].meta.args).toEqual({ operations })
})

test("a policy's words about a row reach only the approvers who may read it", async () => {
  verdict = { ...HOLD, reason: 'This deletes HIDDEN.', approvalKey: 'delete-HIDDEN' }
  const { error } = await app.call(admin, 'delete_record', { object: 'account', id: 1 })
  await app.engine.tools.executor.approvals.reject(error.approvalKey, 'ada', 'We need HIDDEN.')
  const entries = await approvalsOf(lead)
  expect(entries).toMatchObject([{ reason: 'judge' }])
  expect(JSON.stringify(entries)).not.toContain('HIDDEN')
  expect(await approvalsOf(as('ada', 'admin'))).toMatchObject([
    { reason: 'This deletes HIDDEN.', decisionReason: 'We need HIDDEN.' },
  ])
})

test('approvals can be listed after a held batch has been redacted', async () => {
  verdict = HOLD
  await app.call(rep, 'batch_records', { operations: [{ op: 'update', ...handTo(rep) }] })
  await app.engine.audit.redact('account', 1)
  expect(await approvalsOf(admin)).toMatchObject([{ status: 'expired', args: {} }])
})

test.each([
  [1, 'replay.conflict', 0],
  [2, undefined, 1],
])(
  'without "undo", a deleted row returns only under a parent in sight: note %i',
  async (note, code, count) => {
    const { callId } = await app.execute(lead, 'delete_record', { object: 'note', id: note })
    expect((await app.call(lead, 'undo_changes', { call_id: callId })).error?.code).toBe(code)
    expect(await app.sql(`SELECT id FROM note WHERE id = ${note}`)).toHaveLength(count)
  },
)

test('a refused undo does not name the object of the hidden rows that a delete reached', async () => {
  const { callId } = await app.execute(admin, 'delete_record', { object: 'account', id: 2 })
  const { error } = await app.call(as('lee', 'lead', 'keeper'), 'undo_changes', { call_id: callId })
  expect(error).toMatchObject({ code: 'data.forbidden', message: expect.not.stringContaining('note') })
})
