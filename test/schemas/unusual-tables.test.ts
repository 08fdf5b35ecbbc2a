import { afterAll, beforeAll, expect, test } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { ALL, admin } from '../support/shop.ts'

const sql = `
  CREATE TABLE slot (id int PRIMARY KEY, pos int UNIQUE); INSERT INTO slot SELECT n, n FROM generate_series(1, 300) n; ANALYZE slot;
  CREATE TABLE org (id bigint PRIMARY KEY, name text, slug text GENERATED ALWAYS AS (lower(name)) STORED UNIQUE, code text UNIQUE);
  CREATE TABLE party (id int PRIMARY KEY, org_id int REFERENCES org ON DELETE CASCADE, kind text, amount int,
    slug text REFERENCES org (slug) ON UPDATE CASCADE, code text REFERENCES org (code) ON UPDATE CASCADE);
  CREATE TABLE party_archive () INHERITS (party);
  INSERT INTO org (id, name, code) VALUES (1, 'A', 'a'), (2, 'B', 'b'), (3, 'C', 'c'), (3000000000, 'Big', NULL);
  INSERT INTO party VALUES (1, 1, 'x', 10, NULL, NULL), (2, NULL, 'y', 1, 'b', 'b');
  INSERT INTO party_archive VALUES (9, 3, 'z', 0, NULL, NULL);
  CREATE FUNCTION recode() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN IF NEW.name = ''Recode'' THEN NEW.code = ''new''; END IF; RETURN NEW; END';
  CREATE TRIGGER recode BEFORE UPDATE ON org FOR EACH ROW EXECUTE FUNCTION recode();
  CREATE TABLE pool (name text PRIMARY KEY); INSERT INTO pool VALUES ('main'), ('spare');
  CREATE TABLE loose (pool text DEFAULT 'main' REFERENCES pool ON DELETE SET DEFAULT); INSERT INTO loose VALUES ('spare'), ('spare'), ('main');
  CREATE TABLE box (id int PRIMARY KEY); INSERT INTO box VALUES (1), (2), (3);
  CREATE TABLE toy (id int PRIMARY KEY, box_id int REFERENCES box ON DELETE CASCADE); INSERT INTO toy VALUES (1, 1), (2, 2), (3, 3);
  CREATE TABLE label (year int, box_id int) PARTITION BY LIST (year);
  CREATE TABLE label_new PARTITION OF label FOR VALUES IN (2); CREATE TABLE label_old PARTITION OF label FOR VALUES IN (1);
  ALTER TABLE label_new ADD FOREIGN KEY (box_id) REFERENCES box ON DELETE CASCADE; INSERT INTO label VALUES (1, 3), (2, 3);
  CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN CASE WHEN OLD.id <> 3 THEN OLD END; END';
  CREATE TRIGGER keep BEFORE DELETE ON toy FOR EACH ROW EXECUTE FUNCTION keep();
  CREATE TABLE kind (id int PRIMARY KEY, name text); INSERT INTO kind VALUES (1, 'x'), (2, 'x');
  CREATE TABLE log (level text, doc jsonb); INSERT INTO log SELECT 'info', to_jsonb(n) FROM generate_series(1, 30) n;
  CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN feeling AS mood;
  CREATE TABLE face (mood feeling PRIMARY KEY, raw json); INSERT INTO face VALUES ('sad', '{"a":"\\u0000"}');
  CREATE TABLE country (code char(4) PRIMARY KEY, mood feeling, doc jsonb, owner int);
  INSERT INTO country VALUES ('ab', 'glad', 'null', 7), ('cd', 'sad', '1', 8)`

const object = (name, fields, more = {}) => ({
  name,
  fields: fields.map((field, index) => ({
    type: 'string',
    primary: index === 0 && name !== 'log',
    ...(typeof field === 'string' ? { name: field } : field),
  })),
  permissions: { admin: ALL },
  ...more,
})
const partyFields = [
  'id',
  'org_id',
  { name: 'kind', type: 'relation', target: 'kind', targetField: 'name' },
  'amount',
  'slug',
]
const objects = [
  object('pool', ['name']),
  object('face', ['mood', 'raw']),
  object('box', ['id']),
  object('slot', ['id', 'pos']),
  object('org', ['id', 'name']),
  object('kind', ['id', 'name']),
  object('customer', partyFields, { table: 'party' }),
  object('vendor', partyFields, { table: 'party' }),
  object('log', ['level', 'doc']),
  object('country', ['code', 'mood', 'doc', { name: 'owner', ownership: true }], {
    permissions: { admin: ALL, user: { read: 'own' } },
  }),
]
const policies = [
  {
    name: 'small-deletes',
    match: { tools: ['delete_record'] },
    review: ({ changes }) => ({ allow: changes.length <= 3 }),
  },
  {
    name: 'keep-vendors',
    match: { objects: ['vendor'], operations: ['delete'] },
    review: () => ({ allow: false, reason: 'Kept.' }),
  },
]

