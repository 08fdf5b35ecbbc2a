import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { admin, FULL, startIntrospected } from '../catalog/support.ts'
import { onPostgres } from '../support/database.ts'
import { as, startEngine } from '../support/engine.ts'

const id = { name: 'id', type: 'integer', primary: true }
const owner = { name: 'owner', type: 'string', ownership: true }
const ann = as('ann', 'member')

/** The type of a parent's key, that of the link to it, the key of the row `n`, and a link that is no key. */
const LINKS = [
  ['uuid', 'text', 'md5(n::text)::uuid', `'junk'`],
  ['integer', 'varchar(30)', 'n', `'007'`],
  ['smallint', 'text', 'n', `'99999999999'`],
  ['bigint', 'text', 'n + 9223372036854770000', `'9999999999999999999'`],
  ['integer', 'numeric', 'n', '7.4'],
  ['integer[]', 'integer[]', 'ARRAY[3000 - n, 1]', `'{7}'`],
  ['char(8)', 'text', 'n', `'junk'`],
].map(([key, link, value, junk], index) => ({ key, link, value, junk, index }))

const SQL = `
  CREATE TABLE doc (id integer PRIMARY KEY, body json, list jsonb[]);
  CREATE TABLE log (line text);
  CREATE TABLE pay (id integer PRIMARY KEY, owner text, amount integer);
  CREATE RULE added AS ON INSERT TO pay DO ALSO INSERT INTO log VALUES ('added ' || NEW.id);
  CREATE RULE changed AS ON UPDATE TO pay WHERE NEW.amount >= 0 DO ALSO INSERT INTO log VALUES (OLD.amount || ' to ' || NEW.amount);
  CREATE RULE negative AS ON UPDATE TO pay WHERE NEW.amount < 0 DO INSTEAD NOTHING;
  CREATE RULE removed AS ON DELETE TO pay DO ALSO INSERT INTO log VALUES ('removed ' || OLD.id);
  CREATE TABLE routed (id integer PRIMARY KEY);
  CREATE RULE away AS ON INSERT TO routed WHERE NEW.id > 5 DO INSTEAD INSERT INTO log VALUES ('routed');
  CREATE TABLE node (id integer PRIMARY KEY, owner text, up text);
  INSERT INTO node VALUES (7, 'ann', NULL), (8, NULL, '7'), (9, NULL, 'junk'), (10, NULL, '007'), (11, NULL, '8');
  ${LINKS.map(
    ({ key, link, value, junk, index }) => `
    CREATE TABLE parent_${index} (id ${key} PRIMARY KEY, owner text);
    INSERT INTO parent_${index} SELECT ${value}, 'ann' FROM generate_series(1, 3000) n;
    CREATE TABLE child_${index} (id integer PRIMARY KEY, parent_id ${link});
    INSERT INTO child_${index} SELECT 1, (${value})::${link} FROM (SELECT 7 AS n) n UNION ALL SELECT 2, ${junk};
    ANALYZE parent_${index}, child_${index};`,
  ).join('')}`

const objects = [
  {
    name: 'doc',
    fields: [id, { name: 'body', type: 'json' }, { name: 'list', type: 'json[]' }],
    permissions: { admin: FULL },
  },
  {
    name: 'pay',
    fields: [id, owner, { name: 'amount', type: 'integer' }],
    permissions: { member: { ...FULL, read: 'own' } },
  },
  { name: 'routed', fields: [id], permissions: { admin: FULL } },
  {
    name: 'node',
    fields: [id, owner, { name: 'up', type: 'relation', target: 'node' }],
    permissions: { member: [{ read: 'own' }, { read: { via: 'up' } }] },
  },
  ...LINKS.flatMap(({ index }) => [
    { name: `parent_${index}`, fields: [id, owner], permissions: { member: { read: 'own' } } },
    {
      name: `child_${index}`,
      fields: [id, { name: 'parent_id', type: 'relation', target: `parent_${index}` }],
      permissions: { member: { read: { via: 'parent_id' } } },
    },
  ]),
]

let app
beforeAll(async () => {
  app = await startEngine({ sql: SQL, objects })
})
afterAll(() => app.close())

