import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest'
import { ensureSystemTables } from '../../src/db/system-tables.ts'
import { createTestDatabase } from '../support/database.ts'
import { codeOf, open } from './support.ts'

let database, db

beforeAll(async () => {
  database = await createTestDatabase()
  db = await open(database.url, { database: { poolSize: 1 } })
  await ensureSystemTables(db)
  await db.script(`
    CREATE TABLE item (id int PRIMARY KEY);
    CREATE TABLE part (item_id int REFERENCES item DEFERRABLE INITIALLY DEFERRED)`)
})
beforeEach(() => db.query('TRUNCATE item, part'))
afterAll(async () => {
  await db?.close()
  await database.drop()
})

const INSERT = 'INSERT INTO item VALUES ($1)'
const ids = async () => (await db.query('SELECT id FROM item ORDER BY id')).map((row) => row.id)

test('values come back as text, in pinned forms, whatever a script set', async () => {
  await db.script("SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'German'; SET bytea_output = 'escape'")
  const rows = await db.query(
    `SELECT $1::int8 AS big, true AS yes, $2::text AS nothing, '2024-03-01'::date AS day, '\\x00ff'::bytea AS bytes,
       '2024-03-01 05:30:00.000001+05:30'::timestamptz AS at, 0.1::float8 + 0.2 AS sum, 1.5::money AS price, $3 AS word`,
    ['9007199254740993', null, '日本語😀'],
  )
  expect(rows).toEqual([
    {
      big: '9007199254740993',
      yes: 't',
      nothing: null,
      day: '2024-03-01',
      bytes: '\\x00ff',
      at: '2024-03-01 00:00:00.000001+00',
      sum: '0.30000000000000004',
      price: '$1.50',
      word: '日本語😀',
    },
  ])
})

test('large values and results survive', async () => {
  const text = 'é'.repeat(2_000_000)
  expect((await db.query('SELECT $1::text AS text', [text]))[0].text === text).toBe(true)
  expect(await db.query('SELECT generate_series(1, 50000)')).toHaveLength(50_000)
})

test('a refused statement leaves the connection in step', async () => {
  for (let round = 0; round < 2; round++) {
    expect(await codeOf(db.query('SELEC'))).toBe('42601')
    expect(await codeOf(db.query(INSERT, ['x']))).toBe('22P02')
    expect(await codeOf(db.query('SELECT 1 / $1::int', ['0']))).toBe('22012')
    expect(await codeOf(db.script('SELECT 1; SELECT 1 / 0'))).toBe('22012')
    expect(await db.query('SELECT 1 / $1::int AS n', ['1'])).toEqual([{ n: '1' }])
  }
})

test('a lone statement that is refused as it commits is a rejection', async () => {
  expect(await codeOf(db.query('INSERT INTO part VALUES (7) RETURNING item_id'))).toBe('23503')
})

test('a transaction takes no connection until its first query', async () => {
  const tx = db.begin()
  expect(await ids()).toEqual([])
  expect(tx.started).toBe(false)
  await tx.commit()
})

test('transactions are serializable unless told otherwise', async () => {
  const show = (options, name) =>
    db.transaction(async (tx) => (await tx.query(`SHOW ${name}`))[0][name], options)
  expect(await show(undefined, 'transaction_isolation')).toBe('serializable')
  expect(await show({ isolation: 'read committed' }, 'transaction_isolation')).toBe('read committed')
  expect(await show({ readOnly: true }, 'transaction_read_only')).toBe('on')
  expect(await show({ unlimited: true }, 'lock_timeout')).toBe('0')
  expect(await show({}, 'lock_timeout')).toBe(db.embedded ? '0' : '2s')
})

test('a commit sent behind a failing statement rejects with that failure', async () => {
  const tx = db.begin()
  const sent = [tx.query(INSERT, ['1']), tx.query(INSERT, ['1']), tx.query('SELECT 22'), tx.commit()]
  expect(await Promise.all(sent.map(codeOf))).toEqual(['no error', '23505', '23505', '23505'])
  expect(await ids()).toEqual([])
  expect(await db.query('SELECT 22')).toHaveLength(1)
})