let app
beforeAll(async () => {
  app = await startEngine({ sql, objects, policies })
})
afterAll(() => app.close())

const call = (name, args) => app.call(admin, name, args)

test('a batch reorders a unique column one row at a time', async () => {
  const operations = [300, 299, 298].map((id) => ({
    op: 'update',
    object: 'slot',
    id,
    changes: { pos: id + 1 },
  }))
  expect((await call('batch_records', { operations })).updated).toBe(3)
})

test('a cascade answers to the policies of every object over its table', async () => {
  expect((await call('delete_record', { object: 'org', id: 1 })).error.message).toBe('Kept.')
})

test('a cascade compares keys as its foreign key does, and stays out of inheriting tables', async () => {
  for (const id of ['3000000000', '3']) {
    expect((await call('delete_record', { object: 'org', id, dry_run: true })).changes).toMatchObject([
      { id },
    ])
  }
})

test('a cascade from a generated column is recorded, and one from a trigger is refused', async () => {
  const rename = (name, more = {}) =>
    call('update_record', { object: 'org', id: 2, changes: { name }, ...more })
  expect((await rename('Bee', { dry_run: true })).changes[1]).toMatchObject({
    before: { slug: 'b' },
    after: { slug: 'bee' },
  })
  expect((await rename('Recode')).error.message).toContain('cannot be recorded')
})

test('rows with no key that are set to their default are recorded as they became', async () => {
  await call('delete_record', { object: 'pool', id: 'spare' })
  const { rows } = await app.engine.audit.query({ object: 'public.loose' })
  expect(rows.map(({ before, after }) => [before.pool, after.pool])).toEqual([
    ['spare', 'main'],
    ['spare', 'main'],
  ])
})

test('each delete of a batch is reviewed with its own cascades', async () => {
  const operations = [1, 2].map((id) => ({ op: 'delete', object: 'box', id }))
  expect((await call('batch_records', { operations })).deleted).toBe(2)
})

test('rows that a trigger, or a partition without the foreign key, spares are not recorded as deleted', async () => {
  const { changes } = await call('delete_record', { object: 'box', id: 3, dry_run: true })
  expect(changes.map(({ object }) => object)).toEqual(['box', 'public.label'])
})

test('a parent that is not unique does not count a row twice', async () => {
  const { rows } = await call('aggregate_records', {
    object: 'customer',
    filter: { id: 1 },
    group_by: ['kind.name'],
    measures: [{ op: 'sum', field: 'amount' }],
  })
  expect(rows).toEqual([{ 'kind.name': 'x', sum_amount: 10 }])
})

test('a table without a key pages through rows that differ only in JSON', async () => {
  const seen = new Set()
  let cursor
  do {
    const page = await call('search_records', { object: 'log', limit: 4, cursor })
    for (const { doc } of page.rows) seen.add(doc)
    cursor = page.nextCursor
  } while (cursor)
  expect(seen.size).toBe(30)
})

test('a padded key, a domain over an enum and JSON null can be used as they were read', async () => {
  const { rows } = await call('search_records', {
    object: 'country',
    filter: { mood: { in: ['glad'] }, doc: null },
  })
  const [{ code, mood, doc }] = rows
  expect([rows.length, code]).toEqual([1, 'ab  '])
  await call('update_record', {
    object: 'country',
    id: code,
    changes: { mood: 'sad' },
    if_match: { mood, doc },
  })
  expect((await app.engine.audit.query({ object: 'country', objectId: code })).rows).toHaveLength(1)
})

test('a row with an enum domain for its key, and JSON that jsonb refuses, can be written back', async () => {
  const row = await call('get_record', { object: 'face', id: 'sad' })
  expect(await call('update_record', { object: 'face', id: 'sad', changes: row })).toEqual({
    mood: 'sad',
    raw: { a: '\0' },
  })
})

test('a subject owns the rows of an integer only under its exact spelling', async () => {
  const owned = async (id) =>
    (await app.call({ id, roles: ['user'] }, 'search_records', { object: 'country' })).rows.length
  expect([await owned('7'), await owned('007')]).toEqual([1, 0])
})
