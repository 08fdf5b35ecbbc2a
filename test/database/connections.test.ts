import pg from 'pg'
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest'
import { sqlErrorOf } from '../../src/db/failures.ts'
import { clientConfig } from '../../src/db/server-address.ts'
import { ensureSystemTables } from '../../src/db/system-tables.ts'
import { createTestDatabase, onPostgres } from '../support/database.ts'
import { findProgram, freePort, runSql, startPgBouncer, startRelay, waitFor } from '../support/servers.mjs'
import { codeOf, open } from './support.ts'

describe('a URL that cannot be used', () => {
  const passwords = ['hunter#secret', '5432#secret', 'hunter/secret', '12/secret', '12?secret', 'secret%ff']
  test.each(passwords)('password %s: explains encoding, and hides the password', async (password) => {
    const error = await open(`postgres://app:${password}@127.0.0.1:${await freePort()}/shop`).catch((e) => e)
    expect(error.message).toContain('# is %23')
    expect(`${error.stack} ${JSON.stringify(error)} ${error.cause}`).not.toMatch(/hunter|secret/)
  })

  test('another kind of database is named as the cause', async () => {
    await expect(open('mysql://app:secret@127.0.0.1/shop')).rejects.toThrow('unknown kind')
  })

  test.each(['127.0.0.1:1,127.0.0.1:2', '127.0.0.1,127.0.0.1'])(
    'the hosts %s are named as the cause',
    async (hosts) => {
      await expect(open(`postgres://app:a,b@${hosts}/shop`)).rejects.toThrow('several hosts')
    },
  )

  test('a server that is not there is named, without the password', async () => {
    const port = await freePort()
    const error = await open(`postgres://app:secret@127.0.0.1:${port}/shop`).catch((e) => e)
    expect(error.message).toContain(`127.0.0.1:${port}/shop: connect ECONNREFUSED`)
    expect(error.message).not.toContain('secret')
  })
})

test("database.tls keeps its authority beside the URL's sslnegotiation", () => {
  const config = clientConfig('postgres://app@127.0.0.1/shop?sslnegotiation=direct', { tls: { ca: 'ours' } })
  expect(new pg.Client(config)).toMatchObject({ ssl: { ca: 'ours' }, sslNegotiation: 'direct' })
})

