import { randomUUID } from 'node:crypto'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { digestSql, epochMicrosSql, FIRST_HASH, sealHash } from '../../src/audit/chain.ts'
import { checkpoint } from '../../src/audit/seal.ts'
import { callStats } from '../../src/audit/stats.ts'
import { verify } from '../../src/audit/verify.ts'
import { MIGRATIONS } from '../../src/db/migrations/index.ts'
import { createTestDatabase } from '../support/database.ts'
import { open } from './support.ts'

const KEY = 'ab'.repeat(32)
const CALL_ID = randomUUID()
const DENY = [{ policy: 'cap', verdict: 'deny', reason: 'nul \0' }]
const IMITATION = { verdicts: DENY, approvalKey: KEY, repeatOf: CALL_ID, undoable: false, jobs: ['mail'] }
/** Text that PostgreSQL's JSON operators refuse, and text that only looks like it. */
const HARD = {
  'nul \0': ['\0', '\ud800', '\udc00', '😀', '\\u0000', '\\\0', '\\', '\u001f', '"verdict":"deny"'],
}

const call = (errorCode, meta, outcome, columns = {}) => ({
  action: 'mcp.tool.refund',
  errorCode,
  meta: { tool: 'refund', args: { ...HARD, ...IMITATION }, ...meta },
  want: { kind: 'call', tool: 'refund', outcome, undoable: true, ...columns },
})

/** Events as release 0.1.0 wrote them, each with the typed columns that it should get. */
const EVENTS: any[] = [
  call(null, {}, 'allowed'),
  call('data.notFound', {}, 'failed'),
  call('data.notFound', { verdicts: [{ policy: 'cap', verdict: 'hold' }], notes: IMITATION }, 'failed'),
  call('shop.tooMuch', { verdicts: DENY }, 'denied'),
  call('auth.forbidden', { args: undefined }, 'denied'),
  call(null, { verdicts: DENY, dryRun: true }, 'allowed'),
  call('mcp.approval.pending', { approvalKey: KEY }, 'held', { approval_key: KEY }),
  call('shop.no', { approvalKey: '\0'.padEnd(64, 'a') }, 'failed'),
  call('shop.no', { approvalKey: [KEY] }, 'failed'),
  call(null, { repeatOf: CALL_ID }, 'allowed', { repeat_of: CALL_ID }),
  call(null, { undoable: false }, 'allowed', { undoable: false }),
  call(null, { jobs: ['mail'] }, 'allowed', { undoable: false }),
  call('shop.tooMuch', { args: undefined, verdicts: DENY, redacted: true }, 'denied'),
  { action: 'update', want: { kind: 'row' } },
  { action: 'delete', meta: { redacted: true }, want: { kind: 'row' } },
  {
    action: 'approval.reject',
    meta: { approvalKey: KEY, revision: 1, tool: 'refund', reason: '\ud800' },
    want: { kind: 'other', approval_key: KEY },
  },
  { action: 'job.mail', errorCode: 'job.failed', meta: { jobId: CALL_ID }, want: { kind: 'other' } },
  { action: 'request.refused', errorCode: 'auth.unauthorized', want: { kind: 'other' } },
]

let database
let db
let oldCheckpoint

async function migrate(test: (version: number) => boolean) {
  for (const { statements } of MIGRATIONS.filter(({ version }) => test(version))) {
    for (const sql of statements(db.table)) await db.query(sql, [], { unprepared: true })
  }
}

async function appendWithoutColumns() {
  for (const { action, errorCode = null, meta } of EVENTS) {
    await db.query(
      `INSERT INTO ${db.table('audit')} (call_id, actor_type, actor_id, action, error_code, meta)
       VALUES (gen_random_uuid(), 'key', 'agent', $1, $2, $3)`,
      [action, errorCode, meta ? JSON.stringify(meta) : null],
    )
  }
}

