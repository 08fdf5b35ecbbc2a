import { randomBytes } from 'node:crypto'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { MIGRATIONS } from '../../src/db/migrations/index.ts'
import { ensureSystemTables, systemTablesSql } from '../../src/db/system-tables.ts'
import { createTestDatabase, onPostgres } from '../support/database.ts'
import { open } from './support.ts'

let database

beforeAll(async () => (database = await createTestDatabase()))
afterAll(() => database.drop())

async function connect(systemSchema) {
  const db = await open(database.url, { systemSchema })
  onTestFinished(() => db.close())
  return db
}

const versions = async (db) =>
  (await db.query(`SELECT version FROM ${db.table('migrations')} ORDER BY 1`)).map((row) =>
    Number(row.version),
  )
const ALL_VERSIONS = MIGRATIONS.map((step) => step.version)

test('they are made once, in systemSchema alone, and a newer database is refused', async () => {
  const db = await connect(`Odd "schema'.$$`)
  await ensureSystemTables(db)
  expect(await versions(db)).toEqual(ALL_VERSIONS)
  expect(await db.query("SELECT FROM pg_tables WHERE schemaname = 'public'")).toEqual([])

  await db.query('SET default_transaction_read_only = on')
  await ensureSystemTables(db)
  await db.query('RESET default_transaction_read_only')

  await db.query(`INSERT INTO ${db.table('migrations')} VALUES (1000)`)
  await expect(ensureSystemTables(db)).rejects.toThrow('newer release')
})

test('the printed SQL does the same, and closes them to roles that get every new table', async () => {
  const db = await connect('hosted')
  const role = `anon_${randomBytes(6).toString('hex')}`
  await db.script(`
    CREATE ROLE ${role}; CREATE SCHEMA hosted;
    ALTER DEFAULT PRIVILEGES IN SCHEMA hosted GRANT ALL ON TABLES TO ${role}, PUBLIC;
    ALTER DEFAULT PRIVILEGES IN SCHEMA hosted GRANT ALL ON SEQUENCES TO ${role}, PUBLIC;
    CREATE TABLE hosted.customer (id int)`)
  try {
    await db.script((await systemTablesSql(db)).join(';\n'))
    expect(await systemTablesSql(db)).toEqual([])
    const reachable = await db.query(
      `SELECT relname FROM pg_class WHERE relnamespace = 'hosted'::regnamespace AND relkind IN ('r', 'S')
       AND has_table_privilege($1, oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')`,
      [role],
    )
    expect(reachable).toEqual([{ relname: 'customer' }])
  } finally {
    await db.script(`DROP OWNED BY ${role}; DROP ROLE ${role}`)
  }
})

test.runIf(onPostgres)('engines that start together make them once', async () => {
  const engines = await Promise.all([1, 2, 3, 4].map(() => connect('raced')))
  await Promise.all(engines.map(ensureSystemTables))
  expect(await versions(engines[0])).toEqual(ALL_VERSIONS)
})

test.runIf(onPostgres)(
  'they are still found when another schema comes first on the search path',
  async () => {
    await ensureSystemTables(await connect('first_home'))
    const db = await open(
      `${database.url}${database.url.includes('?') ? '&' : '?'}options=-csearch_path%3Dpublic,first_home`,
    )
    onTestFinished(() => db.close())
    expect(await systemTablesSql(db)).toEqual([])
  },
)
