import { ToolError } from 'toolweave'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { memoryBackend } from '../support/approvals-backend.ts'
import { bodyOf, startEngine } from '../support/engine.ts'
import { ALL, admin, tool } from '../support/shop.ts'

const HOLD = { allow: false, requireApproval: true }
const text = (name) => ({ name, type: 'string' })
const object = (name, ...fields) => ({
  name,
  fields: [{ name: 'id', type: 'integer', primary: true }, ...fields],
  permissions: { admin: ALL },
})

let app, approvals, script, policy

beforeAll(async () => {
  app = await startEngine({
    sql: `CREATE TABLE person (id serial PRIMARY KEY, ssn text, token text DEFAULT gen_random_uuid());
      CREATE TABLE note (id serial PRIMARY KEY, body text)`,
    objects: [
      object('person', text('ssn'), { ...text('token'), audit: 'omit' }),
      object('note', text('body')),
    ],
    files: {
      'objects/person/server.js': `export function beforeUpdate(ctx) {
        if (ctx.data.ssn === 'refuse') ctx.refuse('Keep ' + ctx.before.ssn)
      }`,
      'objects/note/server.js': `export async function beforeCreate(ctx) {
        ctx.refuse('Not for ' + (await ctx.dataAccess.findOne('person', 1)).ssn)
      }`,
    },
    policies: [
      { name: 'first', decide: (ctx) => policy.first?.(ctx) ?? { allow: true } },
      { name: 'mask', decide: () => ({ allow: true, mask: { ssn: '***' } }) },
      {
        name: 'rule',
        decide: (ctx) => policy.decide?.(ctx) ?? { allow: true },
        review: (ctx) => policy.review?.(ctx) ?? { allow: true },
      },
    ],
    tools: [tool('run', (ctx) => script(ctx).then(() => ({})), { pure: true })],
    config: { subsystems: { script: { enabled: true, timeoutMs: 30_000 } }, tools: { jobs: { mail() {} } } },
  })
  approvals = app.engine.tools.executor.approvals
})
afterAll(() => app.close())
beforeEach(async () => {
  policy = {}
  await app.db.script(`TRUNCATE person, note, weavekit_approvals, weavekit_audit RESTART IDENTITY;
    INSERT INTO person (ssn, token) VALUES ('123-45-6789', 'tok_secret');
    INSERT INTO note (body) VALUES ('USDC')`)
})

const storedReason = async () =>
  (await app.engine.audit.query({ kind: 'call' })).rows[0].meta.verdicts[1].reason
const quoting = ({ ssn, token }) => ({ allow: false, reason: `No: ${ssn} ${token}` })

describe('a secret is struck from a refusal, whoever read it', () => {
  test('a hook', async () => {
    const { error } = await app.call(admin, 'create_record', { object: 'note', data: {} })
    expect(error.message).toBe('Not for ***')
  })

  test.each([
    ['a policy that reads it', { decide: async (ctx) => quoting(await ctx.dataAccess.findOne('person', 1)) }],
    ['a review that sees it change', { review: (ctx) => quoting(ctx.changes[0].before) }],
  ])('%s', async (_, rule) => {
    policy = rule
    const { error } = await app.call(admin, 'delete_record', { object: 'person', id: 1 })
    expect(error.message).toBe('No: *** tok_secret')
    expect(await storedReason()).toBe('No: 123-45-6789 [omitted]')
  })

  test('a hook that is given the row', async () => {
    const { error } = await app.call(admin, 'update_record', {
      object: 'person',
      id: 1,
      changes: { ssn: 'refuse' },
    })
    expect(error.message).toBe('Keep ***')
  })

  test('a policy that denies before the mask is known', async () => {
    policy.first = async (ctx) => quoting(await ctx.dataAccess.findOne('person', 1))
    expect((await app.call(admin, 'run')).error.message).toBe('No: *** tok_secret')
  })

  test('a handler that quotes it as JSON', async () => {
    await app.sql('UPDATE person SET ssn = $1', ['12 "Elm" St\nLeeds'])
    script = async (ctx) =>
      Promise.reject(new ToolError(`Bad ${JSON.stringify((await ctx.dataAccess.findOne('person', 1)).ssn)}`))
    expect((await app.call(admin, 'run')).error.message).toBe('Bad "***"')
  })
})

