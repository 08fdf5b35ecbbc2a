import { expect, test } from 'vitest'
import { migrateObjects } from '../../src/catalog/migrate.ts'
import { id, load, projectOf, useDatabase } from './support.ts'

const opened = useDatabase()

async function migrate(objects, options?) {
  const { files, problems } = await load(opened.db, projectOf(objects))
  expect(problems).toEqual([])
  return migrateObjects(opened.db, files, options)
}

const list = async (sql) => (await opened.db.query(sql)).map((row) => Object.values(row).join(' '))
const columnsOf = (table) =>
  list(`SELECT attname, format_type(atttypid, atttypmod) || CASE WHEN attnotnull THEN '!' ELSE '' END
        FROM pg_attribute WHERE attrelid = '${table}'::regclass AND attnum > 0 ORDER BY attnum`)
const tables = () => list(`SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1`)

test('creates each declared type, with keys and defaults that fill themselves in', async () => {
  const fields = [
    { name: 'id', type: 'string', primary: true },
    { name: 'status', type: 'enum', options: ['open', "it's \\"], default: "it's \\", required: true },
    { name: 'tags', type: 'string[]', default: ['a,b'] },
    { name: 'counts', type: 'array', items: { type: 'integer' } },
    { name: 'price', type: 'decimal', sqlType: 'numeric(6,2)', default: 1.5 },
    { name: 'twice', type: 'decimal', generated: 'price * 2' },
    { name: 'host', type: 'other', sqlType: 'inet', defaultSql: "'::1'" },
    { name: 'doc', type: 'json', default: { a: [1] } },
    { name: 'made', column: 'Made At', type: 'timestamptz', stamp: 'create', description: "When it's made" },
  ]
  const objects = { thing: { fields }, counted: { schema: 'New Schema', fields: [id] } }
  expect((await migrate(objects)).createdTables).toEqual(['New Schema.counted', 'public.thing'])
  expect(await columnsOf('thing')).toEqual([
    ...['id text!', 'status text!', 'tags text[]', 'counts integer[]', 'price numeric(6,2)', 'twice numeric'],
    ...['host inet', 'doc jsonb', 'Made At timestamp with time zone'],
  ])
  expect(await opened.db.query('INSERT INTO thing DEFAULT VALUES RETURNING *')).toMatchObject([
    {
      id: expect.stringMatching(/^[\da-f-]{36}$/),
      status: "it's \\",
      tags: '{"a,b"}',
      twice: '3.00',
      host: '::1',
      doc: '{"a": [1]}',
    },
  ])
  expect(await list('INSERT INTO "New Schema".counted DEFAULT VALUES RETURNING id')).toEqual(['1'])
  expect((await migrate(objects)).statements).toEqual([])
})

test("relations take their target's type, may form a ring, and are indexed along with markers", async () => {
  const relation = (name, target, more = {}) => ({ name, type: 'relation', target, ...more })
  await migrate({
    badge: { fields: [relation('person_id', 'person', { primary: true, onDelete: 'cascade' })] },
    person: { fields: [{ ...id, type: 'uuid' }, relation('team_code', 'team', { targetField: 'code' })] },
    scan: { key: ['badge_id', 'id'], fields: [id, relation('badge_id', 'badge')] },
    team: {
      fields: [
        id,
        { name: 'code', type: 'bigint', unique: true },
        relation('lead_id', 'person'),
        { name: 'org', type: 'string', tenant: true },
      ],
    },
  })
  expect(await columnsOf('scan')).toEqual(['id integer!', 'badge_id uuid!'])
  expect(
    await list(`SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'f' ORDER BY conname`),
  ).toEqual([
    'FOREIGN KEY (person_id) REFERENCES person(id) ON DELETE CASCADE',
    'FOREIGN KEY (team_code) REFERENCES team(code)',
    'FOREIGN KEY (badge_id) REFERENCES badge(person_id)',
    'FOREIGN KEY (lead_id) REFERENCES person(id)',
  ])
  expect(
    await list(
      `SELECT substring(indexdef, '\\(.*') FROM pg_indexes WHERE tablename IN ('scan', 'team') ORDER BY indexname`,
    ),
  ).toEqual(['(badge_id, id)', '(code)', '(lead_id)', '(org)', '(id)'])
})

test('adds columns to a table with rows, and never drops or retypes', async () => {
  await opened.db.script(
    `CREATE TABLE thing (id integer PRIMARY KEY, n integer, old text); INSERT INTO thing VALUES (1, 2, 'kept')`,
  )
  const fields = [
    id,
    { name: 'n', type: 'string' },
    { name: 'title', type: 'string', required: true },
    { name: 'done', type: 'boolean', required: true, default: false },
  ]
  expect((await migrate({ thing: { fields } })).addedColumns).toEqual([
    'public.thing.title',
    'public.thing.done',
  ])
  expect(await columnsOf('thing')).toEqual([
    'id integer!',
    'n integer',
    'old text',
    'title text',
    'done boolean!',
  ])
  expect(await opened.db.query('TABLE thing')).toEqual([
    { id: '1', n: '2', old: 'kept', title: null, done: 'f' },
  ])
})

test('a dry run and a failure both change nothing', async () => {
  expect((await migrate({ a: { fields: [id] } }, { dryRun: true })).statements).toHaveLength(1)
  const unknownType = { fields: [id, { name: 'x', type: 'other', sqlType: 'no_such_type' }] }
  await expect(migrate({ a: { fields: [id] }, b: unknownType })).rejects.toThrow('no_such_type')
  await expect(
    migrate({ a: { fields: [id, { name: 'x', type: 'integer', generated: true }] } }),
  ).rejects.toThrow('SQL expression')
  expect(await tables()).toEqual([])
})

test('of several at once, one does the work', async () => {
  const results = await Promise.all([1, 2, 3].map(() => migrate({ a: { fields: [id] } })))
  expect(results.flatMap(({ createdTables }) => createdTables)).toEqual(['public.a'])
})

test('waits a bounded time for the lock on a table in use', async () => {
  await opened.db.script('CREATE TABLE busy (id integer PRIMARY KEY); INSERT INTO busy VALUES (1)')
  const waited = { name: 'waited', type: 'string', defaultSql: "current_setting('lock_timeout')" }
  await migrate({ busy: { fields: [id, waited] } })
  expect(await list('SELECT waited FROM busy')).toEqual(['10s'])
})