test('a commit after a swallowed failure rejects', async () => {
  const work = async (tx) => {
    await tx.query(INSERT, ['1'])
    await tx.query(INSERT, ['1']).catch(() => {})
  }
  expect(await codeOf(db.transaction(work))).toBe('23505')
  expect(await ids()).toEqual([])
})

test('a commit that a deferred constraint refuses rejects', async () => {
  expect(await codeOf(db.transaction((tx) => tx.query('INSERT INTO part VALUES (7)')))).toBe('23503')
})

test('a return to a savepoint recovers, even when sent with the failing statement', async () => {
  const tx = db.begin()
  tx.query(INSERT, ['1'])
  tx.query('SAVEPOINT s')
  const failing = tx.query(INSERT, ['1'])
  tx.query('ROLLBACK TO SAVEPOINT s')
  tx.query(INSERT, ['2'])
  await tx.commit()
  expect(await codeOf(failing)).toBe('23505')
  expect(await ids()).toEqual(['1', '2'])
})

test('nothing runs on a transaction that has ended', async () => {
  for (const end of ['commit', 'rollback']) {
    const tx = db.begin()
    await tx.query('SELECT 1')
    await tx[end]()
    await expect(tx.query(INSERT, ['1'])).rejects.toThrow('has ended')
    await tx.rollback()
    if (end === 'rollback') await expect(tx.commit()).rejects.toThrow('rolled back')
  }
  expect(await ids()).toEqual([])
})

test('a statement dropped by its signal takes its transaction with it', async () => {
  const tx = db.begin()
  await tx.query(INSERT, ['1'])
  tx.query(INSERT, ['2'], { signal: AbortSignal.abort(new Error('gave up')) })
  await expect(tx.commit()).rejects.toThrow('gave up')
  expect(await ids()).toEqual([])
})

test('a full pool serves waiters in order, and lets one leave', async () => {
  const holder = db.begin()
  await holder.query('SELECT 1')
  const order = []
  const leaving = new AbortController()
  const waiters = ['1', '2', '3', '4'].map((id) =>
    db.query(INSERT, [id], id === '2' ? { signal: leaving.signal } : {}).then(() => order.push(id)),
  )
  leaving.abort(new Error('left'))
  await expect(waiters[1]).rejects.toThrow('left')
  await holder.commit()
  await Promise.allSettled(waiters)
  expect(order).toEqual(['1', '3', '4'])
  expect(await ids()).toEqual(['1', '3', '4'])
})

test('prepared statements are reused, and bounded', async () => {
  const count = async (like) =>
    Number(
      (await db.query('SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE $1', [like]))[0]
        .count,
    )
  for (let n = 0; n < 3; n++) await db.query('SELECT 1 AS kept')
  await db.query('SELECT 1 AS unkept', [], { unprepared: true })
  expect([await count('% kept'), await count('% unkept')]).toEqual([1, 0])
  await db.transaction((tx) => Promise.all(Array.from({ length: 600 }, (_, n) => tx.query(`SELECT ${n}`))))
  expect(await count('%')).toBeLessThan(260)
})

test('a prepared statement outlives a change to its table', async () => {
  const read = 'SELECT * FROM shape'
  await db.script('CREATE TABLE shape (a int); INSERT INTO shape VALUES (1)')
  await db.query(read)
  await db.query('ALTER TABLE shape ADD b int')
  expect(await db.query(read)).toEqual([{ a: '1', b: null }])
  await db.query('ALTER TABLE shape DROP b')
  expect(await db.transaction((tx) => tx.query(read))).toEqual([{ a: '1' }])

  await db.query('ALTER TABLE shape ADD c int')
  const midway = async (tx) => (await tx.query('SELECT 1')) && tx.query(read)
  expect(await codeOf(db.transaction(midway))).toBe('40001')
  expect(await db.transaction(midway)).toEqual([{ a: '1', c: null }])
})