describe.runIf(onPostgres)('on a server', () => {
  let database

  beforeAll(async () => {
    database = await createTestDatabase()
    await runSql(database.url, 'CREATE TABLE item (id int PRIMARY KEY)')
  })
  beforeEach(() => runSql(database.url, 'TRUNCATE item'))
  afterAll(() => database.drop())

  const INSERT = 'INSERT INTO item VALUES ($1)'
  const ids = async () => (await runSql(database.url, 'SELECT id FROM item ORDER BY id')).map((row) => row.id)
  const sleeping = () =>
    waitFor('the statement to run', async () => {
      const sql = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
      return (await runSql(database.url, sql)).length > 0
    })

  async function connect(front, options = {}) {
    const via = await front?.(database.url)
    const db = await open(via?.url ?? database.url, { database: { poolSize: 1 }, ...options })
    onTestFinished(async () => {
      await db.close()
      await via?.stop()
    })
    return { db, via }
  }

  const routes = [{ name: 'directly', front: undefined }]
  if (findProgram('pgbouncer')) routes.push({ name: 'through PgBouncer', front: startPgBouncer })

  describe.each(routes)('$name', ({ front }) => {
    test('a signal cancels the running statement, though the pool is full', async () => {
      const { db } = await connect(front, { limits: { statementTimeoutMs: 600_000 } })
      const stop = new AbortController()
      const running = codeOf(db.query('SELECT pg_sleep(600)', [], { signal: stop.signal }))
      await sleeping()
      stop.abort()
      expect(await running).toBe('57014')
      expect(await db.query('SELECT 1 AS one')).toEqual([{ one: '1' }])
    })

    test('a rollback cancels the running statement, and drops those behind it', async () => {
      const { db } = await connect(front, { limits: { statementTimeoutMs: 600_000 } })
      const tx = db.begin()
      await tx.query(INSERT, ['1'])
      const running = codeOf(tx.query('SELECT pg_sleep(600)'))
      await sleeping()
      const behind = tx.query(INSERT, ['2'])
      await tx.rollback()
      expect(await running).toBe('57014')
      await expect(behind).rejects.toThrow('rolled back')
      expect(await ids()).toEqual([])
    })

    test('a cancel that comes too late never hits the next statement', async () => {
      const { db } = await connect(front)
      for (let round = 0; round < 40; round++) {
        const stop = new AbortController()
        const racing = codeOf(db.query('SELECT 1', [], { signal: stop.signal }))
        const next = db.query('SELECT pg_sleep(0.01)')
        stop.abort()
        expect(['no error', '57014']).toContain(await racing)
        await next
      }
    })

    test('timeouts hold, inside and outside a transaction, unless lifted', async () => {
      const { db } = await connect(front, { limits: { statementTimeoutMs: 1_000, lockTimeoutMs: 50 } })
      expect(await codeOf(db.query('SELECT pg_sleep(600)'))).toBe('57014')
      expect(await codeOf(db.transaction((tx) => tx.query('SELECT pg_sleep(600)')))).toBe('57014')
      await db.transaction((tx) => tx.query('SELECT pg_sleep(1.1)'), { unlimited: true })

      const holder = (await connect()).db.begin()
      await holder.query(INSERT, ['1'])
      expect(await codeOf(db.query(INSERT, ['1']))).toBe('55P03')
      await holder.rollback()
    })
  })

  test.runIf(findProgram('pgbouncer'))(
    'a pooler needs no setting, and its other clients see none of ours',
    async () => {
      await runSql(
        database.url,
        `ALTER DATABASE ${new URL(database.url).pathname.slice(1)} SET TimeZone = 'Asia/Kolkata'`,
      )
      const { db, via } = await connect((url) => startPgBouncer(url, { poolSize: 1 }), {
        database: { poolSize: 6 },
      })
      await Promise.all([ensureSystemTables(db), ensureSystemTables(db)])
      const zone = "SELECT '2024-01-01 00:00+00'::timestamptz AS at"
      const answers = await Promise.all(
        Array.from({ length: 60 }, (_, id) =>
          id % 2
            ? db.query(zone)
            : db.transaction(async (tx) => (await tx.query(INSERT, [`${id}`])) && tx.query(zone)),
        ),
      )
      expect(new Set(answers.map(([row]) => row.at))).toEqual(new Set(['2024-01-01 00:00:00+00']))
      expect(await ids()).toHaveLength(30)
      const session = `SELECT current_setting('statement_timeout') AS timeout, current_setting('TimeZone') AS zone,
      (SELECT count(*) FROM pg_prepared_statements) AS prepared`
      expect(await runSql(via.url, session)).toEqual([{ timeout: '0', zone: 'Asia/Kolkata', prepared: '0' }])
    },
  )

  test('BEGIN shares a write with the first query, and COMMIT with the last', async () => {
    const { db, via } = await connect(startRelay)
    let writes = 0
    via.onWrite = () => {
      writes++
    }
    const tx = db.begin()
    await Promise.all([tx.query('SELECT 1'), Promise.resolve().then(() => tx.query('SELECT 2'))])
    await Promise.all([tx.query(INSERT, ['1']), tx.query(INSERT, ['2']), tx.commit()])
    expect(writes).toBe(2)
    expect(await ids()).toEqual([1, 2])
  })

  test('a connection whose server has become read-only is replaced', async () => {
    const { db } = await connect()
    await db.query('SET default_transaction_read_only = on')
    expect(await codeOf(db.query(INSERT, ['1']))).toBe('25006')
    await db.query(INSERT, ['2'])
    expect(await ids()).toEqual([2])
  })

  test('a changed table fails no call, however many connections had prepared for it', async () => {
    const { db } = await connect(undefined, { database: { poolSize: 8 } })
    await db.script('CREATE TABLE shape (a int); INSERT INTO shape VALUES (1)')
    const read = (tx) => tx.query('SELECT shape.* FROM shape, pg_sleep(0.1)')
    await Promise.all(Array.from({ length: 16 }, () => db.transaction(read)))
    await db.query('ALTER TABLE shape ADD b int')
    expect(await db.transaction(read)).toEqual([{ a: '1', b: null }])
  })

  test('the wait on a full pool is bounded', async () => {
    const { db } = await connect(undefined, { limits: { statementTimeoutMs: 500 } })
    const holder = db.begin()
    await holder.query('SELECT 1')
    expect(await codeOf(db.query('SELECT 1'))).toBe('engine.overloaded')
    await holder.rollback()
  })

  describe('a connection that is lost', () => {
    const cutOnce = (via, when) => {
      via.onWrite = () => {
        via.onWrite = undefined
        return when
      }
    }

    test.each([
      ['before', []],
      ['after', [2, 3]],
    ])('%s the commit reaches the server leaves the outcome unknown', async (when, stored) => {
      const { db, via } = await connect(startRelay)
      cutOnce(via, when)
      const error = await db.query(INSERT, ['2']).catch((e) => e)
      expect([error.code, sqlErrorOf(error)]).toEqual(['engine.outcomeUnknown', undefined])

      const tx = db.begin()
      await tx.query('SELECT 1')
      cutOnce(via, when)
      const sent = [tx.query(INSERT, ['3']), tx.commit()]
      expect(await Promise.all(sent.map(codeOf))).toEqual(['engine.outcomeUnknown', 'engine.outcomeUnknown'])
      expect(await ids()).toEqual(stored)
    })

    test('in the middle of a transaction surely commits nothing', async () => {
      const { db, via } = await connect(startRelay)
      const tx = db.begin()
      await tx.query(INSERT, ['1'])
      cutOnce(via, 'after')
      expect(await codeOf(tx.query(INSERT, ['2']))).toBe('engine.unavailable')
      expect(await codeOf(tx.commit())).toBe('engine.unavailable')
      expect(await ids()).toEqual([])
    })

    test('under a read, or the first round of a transaction, goes unnoticed', async () => {
      const { db, via } = await connect(startRelay)
      cutOnce(via, 'after')
      expect(await db.query('SELECT 1 AS one')).toEqual([{ one: '1' }])
      cutOnce(via, 'after')
      await db.transaction((tx) => tx.query(INSERT, ['1']))
      expect(await ids()).toEqual([1])
    })

    test('because the backend was terminated during a write is not taken for a refusal', async () => {
      const { db } = await connect()
      const writing = codeOf(db.query('INSERT INTO item SELECT 1 FROM pg_sleep(600)'))
      await sleeping()
      await runSql(
        database.url,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
      )
      expect(await writing).toBe('engine.outcomeUnknown')
    })
  })
})
