import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { createEmbeddedDatabase, onPostgres } from '../support/database.ts'
import { NODE_FLAGS } from '../support/node-flags.ts'
import { codeOf, open } from './support.ts'

const HOLDER = `
  import { codeOf, open } from ${JSON.stringify(new URL('./support.ts', import.meta.url).href)}
  const db = await open(process.argv[1])
  await db.script('CREATE TABLE note (text text)')
  await db.query("INSERT INTO note VALUES ('committed')")
  await db.begin().query("INSERT INTO note VALUES ('not committed')")
  console.log('ready')
  setTimeout(() => {}, 100_000)`

describe.skipIf(onPostgres)('the embedded database', () => {
  let database

  beforeAll(async () => (database = await createEmbeddedDatabase()))
  afterAll(() => database.drop())

  test('admits one process, and opens again with its commits after kill -9', async () => {
    const holder = spawn(
      process.execPath,
      [...NODE_FLAGS, '--input-type=module', '-e', HOLDER, database.url],
      {
        stdio: ['ignore', 'pipe', 'inherit'],
      },
    )
    try {
      await once(holder.stdout, 'data')
      await expect(open(database.url)).rejects.toThrow(`in use by process ${holder.pid}`)
    } finally {
      holder.kill('SIGKILL')
      await once(holder, 'exit')
    }
    const db = await open(database.url)
    expect(await db.query('SELECT text FROM note')).toEqual([{ text: 'committed' }])
    await expect(open(database.url)).rejects.toThrow('another engine in this process')
    await db.close()
  })

  test('syncs to disk at every commit, and takes its upkeep', async () => {
    const db = await open(database.url)
    await db.query('CREATE TABLE tick (n int)')
    const fsync = vi.spyOn(fs, 'fsyncSync')
    syncBuiltinESMExports()
    for (let n = 0; n < 20; n++) await db.query('INSERT INTO tick VALUES (1)')
    expect(fsync.mock.calls.length).toBeGreaterThanOrEqual(20)
    fsync.mockRestore()
    syncBuiltinESMExports()
    await db.query('VACUUM ANALYZE')
    await db.query('CHECKPOINT')
    await db.close()
  })

  test('has no timeout that could end its only session', async () => {
    const db = await open(database.url)
    expect(
      await db.query(
        "SELECT name FROM pg_settings WHERE name ~ '(statement|session)_timeout$' AND setting <> '0'",
      ),
    ).toEqual([])
    await db.close()
  })

  test('refuses runaway recursion, and after a crash comes back with only what was committed', async () => {
    const db = await open(database.url)
    await db.script(`CREATE TABLE kept (n int); INSERT INTO kept VALUES (1);
      CREATE FUNCTION endless() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN endless(); END'`)
    expect(await codeOf(db.query('SELECT endless()'))).toBe('54001')

    const tx = db.begin()
    await tx.query('INSERT INTO kept VALUES (2)')
    void tx.query('SELECT repeat($1, 1000000)::jsonb', ['['])
    expect(await codeOf(tx.commit())).toBe('engine.outcomeUnknown')
    expect(await db.query('SELECT n FROM kept')).toEqual([{ n: '1' }])
    await db.close()
  })

  test('starts afresh where its first start was cut short', async () => {
    const folder = join(database.url.slice('pglite:'.length), 'new', 'データ')
    fs.mkdirSync(folder, { recursive: true })
    for (const name of ['weave-creating', 'PG_VERSION']) fs.writeFileSync(join(folder, name), '')
    const db = await open(`pglite:${folder}`)
    expect(await db.query('SELECT 1 AS one')).toEqual([{ one: '1' }])
    await db.close()
  })
})
