import { randomUUID } from 'node:crypto'
import { ToolError } from 'toolweave'
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { memoryBackend } from '../support/approvals-backend.ts'
import { onPostgres } from '../support/database.ts'
import { bodyOf, startEngine } from '../support/engine.ts'
import { ALL, admin, objects, refund, refundNow, rep, rows, sql, tool } from './shop.ts'

const HOLD = { allow: false, requireApproval: true }
const ARGS = { invoice_id: 1, amount: 50 }
const quote = {
  name: 'quote',
  fields: [
    { name: 'id', type: 'integer', primary: true },
    { name: 'note', type: 'string' },
    { name: 'price', type: 'decimal' },
  ],
  permissions: { admin: ALL },
}
let script
let policy
let app
const warnings = []

beforeAll(async () => {
  const run = (ctx) => script(ctx)
  app = await startEngine({
    sql: `${sql}; CREATE TABLE quote (id serial PRIMARY KEY, note text, price numeric NOT NULL DEFAULT 0,
        token text DEFAULT md5(random()::text), code text NOT NULL DEFAULT '', at time DEFAULT ('now'::text)::time);
      CREATE FUNCTION price() RETURNS trigger LANGUAGE plpgsql AS
        $$BEGIN NEW.price = (SELECT total FROM invoice WHERE id = 1);
          NEW.code = 'Q' || lpad(NEW.id::text, 5, '0'); RETURN NEW; END$$;
      CREATE TRIGGER price BEFORE INSERT ON quote FOR EACH ROW EXECUTE FUNCTION price()`,
    objects: [...objects, quote],
    policies: [
      {
        name: 'first',
        decide: (ctx) => policy.decide?.(ctx) ?? { allow: true },
        review: (ctx) => policy.review?.(ctx) ?? { allow: true },
      },
      { name: 'second', review: (ctx) => policy.also?.(ctx) ?? { allow: true } },
    ],
    tools: [
      refund,
      refundNow,
      tool('run', run, { pure: true }),
      tool('scoped', run, { pure: true, requiredScope: 'notes' }),
      tool('for_user', run, {
        delegable: true,
        inputSchema: { type: 'object', properties: { userId: { type: 'string' } } },
      }),
    ],
    config: { log: { debug() {}, info() {}, error() {}, warn: (fields) => warnings.push(fields) } },
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  policy = {}
  warnings.length = 0
  await app.db.script(`${rows}; DELETE FROM weavekit_approvals`)
})

const queue = () => app.engine.tools.executor.approvals
const note = (ctx, text) => ctx.dataAccess.update('invoice', 1, { note: text })
const asApprover = (subject) =>
  queue().as({
    subject,
    actor: { id: subject.id, key: subject.id, type: 'key' },
    scopes: ['approvals:decide'],
  })

/** Makes each insert into the audit that meets `condition` fail, until the test ends. */
async function breakAudit(condition) {
  await app.sql(`ALTER TABLE weavekit_audit ADD CONSTRAINT broken CHECK (NOT (${condition})) NOT VALID`)
  onTestFinished(() => app.sql('ALTER TABLE weavekit_audit DROP CONSTRAINT broken'))
}

describe('a mask', () => {
  beforeEach(() => {
    policy.decide = () => ({ allow: true, mask: { email: '***', profile: '***' } })
  })
  const afterReading = (then) => async (ctx) => then(ctx, await ctx.dataAccess.findOne('customer', 1))

  test.each(['ada@example.com', 'bo@example.com ada@example.com cy@example.com', ' ADA@example.com '])(
    'does not tell a right guess from a wrong one in an echo of %j',
    async (guess) => {
      script = afterReading(({ args }) => {
        throw new ToolError(`No code ${args.guess.trim().toLowerCase()}.`)
      })
      const { error } = await app.call(rep, 'run', { guess })
      expect(error.message).toBe(`No code ${guess.trim().toLowerCase()}.`)
    },
  )

  test('still strikes a value that stands beside an echo, or inside a masked JSON field', async () => {
    await app.sql(`UPDATE customer SET profile = '{"phones":["555-0100"]}'`)
    script = afterReading(({ args }, { email, profile }) => {
      throw new ToolError(`${args.guess} is not ${email}; call ${profile.phones[0]}.`)
    })
    const { error } = await app.call(rep, 'run', { guess: 'x-ada@example.com' })
    expect(error.message).toBe('x-ada@example.com is not ***; call ***.')
  })

  test('covers progress messages and _meta', async () => {
    script = afterReading((ctx, { email }) => {
      ctx.progress({ progress: 1, message: `Writing to ${email}` })
      return { content: [], _meta: { email } }
    })
    const updates = []
    const result = await app.execute(rep, 'run', {}, { onProgress: (update) => updates.push(update) })
    expect([updates, result._meta]).toEqual([[{ progress: 1 }], { email: '***' }])
  })
})

describe('a dry run that a review denies', () => {
  const dryRun = () => app.call(admin, 'delete_record', { object: 'customer', id: 1, dry_run: true })

  test("is under a later policy's mask", async () => {
    policy.review = () => ({ allow: false, reason: 'No.' })
    policy.also = () => ({ allow: true, mask: { email: '***' } })
    const { verdict, reason, changes } = await dryRun()
    expect([verdict, reason, changes[0].before.email]).toEqual(['deny', 'No.', '***'])
  })

  test('shows no changes if the policy failed, since it might have masked them', async () => {
    policy.review = () => Promise.reject(new Error('down'))
    expect(await dryRun()).toMatchObject({ verdict: 'deny', changes: [] })
  })
})

test("a tool's own scope does not let a dry run show rows to a credential that may not read", async () => {
  script = (ctx) => note(ctx, 'n')
  const dryRun = (scopes) => app.call({ ...rep, scopes }, 'scoped', {}, { dryRun: true })
  expect(await dryRun(['notes'])).toMatchObject({
    verdict: 'allow',
    changes: [],
    warnings: [expect.stringContaining('records:read')],
  })
  expect((await dryRun(['notes', 'records:read'])).changes).toHaveLength(1)
})

describe.each(['decide', 'review'])('while %s waits', (stage) => {
  test('a cancel reaches the policy, and nothing is written', async () => {
    const caller = new AbortController()
    let aborted
    script = (ctx) => note(ctx, 'late')
    policy[stage] = async ({ signal }) => {
      await Promise.resolve()
      caller.abort()
      aborted = signal.aborted
      return { allow: true }
    }
    const { error } = await app.call(admin, 'run', {}, { signal: caller.signal })
    expect([error?.code, aborted]).toEqual(['tool.cancelled', true])
    expect(await app.sql('SELECT 1 FROM invoice WHERE note IS NOT NULL')).toEqual([])
  })

  test("the call's time runs out", async () => {
    policy[stage] = () => new Promise(() => {})
    const hasty = tool('hasty', () => 1, { timeoutMs: 50 })
    const result = await app.engine.tools.executor.execute(hasty, {}, { subject: admin })
    expect(bodyOf(result).error.code).toBe('tool.timeout')
  })
})

test.runIf(onPostgres)('a get or an update of a locked table ends when its time is up', async () => {
  const engine = await app.another({
    limits: { callTimeoutMs: 100, lockTimeoutMs: 600_000 },
    tools: { guardrails: { policies: [] } },
  })
  const holder = app.db.begin()
  onTestFinished(() => holder.rollback())
  await holder.query('LOCK invoice')
  const call = async (name, more = {}) =>
    bodyOf(
      await engine.tools.executor.execute(name, { object: 'invoice', id: 1, ...more }, { subject: admin }),
    )
  const ended = await Promise.all([call('get_record'), call('update_record', { changes: { note: 'n' } })])
  expect(ended.map(({ error }) => error.code)).toEqual(['tool.timeout', 'tool.timeout'])
})

describe('an approval', () => {
  beforeEach(() => {
    policy.decide = () => HOLD
  })

  test('that goes stale logs the field that did it, and the setting that would let it pass', async () => {
    script = (ctx) => note(ctx, randomUUID())
    await queue().approve((await app.call(rep, 'run')).error.approvalKey, 'manager')
    expect((await app.call(rep, 'run')).error.code).toBe('mcp.approval.pending')
    expect(warnings.filter(({ difference }) => difference)).toMatchObject([
      { tool: 'run', difference: expect.stringMatching(/invoice\.note.*ignoreFields/) },
    ])
  })

  test.each([
    ['100', undefined],
    ['9000', 'mcp.approval.pending'],
  ])('binds what a trigger puts in place of a default: a price of 100 is now %s', async (total, code) => {
    const create = () => app.call(admin, 'create_record', { object: 'quote', data: { note: 'n' } })
    await queue().approve((await create()).error.approvalKey, 'manager')
    await app.sql('UPDATE invoice SET total = $1 WHERE id = 1', [total])
    expect((await create()).error?.code).toBe(code)
  })

  test('does not show an approver, through if_match, a field that they may not read', async () => {
    policy.decide = () => ({ ...HOLD, approverRoles: ['auditor'] })
    const update = {
      object: 'invoice',
      id: 2,
      changes: { note: 'n' },
      if_match: { total: '2000', margin: 8 },
    }
    await app.call(admin, 'update_record', update)
    await app.call(admin, 'batch_records', { operations: [{ op: 'update', ...update }] })
    const { rows: entries } = await asApprover({ id: 'aud', roles: ['auditor'] }).query()
    expect(entries.map(({ args }) => (args.operations?.[0] ?? args).if_match)).toEqual([
      { margin: 8 },
      { margin: 8 },
    ])
  })

  test('cannot be given by the user whom a delegated call names', async () => {
    const { error } = await app.call({ id: 'ops', roles: [], scopes: ['admin'] }, 'for_user', {
      userId: 'root',
    })
    await expect(asApprover(admin).approve(error.approvalKey)).rejects.toThrow('own request')
    expect((await asApprover({ ...admin, id: 'other' }).approve(error.approvalKey)).status).toBe('approved')
  })

  test('takes any text as arguments and as a reason', async () => {
    script = () => 1
    const { approvalKey } = (await app.call(rep, 'run', { text: 'a\0b' })).error
    await asApprover(admin).reject(approvalKey, { reason: 'no\0\ud83d' })
    expect((await app.call(rep, 'run', { text: 'a\0b' })).error.code).toBe('mcp.policy.denied')
    expect((await app.engine.audit.query({ action: 'approval.reject' })).rows).toHaveLength(1)
  })

  test('says that it runs the call only where it can', async () => {
    policy.decide = () => ({ ...HOLD, runOnApproval: true })
    for (const name of ['refund', 'refund_now']) await app.call(rep, name, ARGS)
    const { rows: entries } = await queue().query()
    expect(entries.filter((entry) => entry.runsOnApproval).map((entry) => entry.tool)).toEqual(['refund'])
  })

  test('runs the call under the scopes that its key has by then', async () => {
    policy.decide = () => ({ ...HOLD, runOnApproval: true })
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
    policy.decide = () => ({ ...HOLD, runOnApproval: true })
  })
  const call = async (name = 'refund', args: object = ARGS) =>
    bodyOf(await executor.execute(name, args, { subject: rep }))

  test('a retry spends its approval before the handler, and a failure leaves it spent', async () => {
    policy.decide = () => HOLD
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
    policy.decide = () => HOLD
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

test('a repeat gives a long number as the first call did', async () => {
  const text = '{"balance":9007199254740993}'
  script = () => ({ content: [{ type: 'text', text }] })
  const send = async () => (await app.execute(rep, 'run', {}, { idempotencyKey: 'long' })).content[0].text
  expect([await send(), await send()]).toEqual([text, text])
})
