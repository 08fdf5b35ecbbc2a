import { Agent } from 'toolweave/agent'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { z } from 'zod'
import { as, startEngine } from '../support/engine.ts'
import { call, outputsOf, scriptedModel } from './scripted-model.ts'

const ann = as('ann', 'clerk')
const boss = as('boss', 'admin')

const account = {
  name: 'account',
  fields: [
    { name: 'id', type: 'string', primary: true },
    { name: 'balance', type: 'integer' },
    { name: 'note', type: 'string' },
  ],
  permissions: {
    clerk: { read: 'all', update: true },
    admin: { read: 'all', create: true, update: true, undo: true },
  },
}

let duringPayment: ((ctx) => unknown) | undefined

const payTool = (name, options) => ({
  name,
  description: 'Adds to the balance',
  inputSchema: z.object({ amount: z.number() }),
  async handler({ amount }, ctx) {
    await duringPayment?.(ctx)
    const { balance } = await ctx.dataAccess.findOne('account', 'a')
    return ctx.dataAccess.update('account', 'a', { balance: balance + amount })
  },
  ...options,
})

const tools = [
  payTool('pay', { pure: true }),
  payTool('pay_at_once', { pure: true }),
  payTool('wire', {}),
  payTool('for_admins', { roles: ['admin'] }),
  payTool('with_scope', { requiredScope: 'payments' }),
]

const large = {
  name: 'large',
  match: { tools: ['pay', 'pay_at_once', 'wire'] },
  decide: ({ tool, args }) =>
    args.amount > 100
      ? { allow: false, requireApproval: true, reason: 'Over 100', runOnApproval: tool === 'pay_at_once' }
      : { allow: true },
}

let t: Awaited<ReturnType<typeof startEngine>>
let approvals
let amount = 100

beforeAll(async () => {
  t = await startEngine({ objects: [account], tools, policies: [large] })
  approvals = t.engine.tools.executor.approvals
  await t.call(boss, 'create_record', { object: 'account', data: { id: 'a', balance: 0 } })
})
afterAll(() => t.close())
beforeEach(async () => {
  // Each test has an amount, and so an approval, of its own.
  amount++
  duringPayment = undefined
  await t.sql('UPDATE account SET balance = 0')
})

const balance = async () => Number((await t.sql('SELECT balance FROM account'))[0].balance)

/** A new Agent each time, whose state has been through JSON, as in another process. */
function agentFor(script, { state, engine = t.engine, ...options } = {}) {
  const model = scriptedModel(script)
  const governed = engine.tools.forAgent({ subject: ann, actor: { key: 'bot' } })
  return {
    model,
    agent: new Agent({ model, tools: governed, state: state && JSON.stringify(state), ...options }),
  }
}

const resume = (state, script = ['Done.']) => agentFor(script, { state }).agent.run()

