import { cpSync, readdirSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { createProject, repository, startWeave, weave, writeFiles } from '../support/cli.ts'
import { createTestDatabase, type TestDatabase } from '../support/database.ts'
import { type Reply, startProviderServer } from './provider-server.ts'

const config = `
import { createAnthropic } from ${JSON.stringify(join(repository, 'node_modules/@ai-sdk/anthropic/dist/index.js'))}
import helpdesk from './helpdesk.config.ts'

const model = createAnthropic({ baseURL: process.env.MODEL_URL ?? 'http://127.0.0.1:1', apiKey: 'dummy' })('claude-sonnet-4-5')
export default { ...helpdesk, agent: { model } }
`

const cwd = createProject()
const env = { WEAVE_AGENT_KEY: `sk-${'a'.repeat(32)}`, WEAVE_MANAGER_KEY: `sk-${'m'.repeat(32)}` }
let database: TestDatabase

async function succeed(...args: string[]) {
  const outcome = await weave(args, { cwd, env })
  expect(outcome.code, outcome.stderr).toBe(0)
  return outcome
}

beforeAll(async () => {
  database = await createTestDatabase()
  env.DATABASE_URL = database.url
  cpSync(join(repository, 'examples/helpdesk'), cwd, {
    recursive: true,
    filter: (path) => !/\.(weave|env)$/.test(path),
  })
  renameSync(join(cwd, 'weavekit.config.ts'), join(cwd, 'helpdesk.config.ts'))
  writeFiles(cwd, { 'weavekit.config.ts': config })
  await succeed('migrate')
  await succeed('call', 'batch_records', '--as', 'maria', '--file', 'sample-rows.json')
})
afterAll(() => database.drop())

async function useModel(script: Reply[]) {
  const server = await startProviderServer(script)
  env.MODEL_URL = server.baseURL
  return server.requests
}

async function ticketWithOrder() {
  const args = { object: 'ticket', id: 'T-1', include: ['order'] }
  return JSON.parse((await succeed('call', 'get_record', JSON.stringify(args), '--as', 'maria')).stdout)
}

test('a run is held and killed, resumes after approval, and one undo restores the data', async () => {
  const original = await ticketWithOrder()
  const update = (status) => ({
    name: 'update_record',
    args: { object: 'ticket', id: 'T-1', changes: { status } },
  })
  const requests = await useModel([
    { text: 'Refunding the desk.', calls: [update('waiting')] },
    { calls: [{ name: 'refund_order', args: { order_id: 'O-1001', amount: 640 } }] },
    { calls: [update('closed')] },
    { text: 'Refunded \u001b[2J$640.' },
  ])

  const first = startWeave(['agent', 'Settle T-1', '--wait'], { cwd, env })
  const [, runId] = await first.waitFor(/^Run (\S+)/m)
  await first.waitFor(/Waiting for a decision/)
  await first.stop('SIGKILL')
  expect(first.output.stdout).toBe('Refunding the desk.\n')
  expect(first.output.stderr).toMatch(
    /> update_record .*\n< update_record ok.*\n> refund_order .*\n< refund_order held/,
  )

  const stillHeld = await weave(['agent', '--resume', runId], { cwd, env })
  expect([stillHeld.code, requests.length]).toEqual([3, 2])
  const [, key] = /weave approvals approve (\w+)/.exec(stillHeld.stderr)
  await succeed('approvals', 'approve', key)

  expect((await succeed('agent', '--resume', runId)).stdout).toBe('Refunded \\u001b[2J$640.\n')
  expect(await ticketWithOrder()).toMatchObject({ status: 'closed', order: { refunded: '640.00' } })
  expect(readdirSync(join(cwd, '.weave/runs'))).toEqual([])

  const undo = await succeed('call', 'undo_changes', JSON.stringify({ run_id: runId }), '--as', 'maria')
  expect(JSON.parse(undo.stdout).changes.length).toBeGreaterThanOrEqual(2)
  expect(await ticketWithOrder()).toEqual(original)
})

test('a kept run takes a follow-up, but not from another identity', async () => {
  const requests = await useModel([{ text: 'Hello, Bob.' }, { text: 'Goodbye.' }])
  const { runId, text } = JSON.parse((await succeed('agent', 'Hi', '--as', 'bob', '--keep', '--json')).stdout)
  expect(text).toBe('Hello, Bob.')
  expect(await weave(['agent', 'Bye', '--resume', runId, '--as', 'alice'], { cwd, env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("This run is bob's"),
  })
  await succeed('agent', 'Bye', '--resume', runId)
  expect(requests[1].messages.map(({ content }) => content[0].text)).toEqual(['Hi', 'Hello, Bob.', 'Bye'])
})

test('--wait goes on by itself once the call is decided', async () => {
  const refund = { name: 'refund_order', args: { order_id: 'O-1003', amount: 289 } }
  const requests = await useModel([{ calls: [refund] }, { text: 'A manager said no.' }])
  const run = startWeave(['agent', 'Refund the chair', '--wait'], { cwd, env })
  await run.waitFor(/Waiting for a decision/)
  const [{ approvalKey }] = JSON.parse((await succeed('approvals', 'list', '--json')).stdout)
  await succeed('approvals', 'reject', approvalKey, '--reason', 'Out of warranty')
  expect(await run.ended).toMatchObject({ code: 0, stdout: 'A manager said no.\n' })
  expect(JSON.stringify(requests[1].messages.at(-1))).toContain('Out of warranty')
})
