import { createHmac, randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { ensureSystemTables } from '../../src/db/system-tables.ts'
import { deliverNotice, noticeOf } from '../../src/jobs/notify.ts'
import { send } from '../../src/db/database.ts'
import { createOutbox } from '../../src/jobs/outbox.ts'
import { JOB_RULES } from '../../src/jobs/worker.ts'
import { open, silentLog } from '../database/support.ts'
import { createTestDatabase } from '../support/database.ts'
import { waitFor } from '../support/servers.mjs'

let database, db, origin, events

beforeAll(async () => {
  database = await createTestDatabase()
  db = await open(database.url, { database: { poolSize: 3 } })
  await ensureSystemTables(db)
})
beforeEach(async () => {
  await db.query('TRUNCATE weavekit_outbox')
  origin = { callId: randomUUID(), actorType: 'key', actorId: 'bot', subjectId: 'ada' }
  events = []
})
afterAll(async () => {
  await db?.close()
  await database.drop()
})

function start(jobs, rules = {}, notify?) {
  const audit = { append: async (added) => void events.push(...added) }
  const settings = { jobs, approvals: { notify }, server: { publicUrl: 'https://weave.example/' } }
  const outbox = createOutbox(
    { db, audit, settings, log: silentLog },
    { ...JOB_RULES, pollMs: 20, firstRetryMs: 2, ...rules },
  )
  onTestFinished(() => outbox.close())
  return outbox
}

const store = (outbox, tx, jobs) => Promise.all(outbox.statements(origin, jobs).map((it) => send(tx, it)))
const enqueue = (outbox, ...jobs) => db.transaction((tx) => store(outbox, tx, jobs))
const stored = () => db.query('SELECT job, payload, run_at FROM weavekit_outbox')
const drained = () => waitFor('the outbox to empty', async () => (await stored()).length === 0)
const outcomes = () => events.map((event) => event.errorCode ?? 'done')

test('a job runs with its exact payload only if its call commits, and leaves an event and no payload', async () => {
  const seen = []
  const outbox = start({ mail: (payload, { callId, attempt }) => seen.push({ payload, callId, attempt }) })
  const abandoned = db.begin()
  await store(outbox, abandoned, [{ job: 'mail', payload: 'never' }])
  await abandoned.rollback()
  const payload = { text: 'a\0"\\\ud800😀', list: [1, null] }
  await enqueue(outbox, { job: 'mail', payload })
  await drained()
  expect(seen).toEqual([{ payload, callId: origin.callId, attempt: 1 }])
  expect(events).toEqual([{ origin, action: 'job.mail', meta: { jobId: expect.any(String), attempt: 1 } }])
  expect(['mail', 'toString', 'weavekit.notify'].map(outbox.has)).toEqual([true, false, false])
})

test('a failing job is retried under one id, and its error text stays out of the audit', async () => {
  const ids = new Set()
  const flaky = (_, { jobId, attempt }) => {
    ids.add(jobId)
    if (attempt < 3) throw new Error('token sk-123')
  }
  await enqueue(start({ flaky }), { job: 'flaky' })
  await drained()
  expect(outcomes()).toEqual(['job.failed', 'job.failed', 'done'])
  expect(ids.size).toBe(1)
  expect(JSON.stringify(events)).not.toContain('sk-123')
})

test('a job that hangs is stopped, given up in the end, kept, and can be run again', async () => {
  const signals = []
  const stuck = (_, { signal }) => signals.push(signal) > 2 || new Promise(() => {})
  await enqueue(start({ stuck }, { timeoutMs: 20, attempts: 2 }), { job: 'stuck', payload: 7 })
  await waitFor('the job to be given up', async () => (await stored())[0].run_at === null)
  expect(await stored()).toEqual([{ job: 'stuck', payload: '7', run_at: null }])
  expect(signals.map((signal) => signal.aborted)).toEqual([true, true])
  await db.query('UPDATE weavekit_outbox SET attempts = 0, run_at = now() WHERE run_at IS NULL')
  await drained()
  expect(outcomes()).toEqual(['job.failed', 'job.abandoned', 'done'])
})

test('engines share the work, each job once, while handlers use the database', async () => {
  const ran = []
  const count = (n) => db.transaction(async (tx) => ran.push(n) && tx.query('SELECT 1'))
  const [outbox] = [1, 2, 3].map(() => start({ count }))
  const numbers = Array.from({ length: 100 }, (_, n) => n)
  await enqueue(outbox, ...numbers.map((payload) => ({ job: 'count', payload })))
  await drained()
  expect(ran.sort((a, b) => a - b)).toEqual(numbers)
  expect(events).toHaveLength(100)
})

test('a long job keeps its lease', async () => {
  let runs = 0
  const slow = () => sleep(4_000, ++runs)
  const [outbox] = [1, 2].map(() => start({ slow }, { leaseMs: 3_000 }))
  await enqueue(outbox, { job: 'slow' })
  await drained()
  expect(runs).toBe(1)
})

test('a job waits for an engine that knows it, and a shutdown passes it on without using up an attempt', async () => {
  await enqueue(start({ other() {} }), { job: 'late' })
  let began = false
  const closing = start({ late: () => new Promise(() => (began = true)) }, { closeGraceMs: 1, attempts: 1 })
  await waitFor('the job to begin', () => began)
  await closing.close()
  start({ late() {} }, { attempts: 1 })
  await drained()
  expect(outcomes()).toEqual(['job.interrupted', 'done'])
})

test('housekeeping goes on after a failure, and stops with the engine', async () => {
  const outbox = start({})
  let runs = 0
  outbox.every(1, () => Promise.reject(new Error(`run ${++runs}`)))
  await waitFor('three runs', () => runs >= 3)
  await outbox.close()
  const atClose = runs
  await sleep(30)
  expect(runs).toBe(atClose)
})

describe('the approval webhook', () => {
  const entry = {
    approvalKey: 'ab12',
    revision: 1,
    tool: 'refund_order',
    args: { card: 'SECRET' },
    evidence: { row: 'SECRET' },
    actor: { id: 'bot' },
    subject: { id: '<!channel> & <https://x.example|me>', attributes: { pin: 'SECRET' } },
    rules: [{ policy: 'large-refund', reason: 'SECRET is too much' }],
    requestedAt: '2026-01-01T00:00:00Z',
    expiresAt: '2026-01-04T00:00:00Z',
  }

  async function deliver(notify, statuses) {
    const received = []
    const server = createServer(async (request, reply) => {
      received.push({ headers: request.headers, path: request.url, body: await text(request) })
      reply.writeHead(statuses.shift(), { location: '/elsewhere', connection: 'close' }).end()
    })
    await once(server.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => void server.close())
    const url = `http://hook:p%40ss%@127.0.0.1:${server.address().port}/hook`
    await start({}, {}, { url, ...notify }).announceApproval(undefined, origin, entry)
    await drained()
    expect(JSON.stringify(received)).not.toContain('SECRET')
    return received
  }

  test('is signed, holds no values, and is repeated until the receiver takes it', async () => {
    const key = Buffer.from('a key of some length')
    const received = await deliver({ secret: `whsec_${key.toString('base64')}` }, [500, 302, 204])
    expect(received.map(({ path }) => path)).toEqual(['/hook', '/hook', '/hook'])
    const { headers, body } = received[2]
    const signed = `${received[0].headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`
    expect(headers['webhook-signature']).toBe(
      `v1,${createHmac('sha256', key).update(signed).digest('base64')}`,
    )
    expect(headers.authorization).toBe(`Basic ${btoa('hook:p@ss%')}`)
    expect(JSON.parse(body)).toMatchObject({
      type: 'approval.requested',
      data: {
        tool: 'refund_order',
        policies: ['large-refund'],
        url: 'https://weave.example/console/#/approvals/ab12',
      },
    })
  })

  test('a receiver that never answers is given up after 15 s', async () => {
    const server = createServer()
    await once(server.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => server.close().closeAllConnections())
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
    onTestFinished(() => void vi.useRealTimers())
    const notify = { url: `http://127.0.0.1:${server.address().port}` }
    const job = { jobId: '1', signal: new AbortController().signal }
    const outcome = deliverNotice(notify, noticeOf(entry), job).catch((error) => error.message)
    await once(server, 'request')
    vi.advanceTimersByTime(15_000)
    expect(await outcome).toContain('did not answer')
  })

  test("in Slack's form, a caller's text cannot mention or link", async () => {
    const [{ body }] = await deliver({ format: 'slack' }, [200])
    expect(body).toContain('&lt;!channel&gt; &amp; &lt;https://x.example|me&gt;')
    expect(body.match(/<[^>]*>/g)).toEqual([
      '<https://weave.example/console/#/approvals/ab12|Review the request>',
    ])
  })
})
