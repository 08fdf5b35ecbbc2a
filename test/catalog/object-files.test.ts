import { expect, test } from 'vitest'
import { schemaFingerprint } from '../../src/catalog/fingerprint.ts'
import { createProject } from '../support/cli.ts'
import { FULL, fileOf, id, load, projectOf, useDatabase } from './support.ts'

const opened = useDatabase()
const loadObjects = (objects) => load(opened.db, projectOf(objects))
const text = (name, more = {}) => ({ name, type: 'string', ...more })
const relation = (name, target, more = {}) => ({ name, type: 'relation', target, ...more })
const withField = (field) => ({ fields: [id, field] })
const withGrant = (grant) => ({ fields: [id, text('note')], permissions: { rep: grant } })

test('a project needs no objects', async () => {
  expect(await load(opened.db, createProject())).toMatchObject({ files: [], problems: [] })
})

test('a file as editors save it means the same as a clean one', async () => {
  const clean = { description: 'Grüße // kept', ...withGrant({ read: 'all' }) }
  const saved = `\ufeff// A comment\r\n${JSON.stringify(clean, null, 2).replace(/\n}$/, ', /* end */\n}').replaceAll('\n', '\r\n')}`
  const { files, problems } = await loadObjects({ a: clean, b: saved, c: Buffer.from(saved, 'utf16le') })
  const [a, b, c] = files.map(({ name, file, table, ...rest }) => rest)
  expect([problems, b, c]).toEqual([[], a, a])
})

test.each([
  ['{ "fields": [\r\n  { "name" "id" } ] }', 'line 2, column 12', 'colon expected'],
  ['', 'line 1, column 1', 'not valid JSON'],
  ['{ “fields”: [] }', 'line 1, column 3', 'invalid symbol “fields”'],
  ['[]', undefined, 'JSON object'],
  [Buffer.from('{ "description": "\xe9" }', 'latin1'), undefined, 'UTF-8'],
  [`{ "fields": [], "fields": [${JSON.stringify(id)}] }`, 'line 1, column 17', 'twice'],
  [`{ "__proto__": {}, "fields": [${JSON.stringify(id)}] }`, '__proto__', 'Unknown key'],
  [{ fields: [id], permisions: {} }, 'permisions', 'Did you mean "permissions"?'],
  [{ fields: [id], version: 2 }, 'version', 'Upgrade'],
  [{ fields: [id], table: 'weavekit_audit' }, 'table', 'belong to the engine'],
  [{ fields: [id], name: 'a.b' }, 'name', 'cannot name an object'],
  [{ fields: [id], key: ['id', 'other'] }, 'key', 'no field "other"'],
  [{}, 'fields', 'list of fields'],
  [withField(text('id')), 'fields[1]', 'already the name'],
  [withField(text('other', { column: 'id' })), 'fields[1]', 'already uses column'],
  [withField(text('名'.repeat(22))), 'fields[1].name', '63 bytes'],
  [withField(text('$or')), 'fields[1].name', '"column": "$or"'],
  [withField(text('__proto__')), 'fields[1].name', '"column"'],
  [withField({ name: 'a', type: 'strng' }), 'fields[1].type', 'Did you mean "string"?'],
  [withField({ name: 'a', type: 'STRING' }), 'fields[1].type', 'Did you mean "string"?'],
  [withField({ name: 'a', type: 'constructor' }), 'fields[1].type', 'Unknown type'],
  [withField({ name: 'a', type: 'enum' }), 'fields[1]', 'needs its options'],
  [withField({ name: 'a', type: 'enum', options: ['x'], default: 'y' }), 'fields[1].default', 'one of "x"'],
  [withField({ name: 'a', type: 'timestamptz', default: 'now()' }), 'fields[1].default', '"stamp": "create"'],
  [withField(text('a', { stamp: 'update' })), 'fields[1].stamp', 'is a time'],
  [withField(text('a', { tenant: 'yes' })), 'fields[1].tenant', 'true or false'],
  [withField(text('a', { sqlType: 'text; DROP TABLE x' })), 'fields[1].sqlType', 'PostgreSQL type'],
  [withField(relation('a', 'thinf')), 'fields[1].target', 'Did you mean "thing"?'],
  [{ fields: [{ ...id, audit: 'omit' }] }, 'fields[0].audit', 'cannot omit a key'],
  [withGrant({ read: 'own' }), 'permissions.rep.read', '"ownership": true'],
  [withGrant({ read: 'al' }), 'permissions.rep.read', '"all", "own", "team"'],
  [withGrant({ read: { via: 'note' } }), 'permissions.rep.read.via', 'follows a relation'],
  [withGrant({ read: {} }), 'permissions.rep.read', 'either "where" or "via"'],
  [withGrant({ update: true }), 'permissions.rep.update', 'rows of "read"'],
  [
    withGrant([{ read: 'all' }, { read: 'all', update: ['noet'] }]),
    'permissions.rep[1].update',
    'Did you mean "note"?',
  ],
  [
    withGrant({ read: 'all', fields: { exclude: ['noet'] } }),
    'permissions.rep.fields.exclude',
    'no field "noet"',
  ],
  [withGrant({ read: 'all', fields: { exclude: ['id'] } }), 'permissions.rep.fields.exclude', 'always shown'],
  [withGrant({ read: 'all', fields: ['note'] }), 'permissions.rep.fields', 'include, exclude'],
  [withGrant({ read: { via: 7 }, update: true }), 'permissions.rep.read.via', 'cannot be 7'],
  [withGrant({ read: 'all', update: ['note', 7] }), 'permissions.rep.update[1]', 'cannot be 7'],
  [withField({ type: 'string' }), 'fields[1].name', '"name" is required'],
  [withField({ name: 'a', type: 'relation', target: 7 }), 'fields[1].target', 'cannot be 7'],
  [
    `{ "fields": [${JSON.stringify(id)}], "permissions": { "__proto__": { "read": 7 } } }`,
    'permissions.__proto__.read',
    'cannot be 7',
  ],
])('mistake %# is one problem, with its place and fix', async (thing, place, words) => {
  const dir = projectOf({ thing })
  const { problems } = await load(opened.db, dir)
  expect(problems.map((problem) => [problem.file, problem.place])).toEqual([[fileOf(dir, 'thing'), place]])
  expect(`${problems[0].message} ${problems[0].fix}`).toContain(words)
})

