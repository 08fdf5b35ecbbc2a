import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { createEngine } from '../../src/index.ts'
import { teller } from '../database/fixture/project.mjs'
import { open } from '../database/support.ts'
import { bankConfig, TABLES, TOOLS } from '../faults/bank.mjs'
import { createTestDatabase } from '../support/database.ts'
import { waitFor } from '../support/servers.mjs'

const receipts = []
const notices = []
let database, receiver, engine

beforeAll(async () => {
  database = await createTestDatabase()
  const db = await open(database.url)
  await db.script(TABLES)
  await db.close()
  receiver = createServer(async (request, reply) => reply.end(String(notices.push(await json(request)))))
  await once(receiver.listen(0, '127.0.0.1'), 'listening')

  const config = bankConfig({
    databaseUrl: database.url,
    webhookUrl: `http://127.0.0.1:${receiver.address().port}`,
  })
  config.tools.jobs = {
    receipt: async ({ ref }) =>
      receipts.push(
        ...(await engine.dataAccess.find('transfer', { filter: { ref } }, { subject: teller.subject })).rows,
      ),
  }
  engine = await createEngine({ ...config, log: 'silent' })
  const regret = async (ctx) => {
    await ctx.enqueue('receipt', { ref: 'real' })
    throw new Error('Changed my mind.')
  }
  engine.tools.registerAdditionalTools([
    ...TOOLS,
    { name: 'regret', description: 'Fails.', inputSchema: { type: 'object' }, handler: regret },
  ])
})
afterAll(async () => {
  await engine?.close()
  receiver?.close().closeAllConnections()
  await database.drop()
})

const transfer = (ref, amount, options = {}) =>
  engine.tools.executor.execute('transfer', { ref, from: 1, to: 2, amount }, { ...teller, ...options })

test('only a call that commits has its job run, which sees its rows and is audited under it', async () => {
  await transfer('real', 1, { dryRun: true })
  expect((await engine.tools.executor.execute('regret', {}, teller)).isError).toBe(true)
  const { callId } = await transfer('real', 2)
  const event = await waitFor(
    'the job',
    async () => (await engine.audit.query({ action: 'job.receipt' })).rows[0],
  )
  expect(event).toMatchObject({ callId, subjectId: 'teller', isError: false })
  expect(receipts).toMatchObject([{ ref: 'real', amount: 2 }])
})

test('a request for approval is announced once, however often it is repeated', async () => {
  for (const ref of ['first', 'first', 'first', 'second']) await transfer(ref, 777)
  const { rows } = await engine.tools.executor.approvals.query({ status: 'pending' })
  const announced = () => notices.map(({ data }) => data.approvalKey)
  await waitFor('both notices', () => new Set(announced()).size === 2)
  expect(announced().sort()).toEqual(rows.map((row) => row.approvalKey).sort())
})
