import { Agent } from 'toolweave/agent'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { call, scriptedModel } from './scripted-model.ts'

const person = (id, role, tenantId = 'acme') => ({ id, roles: [role], tenantId })
const [ann, ben, hr, auditor] = [
  person('ann', 'pay'),
  person('ben', 'pay'),
  person('hal', 'hr'),
  person('aud', 'admin'),
]
const callerOf = (subject, scopes = ['records:read']) => ({
  subject,
  actor: { key: subject.id, id: subject.id, type: 'key' },
  scopes,
})

const employee = {
  name: 'employee',
  fields: [
    { name: 'id', type: 'string', primary: true },
    { name: 'salary', type: 'integer' },
    { name: 'passport', type: 'string', audit: 'omit' },
  ],
  permissions: {
    pay: { read: 'all', update: ['salary'], fields: { exclude: ['passport'] } },
    hr: { read: 'all', update: true },
  },
}
const raises = {
  name: 'raises',
  match: { tools: ['update_record'] },
  decide: ({ args }) =>
    'salary' in args.changes ? { allow: false, requireApproval: true } : { allow: true },
}

let t: Awaited<ReturnType<typeof startEngine>>

beforeAll(async () => {
  t = await startEngine({ objects: [employee], policies: [raises] })
  await t.sql(`INSERT INTO employee (id, salary, passport) VALUES ('e1', 987654, 'PASS-OLD')`)
})
afterAll(() => t.close())

const read = call('get_record', { object: 'employee', id: 'e1' })
const update = (changes) => call('update_record', { object: 'employee', id: 'e1', changes })
const agentFor = (subject, script, options = {}) =>
  new Agent({ model: scriptedModel(script), tools: t.engine.tools.forAgent({ subject, ...options }) })
const stored = (subject, runId) => t.engine.runs.get(callerOf(subject), runId)
const tables = async () =>
  JSON.stringify([
    await t.sql('SELECT * FROM weavekit_agent_runs'),
    await t.sql('SELECT * FROM weavekit_agent_nodes'),
  ])

test('a run leads from its goal through calls and approvals to audit events', async () => {
  const agent = agentFor(ann, [update({ salary: 987654 }), 'Raised.'])
  const { runId, held } = await agent.run('Give a "raise"\\ \0')
  const [{ approvalKey }] = held
  expect(await stored(auditor, runId)).toMatchObject({
    status: 'paused',
    goal: 'Give a "raise"\\ \uFFFD',
    nodes: [
      { kind: 'goal' },
      { kind: 'step' },
      { tool: 'update_record', outcome: 'held', approvalKey },
      { kind: 'hold' },
    ],
  })

  await t.engine.tools.executor.approvals.approve(approvalKey, 'aud')
  await agent.run()
  const run = await stored(auditor, runId)
  expect(run).toMatchObject({
    status: 'completed',
    subjectId: 'ann',
    steps: 2,
    calls: 1,
    usage: { totalTokens: 30 },
  })
  expect(run.nodes.map(({ parents }) => parents)).toEqual([[], [0], [1], [2], [2, 3], [0, 1, 2, 4], [5]])
  expect(run.nodes[2]).toMatchObject({ outcome: 'ok', approvalKey })
  const events = await t.engine.audit.query({ callId: run.nodes[2].callId })
  expect(events.rows.map(({ action }) => action)).toEqual(['agent.tool.update_record', 'update'])
})

test('results are not stored, and the words of the model are for its subject alone', async () => {
  const { runId } = await agentFor(ann, [read, 'They earn 987,654.']).run('What does e1 earn?')
  expect(await tables()).not.toContain('987654')
  expect((await stored(ann, runId)).nodes.at(-1).text).toBe('They earn 987,654.')
  for (const reader of [auditor, { ...ann, roles: ['intern'] }]) {
    const run = await stored(reader, runId)
    expect(run.nodes.at(-1)).toMatchObject({ kind: 'answer', withheld: true })
    expect(JSON.stringify(run)).not.toContain('987,654')
  }
})

test('to a colleague and to another tenant a run is absent', async () => {
  const { runId } = await agentFor(ann, ['Hello.']).run('Hi')
  for (const outsider of [ben, person('aud', 'admin', 'other'), { id: 'ann', roles: ['admin'] }]) {
    expect(await stored(outsider, runId)).toBeNull()
    expect((await t.engine.runs.list(callerOf(outsider))).rows).toEqual([])
  }
  await expect(t.engine.runs.get(callerOf(ann, []), runId)).rejects.toMatchObject({
    code: 'auth.insufficientScope',
  })
})

test('a field that is kept out of the audit is kept out of runs, however it is worded', async () => {
  const script = [read, update({ passport: 'PASS-NEW' }), 'It was pass-old, and is PASS-NEW.']
  const { runId, status } = await agentFor(hr, script).run('Set the passport of e1 to PASS-NEW')
  expect(status).toBe('completed')
  expect(await tables()).not.toMatch(/pass-(old|new)/i)
  expect(await stored(hr, runId)).toMatchObject({ goal: null, calls: 2 })
})

test('a follow-up is a run of its own, and the list pages newest first', async () => {
  const cy = person('cy', 'pay')
  const agent = agentFor(cy, ['1', '2', '3'])
  for (const goal of ['One', 'Two', 'Three']) await agent.run(goal)
  const first = await t.engine.runs.list(callerOf(auditor), { subject: 'cy', limit: 2 })
  const rest = await t.engine.runs.list(callerOf(cy), { cursor: first.nextCursor })
  expect([...first.rows, ...rest.rows].map(({ goal }) => goal)).toEqual(['Three', 'Two', 'One'])
  expect(rest.nextCursor).toBeUndefined()
  expect((await stored(cy, first.rows[0].runId)).nodes.map(({ parents }) => parents)).toEqual([[], [0], [1]])
})

test('a run can be left unstored, deleted or pruned', async () => {
  const unstored = await agentFor(ann, ['Hello.'], { store: false }).run('Hi')
  expect(await stored(ann, unstored.runId)).toBeNull()
  const { runId } = await agentFor(ann, ['Hello.']).run('Hi')
  await agentFor(ann, ['Hello.']).run('Hi')
  expect([await t.engine.runs.delete(runId), await t.engine.runs.delete(runId)]).toEqual([true, false])
  expect(await t.engine.runs.prune('2000-01-01')).toBe(0)
  expect(await t.engine.runs.prune('infinity')).toBeGreaterThan(0)
  expect(await tables()).toBe('[[],[]]')
})