test('the problems of all files come together', async () => {
  const via = (target) => ({
    ...withField(relation('link', target)),
    permissions: { rep: { read: { via: 'link' } } },
  })
  const { problems } = await loadObjects({
    a: via('b'),
    b: via('a'),
    c: '{',
    d: { name: 'a', fields: [id] },
    tree: via('tree'),
  })
  expect(problems.map(({ message }) => message)).toEqual([
    expect.stringContaining('not valid JSON'),
    expect.stringContaining('"a" is already declared'),
    expect.stringContaining('a → b → a'),
  ])
})

test("the column's type rules, and what is missing or has no effect is a warning", async () => {
  await opened.db.script(
    'CREATE TABLE thing (id uuid PRIMARY KEY, n integer); CREATE VIEW seen AS TABLE thing',
  )
  const { catalog, problems } = await loadObjects({
    thing: { fields: [text('id'), text('n'), text('later')] },
    seen: { fields: [text('id')], permissions: { admin: FULL } },
    absent: { fields: [id] },
  })
  expect(problems).toEqual([])
  const thing = catalog.objects.get('thing')
  expect([...thing.fields.values()].map(({ type }) => type.kind)).toEqual(['uuid', 'integer', 'string'])
  expect(thing.key.map(({ name }) => name)).toEqual(['id'])
  expect(catalog.objects.get('seen').grants).toMatchObject([{ create: false, update: false, delete: false }])
  expect(catalog.warnings.map(({ message }) => message)).toEqual([
    'The table public.absent does not exist.',
    'public.thing has no column "later".',
    '"seen" is read-only, so writes are refused.',
  ])
})