describe('a json column', () => {
  const stored = async (key) => (await app.sql(`SELECT body::text, list::text FROM doc WHERE id = ${key}`))[0]

  test('takes a new order of its keys', async () => {
    await app.sql(`INSERT INTO doc VALUES (1, '{"a": 1, "b": {"c": 2, "d": 3}}')`)
    const body = { a: 1, b: { d: 3, c: 2 } }
    await app.call(admin, 'update_record', { object: 'doc', id: 1, changes: { body } })
    expect((await stored(1)).body).toBe(JSON.stringify(body))
  })

  test.each([
    [2, '{"b": 1.0, "10": "\\u00e9", "2": 1, "b": 2.50}'],
    [3, ' [ "\\u0000" ] '],
    [4, 'null'],
  ])('that is written back keeps its text: %i', async (key, text) => {
    await app.sql(`INSERT INTO doc VALUES (${key}, $1::text::json, ARRAY['[1.0]'::jsonb])`, [text])
    const before = await stored(key)
    const changes = await app.call(admin, 'get_record', { object: 'doc', id: key })
    expect(await app.call(admin, 'update_record', { object: 'doc', id: key, changes })).toEqual(changes)
    expect(await stored(key)).toEqual(before)
  })
})

describe('a table with rules', () => {
  const update = (subject, amount) =>
    app.call(subject, 'update_record', { object: 'pay', id: 1, changes: { amount } })

  test('is written, recorded and undone, and each rule runs once', async () => {
    const row = { id: 1, owner: 'ann', amount: 5 }
    expect(await app.call(ann, 'create_record', { object: 'pay', data: row })).toEqual(row)
    expect(await update(ann, 6)).toEqual({ ...row, amount: 6 })
    expect((await update(as('bob', 'member'), 7)).error.code).toBe('data.notFound')
    expect((await update(ann, -1)).error.message).toContain('skipped this update')

    const [event] = (await app.engine.audit.history('pay', 1)).rows
    expect(event).toMatchObject({ before: row, after: { amount: 6 } })
    await app.engine.audit.undo({ callId: event.callId }, { subject: ann })
    await app.call(ann, 'delete_record', { object: 'pay', id: 1 })
    expect((await app.sql('SELECT line FROM log')).map(({ line }) => line)).toEqual([
      'added 1',
      '5 to 6',
      '6 to 5',
      'removed 1',
    ])
  })

  test('takes a batch', async () => {
    const operations = [
      ...[2, 3].map((key) => ({ op: 'create', object: 'pay', data: { id: key, amount: 0 } })),
      ...[3, 2].map((key) => ({ op: 'update', object: 'pay', id: key, changes: { amount: key } })),
    ]
    expect(await app.call(ann, 'batch_records', { operations })).toMatchObject({ ids: [2, 3, 3, 2] })
    expect(await app.sql('SELECT count(*) FROM pay WHERE amount = id')).toEqual([{ count: '2' }])
  })

  test('fails an undo that a rule skips', async () => {
    await app.sql(`INSERT INTO pay VALUES (4, 'ann', -4)`)
    const { callId } = await app.execute(ann, 'update_record', {
      object: 'pay',
      id: 4,
      changes: { amount: 4 },
    })
    expect((await app.call(ann, 'undo_changes', { call_id: callId })).error.code).toBe('data.constraint')
  })

  test('says why a create that a rule may divert is refused', async () => {
    const { error } = await app.call(admin, 'create_record', { object: 'routed', data: { id: 6 } })
    expect(error.message).toContain('DO INSTEAD')
  })
})

