import { execFileSync } from 'node:child_process'
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { DEFAULT_LIMITS } from '../../src/contract/limits.ts'
import { openDatabase } from '../../src/db/open.ts'
import { onPostgres } from '../support/database.ts'
import { findProgram, runSql, startPostgres, waitFor } from '../support/servers.mjs'
import { codeOf, open, silentLog } from './support.ts'

function selfSigned(name) {
  const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout - -days 2 -subj /CN=${name}`
  const pem = execFileSync('openssl', [...args.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1'], {
    stdio: 'pipe',
  })
  const [key, cert] = pem.toString().split(/(?=-----BEGIN CERTIFICATE)/)
  return { key, cert }
}

describe.runIf(onPostgres && findProgram('initdb') && findProgram('openssl'))(
  "a server of the test's own",
  () => {
    let server, authority, client

    beforeAll(async () => {
      authority = selfSigned('database')
      client = selfSigned('by_certificate')
      server = await startPostgres({
        settings: { ssl: 'on', ssl_ca_file: 'clients.crt' },
        files: {
          'server.crt': authority.cert,
          'server.key': authority.key,
          'clients.crt': client.cert,
          'pg_hba.conf': `host all postgres,few 127.0.0.1/32 trust
          hostssl all by_password 127.0.0.1/32 scram-sha-256
          hostssl all by_certificate 127.0.0.1/32 cert`,
        },
      })
      await runSql(
        server.url,
        `CREATE ROLE by_password LOGIN PASSWORD 'p#ss/w?rd@%'; CREATE ROLE by_certificate LOGIN;
       CREATE ROLE few LOGIN CONNECTION LIMIT 2; CREATE TABLE item (id int)`,
      )
    })
    afterAll(() => server?.stop())

    const as = (user) => server.url.replace('postgres@', `${user}@`)
    const withPassword = () => as(`by_password:${encodeURIComponent('p#ss/w?rd@%')}`)
    const waitingOn = (event) =>
      waitFor(
        event,
        async () =>
          (await runSql(server.url, 'SELECT FROM pg_stat_activity WHERE wait_event = $1', [event]))[0],
      )

    async function connect(url, database = {}) {
      const db = await open(url, { database })
      onTestFinished(() => db.close())
      return db
    }

    const isEncrypted = async (db) =>
      (await db.query('SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'))[0].ssl

    test('TLS verifies the server against the given authority', async () => {
      expect(await isEncrypted(await connect(withPassword(), { tls: { ca: authority.cert } }))).toBe('t')
      await expect(connect(withPassword(), { tls: true })).rejects.toThrow('database.tls.ca')
      await expect(connect(withPassword(), { tls: { ca: client.cert } })).rejects.toThrow('certificate')
      await expect(connect(withPassword())).rejects.toThrow('set database.tls')
    })

    test('the URL may ask for TLS, and database.tls outranks it', async () => {
      expect(await isEncrypted(await connect(`${server.url}?sslmode=no-verify`))).toBe('t')
      expect(
        await isEncrypted(await connect(`${server.url}?sslmode=disable`, { tls: { ca: authority.cert } })),
      ).toBe('t')
      await expect(connect(`${server.url}?sslmode=no-verify`, { tls: true })).rejects.toThrow('certificate')
    })

    test('a client certificate logs in, and its statements can be cancelled', async () => {
      const db = await connect(as('by_certificate'), { tls: { ca: authority.cert, ...client } })
      const stop = new AbortController()
      const running = db.query('SELECT pg_sleep(600)', [], { signal: stop.signal })
      await waitingOn('PgSleep')
      stop.abort()
      await expect(running).rejects.toThrow('user request')
    })

    test('a wrong password is named as the cause, and not repeated', async () => {
      const error = await connect(as('by_password:hunter2'), { tls: { ca: authority.cert } }).catch((e) => e)
      expect(error.message).toContain('password authentication failed')
      expect(error.message).not.toContain('hunter2')
    })

    test('a server that is out of slots serves everyone through the connections it gave', async () => {
      const db = await connect(as('few'))
      await Promise.all(Array.from({ length: 30 }, () => db.query('SELECT pg_sleep(0.02)')))
      expect(
        await db.query("SELECT count(*) <= 2 AS few FROM pg_stat_activity WHERE usename = 'few'"),
      ).toEqual([{ few: 't' }])
    })

    test('a connect that failed is tried again for a caller who waits', async () => {
      await runSql(server.url, 'ALTER ROLE few CONNECTION LIMIT 1')
      onTestFinished(() => runSql(server.url, 'ALTER ROLE few CONNECTION LIMIT 2'))
      await waitFor(
        'earlier sessions to end',
        async () =>
          (await runSql(server.url, "SELECT FROM pg_stat_activity WHERE usename = 'few'")).length === 0,
      )
      const warn = vi.fn()
      const settings = {
        databaseUrl: as('few'),
        database: {},
        systemSchema: undefined,
        limits: DEFAULT_LIMITS,
      }
      const db = await openDatabase(settings, { ...silentLog, warn })
      onTestFinished(() => db.close())
      const holder = db.begin()
      await holder.query('SELECT 1')
      const waiting = db.query('SELECT 1 AS one')
      await waitFor('the connect to fail', () => warn.mock.calls.length > 0)
      await runSql(server.url, 'ALTER ROLE few CONNECTION LIMIT 2')
      expect(await waiting).toEqual([{ one: '1' }])
      await holder.rollback()
    })

    test('after a restart under an idle pool, the next call works', async () => {
      const db = await connect(server.url)
      await Promise.all([1, 2, 3].map(() => db.query('SELECT pg_sleep(0.05)')))
      await server.shutDown()
      expect(await codeOf(db.query('INSERT INTO item VALUES (1)'))).toBe('engine.unavailable')
      await server.start()
      await db.query('INSERT INTO item VALUES (2)')
      await server.crash()
      await server.start()
      expect(await db.query('SELECT id FROM item')).toEqual([{ id: '2' }])
    })

    test('a commit that is cancelled while it waits for the standby is not acknowledged', async () => {
      await runSql(server.url, "ALTER SYSTEM SET synchronous_standby_names = 'absent'")
      await server.shutDown()
      await server.start()
      const tx = (await connect(server.url)).begin()
      await tx.query('INSERT INTO item VALUES (3)')
      const committing = codeOf(tx.commit())
      await waitingOn('SyncRep')
      await tx.rollback()
      expect(await committing).toBe('engine.outcomeUnknown')
    })
  },
)