test('relations are named without a clash', async () => {
  const { catalog } = await loadObjects({
    person: { fields: [id, relation('boss', 'person'), text('note')] },
    note: withField(relation('personId', 'person')),
    loan: { fields: [id, relation('from_id', 'person'), relation('to_id', 'person')] },
  })
  const namesOn = (object) => [...catalog.objects.get(object).relations.keys()].sort()
  expect(namesOn('person')).toEqual([
    'boss_record',
    'loan_by_from_id',
    'loan_by_to_id',
    'note_by_personId',
    'person',
  ])
  expect([namesOn('note'), namesOn('loan')]).toEqual([['person'], ['from', 'to']])
})

const PARTITIONED = `
  CREATE TABLE parent (id integer PRIMARY KEY);
  CREATE TABLE child (k integer, parent_id integer) PARTITION BY LIST (k);
  CREATE TABLE child_1 PARTITION OF child FOR VALUES IN (1);
  CREATE TABLE child_2 (parent_id integer, k integer);
  ALTER TABLE child ATTACH PARTITION child_2 FOR VALUES IN (2);`
const cascadeOn = (table) =>
  `ALTER TABLE ${table} ADD FOREIGN KEY (parent_id) REFERENCES parent ON DELETE CASCADE;`

test.each([
  [['child'], false],
  [['child_1', 'child_2'], true],
  [['child_2'], true],
])('a cascade declared on %j', async (tables, lifted) => {
  await opened.db.script(PARTITIONED + tables.map(cascadeOn).join(''))
  const { catalog } = await loadObjects({ parent: { fields: [id] } })
  const { referencedBy } = catalog.objects.get('parent').table
  expect(referencedBy).toMatchObject([
    { onDelete: 'cascade', lifted, columns: [{ name: 'parent_id' }], child: { label: 'public.child' } },
  ])
})

test('tables that are no objects are known as far as cascades reach, with what makes their rows unique', async () => {
  await opened.db.script(`CREATE SCHEMA far;
    CREATE TABLE a (id integer PRIMARY KEY, email text, live boolean, extra text, plain text);
    CREATE UNIQUE INDEX one_email ON a (lower(email)) INCLUDE (extra) WHERE live;
    CREATE TABLE far.b (id integer PRIMARY KEY, a_id integer REFERENCES a ON DELETE CASCADE);
    CREATE TABLE far.c (b_id integer REFERENCES far.b ON DELETE SET NULL);
    CREATE TABLE unrelated (id integer)`)
  const { catalog } = await loadObjects({ a: { fields: [id] } })
  expect([...catalog.tables.keys()]).toEqual(['far.b', 'far.c', 'public.a'])
  const { columns, constraints } = catalog.tables.get('public.a')
  expect(columns.filter(({ unique }) => unique).map(({ name }) => name)).toEqual(['id', 'email', 'live'])
  expect(constraints.get('one_email')).toContain('email')
})

test('the fingerprint follows the shape of the tables, and not their rows or other tables', async () => {
  const { db } = opened
  await db.script(`${PARTITIONED} CREATE TYPE mood AS ENUM ('sad');
    CREATE FUNCTION same() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'`)
  const { catalog } = await loadObjects({
    parent: { fields: [id] },
    child: { fields: [text('k')] },
    later: { fields: [id] },
  })
  const changes = async (sql) => {
    const before = await schemaFingerprint(db, catalog)
    await db.script(sql)
    return (await schemaFingerprint(db, catalog)) !== before
  }
  for (const sql of ['INSERT INTO parent VALUES (1)', 'CREATE TABLE other (id integer)', 'ANALYZE parent']) {
    expect(await changes(sql), sql).toBe(false)
  }
  for (const sql of [
    'ALTER TABLE parent ADD note text',
    'ALTER TABLE parent ALTER note TYPE varchar(5)',
    'CREATE UNIQUE INDEX ON parent (note)',
    'ALTER TABLE other ADD FOREIGN KEY (id) REFERENCES parent ON DELETE CASCADE',
    'CREATE TRIGGER same BEFORE INSERT ON child_2 FOR EACH ROW EXECUTE FUNCTION same()',
    "ALTER TYPE mood ADD VALUE 'glad'",
    'CREATE TABLE later (id integer)',
  ]) {
    expect(await changes(sql), sql).toBe(true)
  }
})
