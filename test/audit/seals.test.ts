import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest'
import { digestSql, sealHash, VALUES_HASH_SQL } from '../../src/audit/chain.ts'
import { prune } from '../../src/audit/prune.ts'
import { checkpoint, sealOpenEvents } from '../../src/audit/seal.ts'
import { startSealer } from '../../src/audit/sealer.ts'
import { callStats, sealStatus } from '../../src/audit/stats.ts'
import { verify } from '../../src/audit/verify.ts'
import { ensureSystemTables } from '../../src/db/system-tables.ts'
import { open, silentLog } from '../database/support.ts'
import { createTestDatabase, onPostgres } from '../support/database.ts'
import { findProgram, startPgBouncer } from '../support/servers.mjs'

let database
let db

beforeAll(async () => {
  database = await createTestDatabase()
  db = await open(database.url)
  await ensureSystemTables(db)
})

afterAll(async () => {
  await db.close()
  await database.drop()
})

beforeEach(() =>
  db.script(`
    TRUNCATE weavekit_audit, weavekit_seals, weavekit_seal_head, weavekit_redactions, weavekit_call_counts RESTART IDENTITY;
    INSERT INTO weavekit_seal_head DEFAULT VALUES`),
)

const addEvents = (count, { source = db, at = 'clock_timestamp()' } = {}) =>
  source.query(
    `INSERT INTO weavekit_audit (ts, call_id, actor_type, actor_id, action, after, meta)
     SELECT ${at}, gen_random_uuid(), 'key', 'agent', 'mcp.tool.refund', '{"amount":"5"}',
       '{"tool":"refund","args":{"note":"\\u0000"}}' FROM generate_series(1, ${count}) n`,
  )

/** Seals 1 to 3 hold the events 1-10, 11-21 and 22-31; id 15 was rolled back. */
async function threeSeals() {
  const heads = []
  await addEvents(10)
  heads.push(await checkpoint(db))
  await addEvents(4)
  await db.query(`SELECT nextval('weavekit_audit_id_seq')`)
  await addEvents(6)
  heads.push(await checkpoint(db))
  await addEvents(10)
  heads.push(await checkpoint(db))
  return heads
}

const insertAt = (id) => `INSERT INTO weavekit_audit (id, call_id, actor_type, actor_id, action)
  OVERRIDING SYSTEM VALUE VALUES (${id}, gen_random_uuid(), 'key', 'agent', 'delete')`