describe('forAgent', () => {
  const namesFor = (options) => t.engine.tools.forAgent(options).map(({ name }) => name)

  test('gives what the subject may use, and no scope that it was not given', () => {
    expect(namesFor({ subject: ann })).toEqual(
      expect.arrayContaining(['search_records', 'update_record', 'pay']),
    )
    for (const name of ['create_record', 'for_admins', 'with_scope'])
      expect(namesFor({ subject: ann })).not.toContain(name)
    expect(namesFor({ subject: ann, scopes: ['payments'] })).toContain('with_scope')
    expect(namesFor({ subject: { ...ann, scopes: ['records:read'] } })).not.toContain('update_record')
    expect(() => namesFor({ subject: { id: 'ann' } })).toThrow('roles')
  })

  test('works beside other tools, audits every call under the run, and one undo reverses the run', async () => {
    const clock = { name: 'clock', description: 'The time', schema: z.object({}), execute: () => 'noon' }
    const model = scriptedModel([
      [call('pay', { amount: 1 }), call('pay', { amount: 1 }), call('clock')],
      call('pay', { amount: 'much' }),
      call('update_record', { object: 'account', id: 'a', changes: { note: 'paid' } }),
      'Paid.',
    ])
    const governed = t.engine.tools.forAgent({ subject: ann, actor: { key: 'bot' } })
    const { runId, text, steps } = await new Agent({ model, tools: [...governed, clock] }).run('Pay twice')
    expect([text, await balance()]).toEqual(['Paid.', 2])

    const { rows } = await t.engine.audit.query({ runId, kind: 'call' })
    expect(rows.map((row) => [row.action, row.actorId, row.subjectId, row.errorCode]).reverse()).toEqual([
      ['agent.tool.pay', 'bot', 'ann', null],
      ['agent.tool.pay', 'bot', 'ann', null],
      ['agent.tool.pay', 'bot', 'ann', 'tool.invalidArguments'],
      ['agent.tool.update_record', 'bot', 'ann', null],
    ])
    expect(rows[0].callId).toBe(steps[2].calls[0].callId)
    await t.call(boss, 'undo_changes', { run_id: runId })
    expect(await t.sql('SELECT balance, note FROM account')).toEqual([{ balance: '0', note: null }])
  })

  test('a read that is repeated sees the write between', async () => {
    const read = call('get_record', { object: 'account', id: 'a' })
    const { steps } = await agentFor([read, call('pay', { amount: 5 }), read, 'Done.']).agent.run('Go')
    expect([0, 2].map((step) => JSON.parse(steps[step].calls[0].output).balance)).toEqual([0, 5])
  })
})

describe.each(['pay', 'pay_at_once', 'wire'])('a held call of %s', (tool) => {
  const hold = () => agentFor([call(tool, { amount })]).agent.run('Pay')

  test('pauses the run, which stays paused without a model step while it is pending', async () => {
    const paused = await hold()
    expect(paused).toMatchObject({
      status: 'paused',
      held: [{ tool, output: expect.stringContaining('Over 100') }],
    })
    expect((await approvals.query({ runId: paused.runId })).rows).toMatchObject([
      { approvalKey: paused.held[0].approvalKey },
    ])
    const again = await resume(paused.state, [])
    expect(again.status).toBe('paused')
    expect(again.state).toEqual(paused.state)
    expect(await balance()).toBe(0)
  })

  test('runs once after approval, however often the paused state is resumed', async () => {
    const paused = await hold()
    await approvals.approve(paused.held[0].approvalKey, 'boss')
    expect(await balance()).toBe(tool === 'pay_at_once' ? amount : 0)
    for (const _ of [1, 2]) {
      const result = await resume(paused.state)
      expect(result).toMatchObject({ status: 'completed', runId: paused.runId })
      expect(JSON.parse(result.steps[0].calls[0].output).balance).toBe(amount)
      expect(await balance()).toBe(amount)
    }
    await t.call(boss, 'undo_changes', { run_id: paused.runId })
    expect(await balance()).toBe(0)
  })

  test('resumes with a denial after rejection, and writes nothing', async () => {
    const paused = await hold()
    await approvals.reject(paused.held[0].approvalKey, 'boss', 'Not this month')
    const { agent, model } = agentFor(['It was refused.'], { state: paused.state })
    expect((await agent.run()).status).toBe('completed')
    expect(outputsOf(model.requests[0])).toEqual([
      { type: 'error-text', value: expect.stringContaining('Not this month') },
    ])
    expect(await balance()).toBe(0)
  })
})

