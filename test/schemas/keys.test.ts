import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { admin, startIntrospected } from '../catalog/support.ts'
import { onPostgres } from '../support/database.ts'
import { openTransports } from '../support/transports.ts'

/** A key's type, a value as it is stored, and the same value in another spelling. */
const SPELLINGS = [
  ['numeric', '1.50', '1.5'],
  ['numeric', '20', '20.000'],
  ['numeric(6,2)', '3.00', '3'],
  ['uuid', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'],
  ['char(5)', 'ab', 'ab   '],
  ['interval', '1 day', '24 hours'],
  ['float8', '-0', '0'],
  ['timestamptz', '2026-01-01T00:00:00Z', '2026-01-01T05:30:00+05:30'],
  ['numeric[]', ['1.0', '2'], ['1', '2.00']],
  ...(onPostgres ? [['citext', 'Bob@Example.com', 'bob@example.COM']] : []),
].map(([type, stored, other], index) => ({ type, stored, other, object: `keyed_${index}` }))

const SQL = `${onPostgres ? 'CREATE EXTENSION citext;' : ''}
  ${SPELLINGS.map(({ type, object }) => `CREATE TABLE ${object} (id ${type} PRIMARY KEY, note text);`).join('')}
  CREATE TABLE pair (a numeric, b text, note text, PRIMARY KEY (a, b));
  CREATE TABLE path (id integer[] PRIMARY KEY, note text);

  CREATE TABLE tag (id integer PRIMARY KEY, name text UNIQUE);
  CREATE TABLE tagging (post integer, tag text DEFAULT 'none' REFERENCES tag (name) ON UPDATE CASCADE ON DELETE SET DEFAULT,
    note text, PRIMARY KEY (post, tag));
  CREATE TABLE vote (post integer, tag text, voter integer, PRIMARY KEY (post, tag, voter),
    FOREIGN KEY (post, tag) REFERENCES tagging ON UPDATE CASCADE ON DELETE CASCADE);
  INSERT INTO tag VALUES (0, 'none'), (1, 'red'), (2, 'blue');
  INSERT INTO tagging VALUES (1, 'red', 'first'), (2, 'red', NULL), (1, 'blue', NULL);
  INSERT INTO vote VALUES (1, 'red', 7), (1, 'red', 8), (1, 'blue', 7)`

let app
let audit
beforeAll(async () => {
  app = await startIntrospected(SQL)
  audit = app.engine.audit
})
afterAll(() => app.close())

async function run(tool, args) {
  const result = await app.engine.tools.executor.execute(tool, args, { subject: admin })
  expect(result.isError, result.content[0].text).toBeFalsy()
  return result.callId
}
const now = async () => (await app.sql(`SELECT to_json(clock_timestamp()) #>> '{}' AS now`))[0].now
const actions = async (object, id) => (await audit.history(object, id)).rows.map(({ action }) => action)

describe('a key with several spellings', () => {
  const pair = { type: 'two fields', object: 'pair', stored: { a: '1.0', b: 'x' }, other: { a: '1', b: 'x' } }
  test.each([...SPELLINGS, pair])('$type: $stored is $other', async ({ object, stored, other }) => {
    const keyed = (id, note) => ({ ...(object === 'pair' ? id : { id }), note })
    await run('create_record', { object, data: keyed(stored, 'secret one') })
    const first = await now()
    await run('update_record', { object, id: other, changes: { note: 'secret two' } })
    await run('delete_record', { object, id: other })
    const gone = await now()
    expect(await actions(object, other)).toEqual(['delete', 'update', 'create'])
    await run('create_record', { object, data: keyed(other, 'secret three') })

    for (const id of [stored, other]) {
      expect(await actions(object, id)).toEqual(['create', 'delete', 'update', 'create'])
      expect(await audit.asOf(object, id, first)).toMatchObject({ note: 'secret one' })
      expect(await audit.asOf(object, id, gone)).toBeNull()
    }
    await run('update_record', { object, id: stored, changes: { note: 'secret four' }, dry_run: true })
    await audit.redact(object, other)
    expect(await app.sql(`SELECT id FROM weavekit_audit e WHERE e::text LIKE '%secret%'`)).toEqual([])
    expect(await audit.verify()).toMatchObject({ ok: true })
  })

  test.skipIf(!onPostgres)('text under a case-blind collation', async ({ skip, onTestFinished }) => {
    const icu = await app.sql("SELECT 1 FROM pg_collation WHERE collname = 'und-x-icu'")
    skip(icu.length === 0, 'This PostgreSQL was built without ICU.')
    const blind = await startIntrospected(`
      CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
      CREATE TABLE login (id text COLLATE blind PRIMARY KEY)`)
    onTestFinished(() => blind.close())
    await blind.call(admin, 'create_record', { object: 'login', data: { id: 'Bob' } })
    expect((await blind.engine.audit.history('login', 'BOB')).rows).toMatchObject([{ action: 'create' }])
  })

  test('a neighbouring decimal is another record', async () => {
    for (const id of ['7', '7.5', '7.05', '70'])
      await run('create_record', { object: 'keyed_0', data: { id } })
    for (const id of ['7.0', '7.50', '70']) expect(await actions('keyed_0', id)).toEqual(['create'])
  })
})

test('an array is an id through every transport', async () => {
  const transports = await openTransports(app, admin)
  for (const [index, transport] of ['mcp', 'rest', 'host', 'dataAccess'].entries()) {
    const key = [index, 2]
    const id = transport === 'rest' ? JSON.stringify(key) : key
    const call = (tool, args) => transports[transport](tool, { object: 'path', ...args })
    await call('create_record', { data: { id: key } })
    expect(await call('update_record', { id, changes: { note: transport } })).toEqual({
      id: key,
      note: transport,
    })
    expect(await call('get_record', { id })).toEqual({ id: key, note: transport })
    expect(await call('delete_record', { id })).toEqual({ deleted: true })
    expect(await actions('path', id)).toEqual(['delete', 'update', 'create'])
  }
  await transports.close()
})

describe("a cascade that changes its rows' own keys", () => {
  const dump = () =>
    app.sql(
      'SELECT t::text FROM tag t UNION SELECT t::text FROM tagging t UNION SELECT t::text FROM vote t ORDER BY 1',
    )
  const rename = (id, name) => ({ op: 'update', object: 'tag', id, changes: { name } })
  const moves = (changes) =>
    changes
      .filter(({ cascade }) => cascade)
      .map(({ operation, object, before, after }) => `${operation} ${object} ${before.tag} ${after.tag}`)

  test('is previewed', async () => {
    const { changes } = await app.call(admin, 'batch_records', {
      operations: [rename(1, 'pink')],
      dry_run: true,
    })
    expect(moves(changes)).toEqual(
      ['tagging', 'tagging', 'vote', 'vote'].map((object) => `update ${object} red pink`),
    )
  })

  test.each([
    ['a rename', [rename(1, 'pink')]],
    ['a swap', [rename(1, 'spare'), rename(2, 'red'), rename(1, 'blue')]],
    ['SET DEFAULT', [{ op: 'delete', object: 'tag', id: 1 }]],
    [
      'a rename among other writes to the moved row',
      [
        { op: 'update', object: 'tagging', id: { post: 1, tag: 'red' }, changes: { note: 'second' } },
        rename(1, 'pink'),
        { op: 'update', object: 'tagging', id: { post: 1, tag: 'pink' }, changes: { note: 'third' } },
        { op: 'delete', object: 'vote', id: { post: 1, tag: 'pink', voter: 7 } },
        { op: 'delete', object: 'tag', id: 1 },
      ],
    ],
  ])('%s is undone, and so is its undo', async (_name, operations) => {
    const original = await dump()
    let callId = await run('batch_records', { operations })
    const changed = await dump()
    expect(changed).not.toEqual(original)
    for (const state of [original, changed, original]) {
      callId = (await audit.undo({ callId }, { subject: admin })).callId
      expect(await dump()).toEqual(state)
    }
  })

  test('shows under both keys, each for its own time, in the history and to a backtest', async () => {
    const [old, moved] = ['blue', 'navy'].map((tag) => ({ post: 1, tag }))
    const from = await now()
    await run('get_record', { object: 'tag', id: 2 })
    const callId = await run('batch_records', { operations: [rename(2, 'navy')] })
    const later = await now()
    for (const id of [old, moved])
      expect((await audit.history('tagging', id)).rows[0]).toMatchObject({ callId })
    expect(await audit.asOf('tagging', old, from)).toMatchObject(old)
    expect(await audit.asOf('tagging', moved, from)).toBeNull()
    expect(await audit.asOf('tagging', old, later)).toBeNull()
    expect(await audit.asOf('tagging', moved, later)).toMatchObject(moved)

    let seen
    async function decide({ dataAccess }) {
      seen = (await dataAccess.find('tagging', { filter: { post: 1 } })).rows.map(({ tag }) => tag)
      return { allow: true }
    }
    await audit.backtest([{ name: 'looks', decide }], { from, tool: 'get_record' })
    expect(seen).toEqual(['blue', 'red'])

    await audit.redact('tagging', moved)
    expect((await audit.history('tagging', old)).rows[0]).toMatchObject({ callId, after: null })
    expect(await audit.verify()).toMatchObject({ ok: true })
  })
})