describe('verify', () => {
  test('an empty audit, and an untouched one', async () => {
    expect(await verify(db, { checkpoint: await checkpoint(db) })).toMatchObject({ ok: true, events: 0 })
    const heads = await threeSeals()
    await addEvents(2)
    for (const head of heads) {
      expect(await verify(db, { checkpoint: head.checkpoint })).toEqual({
        ok: true,
        seals: 3,
        events: 30,
        redactedEvents: 0,
        unsealedEvents: 2,
        prunedBefore: null,
      })
    }
  })

  const edits = [
    `ts = ts + '1 microsecond'`,
    'call_id = gen_random_uuid()',
    'is_error = true',
    `actor_type = 'host'`,
    `actor_id = 'other'`,
    `subject_id = ''`,
    `tenant_id = 't'`,
    `run_id = 'r'`,
    `action = 'x'`,
    `object = 'x'`,
    `object_id = 'x'`,
    `error_code = 'x'`,
    `changes = 'null'`,
    'before = after, after = NULL',
    `after = '{"amount":"6"}'`,
    'meta = NULL',
    `meta = 'null'`,
    `error_code = 'x', meta = '{"tool":"refund","verdicts":[null]}'`,
    `kind = 'other'`,
    `kind = 'other', tool = NULL, outcome = NULL, undoable = NULL`,
    `tool = 'ping'`,
    `outcome = 'denied'`,
    'outcome = NULL',
    `approval_key = repeat('a', 64)`,
    'repeat_of = call_id',
    'undoable = false',
  ]
  const cases = [
    ...edits.map((edit) => [`UPDATE weavekit_audit SET ${edit} WHERE id = 12`, 'events', 11, 21]),
    ['DELETE FROM weavekit_audit WHERE id = 21', 'events', 11, 21],
    ['DELETE FROM weavekit_audit WHERE id IN (1, 31)', 'events', 1, 10],
    ['DELETE FROM weavekit_audit WHERE id > 21', 'events', 22, 31],
    ['TRUNCATE weavekit_audit', 'events', 1, 10],
    [insertAt(15), 'events', 11, 21],
    [insertAt(-4), 'events', -4, 0],
    ['UPDATE weavekit_seals SET events = 9 WHERE number = 2', 'seal', 11, 21],
    [`UPDATE weavekit_seals SET sealed_at = 'infinity' WHERE number = 2`, 'seal', 11, 21],
    [`UPDATE weavekit_seals SET hash = md5('') WHERE number = 3`, 'seal', 22, 31],
    ['DELETE FROM weavekit_seals WHERE number = 2', 'seal', 11, 31],
    ['DELETE FROM weavekit_seals WHERE number = 3', 'seal', 22, 31],
    ['DELETE FROM weavekit_seals', 'seal', 1, 31],
    ['DELETE FROM weavekit_seal_head', 'seal', 32, 32],
    [
      `INSERT INTO weavekit_redactions SELECT id, gen_random_uuid(), ${VALUES_HASH_SQL}, '' FROM weavekit_audit WHERE id = 12;
       UPDATE weavekit_audit SET after = NULL WHERE id = 12;
       UPDATE weavekit_redactions SET remainder = ${VALUES_HASH_SQL} FROM weavekit_audit WHERE id = event_id`,
      'redaction',
      12,
      12,
    ],
    [
      `INSERT INTO weavekit_redactions SELECT id, gen_random_uuid(), ${VALUES_HASH_SQL}, '' FROM weavekit_audit WHERE id = 12;
       UPDATE weavekit_audit SET after = '{"amount":"6"}' WHERE id = 12;
       UPDATE weavekit_redactions SET remainder = ${VALUES_HASH_SQL} FROM weavekit_audit WHERE id = event_id`,
      'events',
      11,
      21,
    ],
  ]
  test.each(cases)('catches: %s', async (sql, kind, firstId, lastId) => {
    await threeSeals()
    await db.script(sql)
    expect(await verify(db)).toMatchObject({
      ok: false,
      problem: { kind, firstId: String(firstId), lastId: String(lastId) },
    })
  })

  test('sealing goes on after a seal is removed, and does not cover it up', async () => {
    await threeSeals()
    await db.query('DELETE FROM weavekit_seals WHERE number = 3')
    await addEvents(1)
    expect((await checkpoint(db)).seal).toBe(4)
    expect((await verify(db)).problem.message).toContain('seal 3 was removed')
  })

  test('only a checkpoint exposes a chain that was rewritten or cut short', async () => {
    const [, second, third] = await threeSeals()
    await db.script(`UPDATE weavekit_audit SET actor_id = 'other' WHERE id = 30; DELETE FROM weavekit_seals WHERE number = 3;
      UPDATE weavekit_seal_head SET number = 2, last_id = 21, hash = '${second.hash}'`)
    expect((await verify(db)).ok).toBe(true)
    expect((await verify(db, { checkpoint: third })).problem.kind).toBe('checkpoint')
    await checkpoint(db)
    expect((await verify(db, { checkpoint: second })).ok).toBe(true)
    expect((await verify(db, { checkpoint: third })).problem.message).toContain('rewritten')
  })

  test.each(['', '3', '3:abc', `0:${'1'.repeat(64)}`, null])('refuses the checkpoint %j', (text) =>
    expect(verify(db, { checkpoint: text })).rejects.toMatchObject({ code: 'request.invalid' }),
  )

  test('the hashes of stored chains never change', async () => {
    await db.query(`INSERT INTO weavekit_audit (ts, call_id, actor_type, actor_id, action, after, meta)
      VALUES ('2026-01-01Z', '00000000-0000-7000-8000-000000000000', 'key', 'é', 'create', '{"b":null,"a":"1"}', '{"z": 1}')`)
    const [{ digest }] = await db.query(`SELECT ${digestSql()} AS digest FROM weavekit_audit`)
    const seal = { number: '1', lastId: '1', sealedAt: '0', events: '1', digest }
    expect(sealHash('0'.repeat(64), seal)).toMatchInlineSnapshot(
      `"2566e722e11d4d98c808efce3ba89c8caad86bd4de1a44298dc69fc0599953cc"`,
    )
  })
})