describe('a relation between unlike types', () => {
  test.each(LINKS)('from $link to $key finds its parent by index, and no other', async ({ index }) => {
    const object = `child_${index}`
    const statements: any[] = []
    const query = app.db.query.bind(app.db)
    app.db.query = (...args) => {
      statements.push(args)
      return query(...args)
    }
    const { rows } = await app.call(ann, 'search_records', { object, include: ['parent'] })
    app.db.query = query
    expect(rows).toMatchObject([{ id: 1, parent: { owner: 'ann' } }])

    const reads = statements.filter(([sql]) => sql.includes(`"parent_${index}"`))
    expect(reads).toHaveLength(2)
    for (const [sql, values] of reads) {
      expect(JSON.stringify(await query(`EXPLAIN ${sql}`, values))).toMatch(/Index Cond: \(id = /)
    }
  })

  test('within one table, text that is no key points at nothing', async () => {
    const { rows } = await app.call(ann, 'search_records', { object: 'node' })
    expect(rows.map((row) => row.id)).toEqual([7, 8, 11])
    const get = (key) => app.call(ann, 'get_record', { object: 'node', id: key })
    expect(await get(11)).toMatchObject({ id: 11 })
    for (const key of [9, 10]) expect((await get(key)).error.code).toBe('data.notFound')
  })
})

test.skipIf(!onPostgres).each(['public', 'aside'])(
  'the types of extensions in %s are queried by',
  async (schema) => {
    const values = {
      hstore: ['b=>1', 'a=>2, c=>NULL', ''],
      'hstore[]': ['{"b=>1"}', '{}', '{"a=>1"}'],
      citext: ['b', 'A', 'a'],
      ltree: ['a.b', 'a', 'b'],
      cube: ['(1,2)', '(0)', '(3),(4)'],
      seg: ['1..2', '0', '5'],
      isbn13: ['978-0-393-04002-9', '978-3-16-148410-0', '978-0-306-40615-7'],
    }
    const columns = Object.keys(values).map((type, at) => `c${at} ${schema}.${type}`)
    const rows = [0, 1, 2, 0, 3].map(
      (row) => `(DEFAULT, ${Object.values(values).map((texts) => (row < 3 ? `'${texts[row]}'` : 'NULL'))})`,
    )
    const sample = await startIntrospected(`
    CREATE SCHEMA aside;
    ${['hstore', 'citext', 'ltree', 'cube', 'seg', 'isn'].map((name) => `CREATE EXTENSION ${name} SCHEMA ${schema};`).join('')}
    CREATE TABLE sample (id serial PRIMARY KEY, ${columns}); INSERT INTO sample VALUES ${rows}`)
    onTestFinished(sample.close)
    const search = (query) => sample.call(admin, 'search_records', { object: 'sample', ...query })
    for (const [at, type] of Object.keys(values).entries()) {
      const field = `c${at}`
      for (const dir of ['asc', 'desc']) {
        const sort = [{ field, dir }]
        const paged: any[] = []
        let page: any = {}
        do {
          page = await search({ sort, limit: 1, cursor: page.nextCursor })
          paged.push(...(page.rows ?? [page]))
        } while (page.nextCursor)
        expect.soft(paged, `${type} ${dir}`).toEqual((await search({ sort })).rows)
      }
      const value = values[type][0]
      const same = await search({
        filter: { [field]: { in: [value], gte: value, eq: value } },
        fields: ['id'],
      })
      expect.soft(same, type).toEqual({ rows: [{ id: 1 }, { id: 4 }] })
    }
  },
)

test('real and money are summed as they read, and clashing collations are named', async () => {
  const shop = await startIntrospected(`
    CREATE TABLE kind (name text COLLATE "C" PRIMARY KEY, label text); INSERT INTO kind VALUES ('a', 'A');
    CREATE TABLE item (id integer PRIMARY KEY, weight real, price money, kind_id text COLLATE "POSIX" REFERENCES kind);
    INSERT INTO item VALUES (1, 9.8, 1, 'a'), (2, 1, 2, NULL)`)
  onTestFinished(shop.close)
  const measures = [
    { op: 'sum', field: 'weight' },
    { op: 'avg', field: 'price' },
  ]
  const { rows } = await shop.call(admin, 'aggregate_records', { object: 'item', measures })
  expect(rows).toEqual([{ sum_weight: 10.8, avg_price: expect.stringMatching(/^1\.50*$/) }])
  const { error } = await shop.call(admin, 'search_records', {
    object: 'item',
    filter: { 'kind.label': 'A' },
  })
  expect(error.message).toContain('collations')
})

test.skipIf(!onPostgres)('keys of types off the search path have a history, and relations', async () => {
  const site = await startIntrospected(`
    CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions; CREATE EXTENSION ltree SCHEMA extensions;
    CREATE TABLE slug (name extensions.citext PRIMARY KEY); INSERT INTO slug VALUES ('Ab');
    CREATE TABLE page (path extensions.ltree PRIMARY KEY, slug_id extensions.citext REFERENCES slug)`)
  onTestFinished(site.close)
  const page = { object: 'page', id: 'a.b' }
  await site.call(admin, 'create_record', { object: 'page', data: { path: 'a.b', slug_id: 'AB' } })
  expect(await site.call(admin, 'get_record', { ...page, include: ['slug'] })).toMatchObject({
    slug: { name: 'Ab' },
  })
  expect((await site.engine.audit.history('page', 'a.b', { subject: admin })).rows).toHaveLength(1)
  expect(await site.engine.audit.asOf('page', 'a.b', '2001-01-01')).toBeNull()
})