/** Seals all events, and counts every error of a call as denied, as their arguments made that release do. */
async function sealWithoutColumns() {
  const [range] = await db.query(
    `SELECT max(id) AS "lastId", count(*) AS events, ${digestSql()} AS digest,
       ${epochMicrosSql("timestamptz '2027-01-01Z'")} AS "sealedAt" FROM ${db.table('audit')}`,
  )
  const hash = sealHash(FIRST_HASH, { ...range, number: '1' })
  await db.script(`
    INSERT INTO ${db.table('seals')} VALUES (1, ${range.lastId}, '2027-01-01Z', ${range.events}, '${range.digest}', '${hash}');
    UPDATE ${db.table('seal_head')} SET number = 1, last_id = ${range.lastId}, hash = '${hash}';
    INSERT INTO ${db.table('call_counts')}
    SELECT facet, '', date_trunc('minute', now()), outcome, calls
    FROM unnest(ARRAY['', 'actor agent', 'tool refund']) facet,
      (VALUES ('allowed', 5), ('held', 1), ('denied', 7)) counted (outcome, calls)`)
  return `1:${hash}`
}

// Three copies of EVENTS: sealed before the migration, open during it, and appended after it by an old engine.
beforeAll(async () => {
  database = await createTestDatabase()
  db = await open(database.url, { systemSchema: 'old' })
  await db.query('CREATE SCHEMA old')
  await migrate((version) => version < 8)
  await appendWithoutColumns()
  oldCheckpoint = await sealWithoutColumns()
  await appendWithoutColumns()
  await migrate((version) => version >= 8)
  await appendWithoutColumns()
})

afterAll(async () => {
  await db.close()
  await database.drop()
})

test('events written without typed columns get them, before the migration and after it', async () => {
  const rows = await db.query(
    `SELECT json_strip_nulls(to_json(typed)) AS columns FROM ${db.table('audit')},
       LATERAL (SELECT kind, tool, outcome, approval_key, repeat_of, undoable) typed ORDER BY id`,
  )
  expect(rows.map(({ columns }) => JSON.parse(columns))).toEqual(
    [...EVENTS, ...EVENTS, ...EVENTS].map(({ want }) => want),
  )
})

test.each([{}, { actor: 'agent' }, { tool: 'refund' }])('the counts of %j are corrected', async (filter) => {
  expect((await callStats(db, filter)).totals).toEqual({ allowed: 15, held: 3, denied: 9, failed: 12 })
})

test('an old checkpoint verifies, and protects the typed columns of its events', async () => {
  await checkpoint(db)
  expect(await verify(db, { checkpoint: oldCheckpoint })).toMatchObject({
    ok: true,
    events: EVENTS.length * 3,
  })

  await db.query(`UPDATE ${db.table('audit')} SET outcome = 'failed' WHERE id = 4`)
  expect((await verify(db, { checkpoint: oldCheckpoint })).problem).toMatchObject({
    kind: 'events',
    message: expect.stringContaining('typed columns of event 4 '),
  })
  await db.query(`UPDATE ${db.table('audit')} SET outcome = 'denied' WHERE id = 4`)
})

test('an edit that the typed columns cannot be computed from is reported, after any earlier problem', async () => {
  await checkpoint(db)
  const inSecondSeal = EVENTS.length + 1
  await db.query(`UPDATE ${db.table('audit')} SET meta = $1 WHERE id = ${inSecondSeal}`, [
    JSON.stringify({ tool: 'refund', repeatOf: 'not a uuid' }),
  ])
  expect(await verify(db)).toMatchObject({
    seals: 1,
    problem: { firstId: String(inSecondSeal), message: expect.stringContaining('edited after sealing') },
  })

  await db.query(`UPDATE ${db.table('audit')} SET outcome = 'failed' WHERE id = 4`)
  expect(await verify(db)).toMatchObject({
    seals: 0,
    problem: { firstId: '1', message: expect.stringContaining('typed columns of event 4 ') },
  })
})