describe('sealing', () => {
  test('runs in the background, in seals of a bounded size', async () => {
    await addEvents(4_500)
    expect(await sealStatus(db)).toEqual({
      sealedAt: null,
      checkpoint: null,
      unsealedSince: expect.any(String),
    })
    const sealer = startSealer({
      db,
      settings: { audit: { enabled: true, sealIntervalMs: 5 } },
      log: silentLog,
    })
    await vi.waitFor(async () => expect((await sealStatus(db)).unsealedSince).toBeNull(), 60_000)
    await sealer.close()
    expect(await verify(db)).toMatchObject({ ok: true, seals: 3, events: 4_500 })
    expect((await checkpoint(db)).checkpoint).toBe((await sealStatus(db)).checkpoint)
  })

  test('counts are the same before and after', async () => {
    await addEvents(7)
    await db.query(
      `UPDATE weavekit_audit SET error_code = (ARRAY['mcp.approval.pending', 'mcp.policy.denied', 'data.notFound'])[id],
         outcome = coalesce((ARRAY['held', 'denied', 'failed'])[id], outcome)`,
    )
    const totals = { allowed: 4, held: 1, denied: 1, failed: 1 }
    expect((await callStats(db, {})).totals).toEqual(totals)
    await checkpoint(db)
    await addEvents(1)
    expect((await callStats(db, {})).totals).toEqual({ ...totals, allowed: 5 })
    expect((await callStats(db, { tool: 'refund' })).totals).toEqual({ ...totals, allowed: 5 })
    expect((await callStats(db, {}, { tenantId: 'other' })).totals.allowed).toBe(0)
  })

  test.runIf(onPostgres)('waits for an event that commits out of order', async () => {
    const slow = db.begin()
    await addEvents(1, { source: slow })
    await addEvents(1)
    const sealing = checkpoint(db)
    await db.query('SELECT pg_sleep(0.1)')
    expect(await db.query('SELECT * FROM weavekit_seals')).toEqual([])
    await slow.commit()
    await sealing
    expect(await verify(db)).toMatchObject({ ok: true, events: 2 })
  })

  test.runIf(onPostgres)('does not wait for a transaction that has not touched the audit', async () => {
    const other = db.begin()
    await other.query('SELECT txid_current()')
    await addEvents(1)
    expect((await checkpoint(db)).seal).toBe(1)
    await other.rollback()
  })

  test.runIf(onPostgres && findProgram('pgbouncer'))('seals and verifies through a pooler', async () => {
    const pooler = await startPgBouncer(database.url)
    const pooled = await open(pooler.url)
    try {
      const slow = pooled.begin()
      await addEvents(1, { source: slow })
      await addEvents(1, { source: pooled })
      await Promise.all([checkpoint(pooled), pooled.query('SELECT pg_sleep(0.05)').then(() => slow.commit())])
      expect(await verify(pooled)).toMatchObject({ ok: true, events: 2 })
    } finally {
      await pooled.close()
      await pooler.stop()
    }
  })

  test.runIf(onPostgres)('several engines seal while others write and roll back', async () => {
    const nodes = [db, await open(database.url), await open(database.url)]
    let writing = true
    const sealers = nodes.map(async (node) => {
      while (writing) await sealOpenEvents(node, new AbortController().signal)
    })
    const write = async (_, writer) => {
      for (let round = 0; round < 30; round++) {
        const tx = nodes[writer % 3].begin()
        await addEvents(2, { source: tx })
        await tx.query(`SELECT pg_sleep(${((round * 7 + writer) % 5) / 1000})`)
        await (round % 6 === 0 ? tx.rollback() : tx.commit())
      }
    }
    await Promise.all(Array.from({ length: 6 }, write))
    writing = false
    await Promise.all(sealers)
    await Promise.all(nodes.map((node) => checkpoint(node)))
    await Promise.all(nodes.slice(1).map((node) => node.close()))
    expect(await verify(db)).toMatchObject({ ok: true, events: 300, unsealedEvents: 0 })
  })
})

describe('prune', () => {
  const day = (n) => `2020-01-${String(n).padStart(2, '0')}`

  async function twentyDays() {
    await addEvents(10, { at: `'2019-12-31Z'::timestamptz + n * interval '1 day'` })
    const first = await checkpoint(db)
    await addEvents(10, { at: `'2020-01-10Z'::timestamptz + n * interval '1 day'` })
    return [first, await checkpoint(db)]
  }

  test('cuts through a seal, again and again, and earlier checkpoints still verify', async () => {
    const heads = await twentyDays()
    for (const [before, events] of [
      [4, 3],
      [11, 7],
      [13, 2],
      [15, 2],
    ]) {
      expect(await prune(db, { before: day(before), reason: 'retention' })).toEqual({ events })
      for (const head of heads) {
        expect(await verify(db, { checkpoint: head })).toMatchObject({
          ok: true,
          unsealedEvents: 0,
          prunedBefore: `${day(before)}T00:00:00.000000Z`,
        })
      }
    }
    expect(await prune(db, { before: day(2) })).toEqual({ events: 0 })
    await prune(db, { before: '2999-01-01' })
    expect(await db.query('SELECT action FROM weavekit_audit')).toEqual([{ action: 'audit.prune' }])
    expect((await verify(db, { checkpoint: heads[1] })).ok).toBe(true)
  })

  test.each([
    'DELETE FROM weavekit_audit WHERE id = 13',
    `UPDATE weavekit_audit SET actor_id = 'other' WHERE id = 20`,
    `UPDATE weavekit_audit SET meta = replace(meta::text, '"12"', '"20"')::json WHERE id = 21`,
    `DELETE FROM weavekit_audit WHERE action = 'audit.prune'`,
    insertAt(5),
  ])('afterwards, verify catches: %s', async (sql) => {
    await twentyDays()
    await prune(db, { before: day(13) })
    await db.query(sql)
    expect((await verify(db)).ok).toBe(false)
  })

  test('keeps the evidence of tampering unless forced', async () => {
    await twentyDays()
    await db.query('DELETE FROM weavekit_audit WHERE id = 2')
    await expect(prune(db, { before: day(12) })).rejects.toThrow('Events 1 to 10')
    expect(await prune(db, { before: day(12), force: true })).toEqual({ events: 10 })
    expect((await verify(db)).ok).toBe(true)
  })

  test.each([undefined, 'yesterday', '2020-02-30', new Date(Number.NaN)])('refuses the time %s', (before) =>
    expect(prune(db, { before })).rejects.toThrow('"before" is not a time'),
  )
})