test("a held call's reason is masked in its caller's own listing", async () => {
  policy.review = (ctx) => ({ ...HOLD, reason: `Check ${ctx.changes[0].before.ssn}` })
  await app.call(admin, 'delete_record', { object: 'person', id: 1 })
  const caller = { subject: admin, actor: { id: admin.id, type: 'key' }, scopes: ['records:read'] }
  const { rows } = await approvals.as(caller).query()
  expect(rows[0].reason).toBe('Check ***')
  expect(JSON.stringify(rows)).not.toContain('6789')
  expect((await approvals.query()).rows[0].reason).toBe('Check 123-45-6789')
})

describe("the engine's own text is stored as it is", () => {
  test('in the verdict of a policy that failed', async () => {
    policy.decide = () => Promise.reject(new Error('A bug'))
    await app.call(admin, 'create_record', { object: 'person', data: { token: 'judge' } })
    expect(await storedReason()).toContain('could not judge')
  })

  test('in the result that a built-in tool keeps for a repeat', async () => {
    const create = () =>
      app.call(admin, 'create_record', { object: 'person', data: { token: '2' }, idempotency_key: 'k' })
    expect(await create()).toMatchObject({ id: 2, token: '2' })
    expect(await create()).toMatchObject({ id: 2, token: '[omitted]' })
  })
})

describe('the jobs of a held call', () => {
  beforeEach(() => {
    policy.decide = () => HOLD
  })
  const approve = async () => approvals.approve((await app.call(admin, 'run')).error.approvalKey, 'boss')

  test('hide an omitted value under any key', async () => {
    script = async (ctx) =>
      ctx.enqueue('mail', { link: `/reset?t=${(await ctx.dataAccess.findOne('person', 1)).token}` })
    expect((await approve()).jobs).toEqual([{ job: 'mail', payload: { link: '/reset?t=[omitted]' } }])
    expect(await app.call(admin, 'run')).toEqual({})
  })

  test('bind what they hide', async () => {
    script = async (ctx) => ctx.enqueue('mail', { token: (await ctx.dataAccess.find('note')).rows[0].body })
    expect((await approve()).jobs[0].payload).toEqual({ token: '[omitted]' })
    await app.sql("UPDATE note SET body = 'BTC'")
    expect((await app.call(admin, 'run')).error).toMatchObject({ code: 'mcp.approval.pending', revision: 2 })
  })

  test('may carry a fresh value of an omitted field', async () => {
    script = async (ctx) => {
      const { token } = await ctx.dataAccess.update('person', 1, { token: String(Math.random()) })
      await ctx.enqueue('mail', { token, link: `/reset?t=${token}` })
    }
    await approve()
    expect(await app.call(admin, 'run')).toEqual({})
  })

  test.each([
    ['a default', () => ({})],
    ['a number', () => ({ token: String(100_000 + Math.floor(Math.random() * 1e9)) })],
  ])('may carry a fresh value that is %s', async (_, data) => {
    script = async (ctx) => {
      const { token } = await ctx.dataAccess.create('person', data())
      await ctx.enqueue('mail', { code: Number(token) || token })
    }
    expect((await approve()).jobs[0].payload).toEqual({ code: '[omitted]' })
    expect(await app.call(admin, 'run')).toEqual({})
  })

  test('bind a value that was read and then copied to an omitted field', async () => {
    script = async (ctx) => {
      const [{ body }] = (await ctx.dataAccess.find('note')).rows
      await ctx.dataAccess.update('person', 1, { token: body })
      await ctx.enqueue('mail', { to: body })
    }
    await approve()
    await app.sql("UPDATE note SET body = 'BTC'")
    expect((await app.call(admin, 'run')).error).toMatchObject({ revision: 2 })
  })

  test("show what a caller also sends under an omitted field's name", async () => {
    script = (ctx) => ctx.enqueue('mail', { to: 'payee@example.com' })
    await app.call(admin, 'run', { token: 'payee@example.com' })
    expect((await approvals.query()).rows[0].jobs[0].payload).toEqual({ to: 'payee@example.com' })
  })

  test('are the same when a backend has reordered their keys', async () => {
    const entries = new Map()
    const { tools } = await app.another({
      tools: { jobs: { mail() {} }, approvals: { backend: memoryBackend(entries) } },
    })
    script = (ctx) => ctx.enqueue('mail', { subject: 'Hi', to: 'a@example.com' })
    const run = async () => bodyOf(await tools.executor.execute('run', {}, { subject: admin }))
    const { approvalKey } = (await run()).error
    await tools.executor.approvals.approve(approvalKey, 'boss')
    const [{ stored }] = await app.sql('SELECT $1::jsonb AS stored', [
      JSON.stringify(entries.get(approvalKey)),
    ])
    entries.set(approvalKey, JSON.parse(stored))
    expect(await run()).toEqual({})
  })
})