describe('a paused run', () => {
  test('goes on at another engine, without repeating the calls that had finished', async () => {
    const note = call('update_record', { object: 'account', id: 'a', changes: { note: 'asked' } })
    const paused = await agentFor([call('pay', { amount: 1 }), [call('wire', { amount }), note]]).agent.run(
      'Pay',
    )
    expect(paused.steps[1].calls.map((made) => made.outcome)).toEqual(['held', 'ok'])
    await approvals.approve(paused.held[0].approvalKey, 'boss')
    await agentFor(['Done.'], { state: paused.state, engine: await t.another() }).agent.run()
    expect(await balance()).toBe(amount + 1)
    expect((await t.engine.audit.query({ runId: paused.runId, tool: 'update_record' })).rows).toHaveLength(1)
  })

  test('pauses again when what was approved has gone stale', async () => {
    const paused = await agentFor([call('pay', { amount })]).agent.run('Pay')
    await approvals.approve(paused.held[0].approvalKey, 'boss')
    await t.sql('UPDATE account SET balance = 7')
    const stale = await resume(paused.state, [])
    expect(stale).toMatchObject({
      status: 'paused',
      held: [{ output: expect.stringContaining('has changed') }],
    })
    await approvals.approve(stale.held[0].approvalKey, 'boss')
    await resume(stale.state)
    expect(await balance()).toBe(amount + 7)
  })

  test('gives way to a new goal, and the model is told what was left', async () => {
    const { agent, model } = agentFor([call('pay', { amount }), 'Hello.'])
    await agent.run('Pay')
    expect((await agent.run('Never mind')).text).toBe('Hello.')
    expect(outputsOf(model.requests[1])[0].value).toContain('tool.abandoned')
  })

  test('cannot be resumed with the tools of another subject', async () => {
    const { state } = await agentFor([call('pay', { amount })]).agent.run('Pay')
    const result = await agentFor([], {
      state,
      tools: t.engine.tools.forAgent({ subject: boss }),
    }).agent.run()
    expect(result).toMatchObject({
      status: 'failed',
      error: { message: expect.stringContaining('another subject') },
    })
  })
})

describe('a crash', () => {
  test.each(['pay', 'wire'])('at any saved state repeats no write of %s', async (tool) => {
    const plan = [call(tool, { amount: 1 }), call(tool, { amount: 1 }), call(tool, { amount: 10 }), 'Done.']
    // As a real model would, it goes by the prompt, and gives its calls new ids.
    const follow = (_, request) => plan[outputsOf(request).length]
    const states = []
    await agentFor(follow, { onState: (state) => states.push(state) }).agent.run('Pay')
    expect(states).toHaveLength(8)
    for (const state of states) {
      expect((await resume(state, follow)).text).toBe('Done.')
      expect(await balance()).toBe(12)
    }
  })

  test('an aborted call stays open, and is made once on resuming', async () => {
    const controller = new AbortController()
    duringPayment = () => controller.abort()
    const aborted = await agentFor([call('pay', { amount: 3 })]).agent.run('Pay', {
      signal: controller.signal,
    })
    expect(aborted).toMatchObject({ status: 'aborted', steps: [{ calls: [{ outcome: 'open' }] }] })
    duringPayment = undefined
    await resume(aborted.state)
    expect(await balance()).toBe(3)
  })

  test('a commit whose answer was lost fails the run, and resuming finds its result', async () => {
    const { executor } = t.engine.tools
    const realCall = executor.call
    const error = { code: 'engine.outcomeUnknown', message: 'The connection was lost.' }
    executor.call = async (...args) => ({
      ...(await realCall(...args)),
      result: { isError: true, content: [{ type: 'text', text: JSON.stringify({ error }) }] },
    })
    const failed = await agentFor([call('pay', { amount: 4 })]).agent.run('Pay')
    executor.call = realCall
    expect(failed).toMatchObject({ status: 'failed', error: { code: 'agent.callUnsettled' } })
    expect((await resume(failed.state)).steps[0].calls[0].outcome).toBe('ok')
    expect(await balance()).toBe(4)
  })
})

test.each([{ name: 'renamed' }, { handler: () => 'checked first' }])(
  "an engine's tool with %o replaced is refused, not run as it was",
  (replaced) => {
    const [first] = t.engine.tools.forAgent({ subject: ann })
    const options = { model: scriptedModel([]), tools: [{ ...first, ...replaced }] }
    expect(() => new Agent(options)).toThrow('cannot be replaced')
  },
)
