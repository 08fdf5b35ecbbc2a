import {
  chmodSync,
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { introspect } from '../../src/catalog/introspect/introspect.ts'
import { migrateObjects } from '../../src/catalog/migrate.ts'
import { createProject } from '../support/cli.ts'
import { EVERYTHING, fileOf, id, load, projectOf, readObject, useDatabase } from './support.ts'

const opened = useDatabase()

/** Introspects after running `sql`. Whatever is written must load without a problem. */
async function run(sql, options = {}, dir = createProject()) {
  if (sql) await opened.db.script(sql)
  const report = await introspect(opened.db, dir, { ...EVERYTHING, ...options })
  const { catalog, files, problems } = await load(opened.db, dir)
  expect(problems).toEqual([])
  const fieldsWith = (name, key) =>
    Object.fromEntries(
      readObject(dir, name).fields.flatMap((field) => (field[key] ? [[field.name, field[key]]] : [])),
    )
  return { ...report, dir, catalog, files, fieldsWith, names: report.objects.map(({ name }) => name) }
}

const SHOP = `
  CREATE TABLE customer (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email varchar(80) NOT NULL UNIQUE);
  CREATE TABLE "OrderLine" (
    id serial PRIMARY KEY,
    customer_id bigint NOT NULL REFERENCES customer ON DELETE CASCADE,
    contact varchar(80) REFERENCES customer (email),
    price numeric(8,2) DEFAULT 1.50,
    discount integer DEFAULT -1,
    doubled numeric GENERATED ALWAYS AS (price * 2) STORED,
    note text DEFAULT 'it''s',
    tags text[] DEFAULT '{}',
    token_ttl interval,
    placed timestamptz DEFAULT now());
  COMMENT ON TABLE "OrderLine" IS 'One "line"'; COMMENT ON COLUMN "OrderLine".price IS 'In euros';`

test('writes keys, relations, defaults, generated columns and comments, and lets only the admin read', async () => {
  const { dir, objects } = await run(SHOP)
  expect(objects).toMatchObject([
    { name: 'customer', status: 'created' },
    { name: 'order_line', table: 'public.OrderLine' },
  ])
  const { seen, ...object } = readObject(dir, 'order_line')
  expect(object).toEqual({
    name: 'order_line',
    table: 'OrderLine',
    description: 'One "line"',
    fields: [
      { name: 'id', type: 'integer', primary: true, identity: 'default' },
      { name: 'customer_id', type: 'relation', target: 'customer', onDelete: 'cascade', nullable: false },
      { name: 'contact', type: 'relation', target: 'customer', targetField: 'email' },
      { name: 'price', type: 'decimal', sqlType: 'numeric(8,2)', default: '1.50', description: 'In euros' },
      { name: 'discount', type: 'integer', default: -1 },
      { name: 'doubled', type: 'decimal', generated: expect.stringContaining('price *') },
      { name: 'note', type: 'string', default: "it's" },
      { name: 'tags', type: 'string[]', default: [] },
      { name: 'token_ttl', type: 'interval' },
      { name: 'placed', type: 'timestamptz', defaultSql: 'now()' },
    ],
    permissions: { admin: { read: 'all' } },
  })
})

test('its files migrate to tables that introspect alike', async () => {
  const first = await run(SHOP)
  await opened.db.script('DROP TABLE "OrderLine", customer')
  await migrateObjects(opened.db, first.files)
  const second = await run('')
  for (const name of first.names)
    expect(readObject(second.dir, name).fields).toEqual(readObject(first.dir, name).fields)
})

test('keeps secrets from the admin and the audit, but not what only describes them', async () => {
  const { dir, fieldsWith } = await run(`
    CREATE TABLE users (id integer PRIMARY KEY, encrypted_password text, "passwordHash" bytea, api_key uuid, reset_token text,
      ssn integer, token_type text, token_count integer, password_changed_at timestamptz, passenger text, secretary text);
    CREATE TABLE sessions (token text PRIMARY KEY)`)
  const secrets = ['encrypted_password', 'passwordHash', 'api_key', 'reset_token', 'ssn']
  expect(Object.keys(fieldsWith('users', 'audit'))).toEqual(secrets)
  expect(readObject(dir, 'users').permissions).toEqual({
    admin: { read: 'all', fields: { exclude: secrets } },
  })
  expect(readObject(dir, 'sessions').permissions).toEqual({})
})

test('finds the secrets of common frameworks, also in run-together names and under a bare name', async () => {
  const { dir, fieldsWith } = await run(`
    CREATE TABLE mixed (id integer PRIMARY KEY, cardnumber text, userpassword text, password2 text, clientsecret text,
      hashed_key text, auth_code text, key_auth text, key text, compass text, token_symbol text, pass_rate text);
    CREATE TABLE "ApiKeys" (id integer PRIMARY KEY, name text, key text); CREATE TABLE authtoken_token (key text PRIMARY KEY)`)
  expect(Object.keys(fieldsWith('mixed', 'audit')).join(' ')).toBe(
    'cardnumber userpassword password2 clientsecret hashed_key auth_code key_auth',
  )
  expect(fieldsWith('api_keys', 'audit')).toEqual({ key: 'omit' })
  expect(readObject(dir, 'authtoken_token').permissions).toEqual({})
})

test('stamps the times that the database does not set', async () => {
  const { fieldsWith } = await run(`
    CREATE TABLE rails (id integer PRIMARY KEY, created_at timestamp NOT NULL, updated_at timestamp NOT NULL);
    CREATE TABLE prisma (id integer PRIMARY KEY, "createdAt" timestamp(3) DEFAULT now(), "updatedAt" timestamp(3) DEFAULT now());
    CREATE TABLE kept (id integer PRIMARY KEY, created_at text, updated_at timestamptz);
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.updated_at = now(); RETURN NEW; END';
    CREATE TRIGGER touch BEFORE UPDATE ON kept FOR EACH ROW EXECUTE FUNCTION touch()`)
  expect(['rails', 'prisma', 'kept'].map((name) => fieldsWith(name, 'stamp'))).toEqual([
    { created_at: 'create', updated_at: 'update' },
    { updatedAt: 'update' },
    {},
  ])
})

test('gives any table a name that is safe as a folder, and no two the same', async () => {
  const long = '名'.repeat(21)
  const { dir, names, catalog, skipped } = await run(`
    CREATE SCHEMA "Sales"; CREATE TYPE nothing AS ENUM ();
    CREATE TABLE "Sales"."OrderItem" (id integer); CREATE TABLE "OrderItem" (id integer); CREATE TABLE order_item (id integer);
    CREATE TABLE "../up/HTTPLog" (id integer); CREATE TABLE "?" ("$" text, "a.b" text, a_b text, n nothing);
    CREATE TABLE "__proto__" (id integer); CREATE TABLE "WeavekitAudit" (id integer);
    CREATE TABLE "${long}" (id integer); CREATE TABLE "Sales"."${long}" (id integer);
    CREATE TABLE weavekit_audit (id integer); CREATE TABLE bare ();
    CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS n WITH NO DATA`)
  expect(names).toEqual([
    'order_item',
    'order_item_2',
    'sales_order_item',
    `sales_${'名'.repeat(19)}`,
    'table',
    'table_2',
    'up_http_log',
    'weavekit_audit',
    long,
  ])
  expect(readdirSync(join(dir, 'objects'))).toHaveLength(names.length)
  expect(catalog.objects.get('order_item').table.label).toBe('public.order_item')
  expect([...catalog.objects.values()].find(({ table }) => table.label === 'public.?').fields.size).toBe(4)
  expect(skipped.map(({ table }) => table)).toEqual([
    'public.bare',
    'public.unfilled',
    'public.weavekit_audit',
  ])
})

test("reports a user's table that is named like the engine's, and none of the engine's own", async () => {
  const { names, skipped } = await run(`
    CREATE TABLE weavekit_migrations (version integer); CREATE TABLE weavekit_audit (id integer);
    CREATE TABLE weavekit_orders (id integer PRIMARY KEY)`)
  expect(names).toEqual([])
  expect(skipped).toEqual([{ table: 'public.weavekit_orders', reason: expect.stringContaining('rename it') }])
})

test('a unique index that is never null is a key; a foreign key of two columns is reported', async () => {
  const { objects, catalog } = await run(`
    CREATE TABLE a (x integer NOT NULL, y integer NOT NULL, z integer UNIQUE, UNIQUE (y, x));
    CREATE TABLE b (x integer, y integer, FOREIGN KEY (y, x) REFERENCES a (y, x))`)
  expect(catalog.objects.get('a').key.map(({ name }) => name)).toEqual(['y', 'x'])
  expect(objects[1].notes).toEqual([
    'read-only: it has no key',
    'no relation for (y, x): a relation has one field',
  ])
})

test('selects by schema and pattern, and refuses a name that matches nothing', async () => {
  await opened.db.script(`${SHOP} CREATE SCHEMA crm; CREATE TABLE crm.lead (id integer)`)
  expect((await run('', { schemas: ['crm'] })).names).toEqual(['lead'])
  expect((await run('', { exclude: ['crm.*', 'OrderLine'] })).names).toEqual(['customer'])
  const { dir, fieldsWith } = await run('', { include: ['order_*'] })
  expect(fieldsWith('order_line', 'target')).toEqual({})
  await run('', {}, dir)
  expect(fieldsWith('order_line', 'target')).toEqual({ customer_id: 'customer', contact: 'customer' })
  await expect(run('', { exclude: ['custmer'] })).rejects.toThrow('Did you mean "customer"?')
  await expect(run('', { schemas: ['crn'] })).rejects.toThrow('Did you mean "crm"?')
  expect(existsSync(join((await run('', { dryRun: true })).dir, 'objects'))).toBe(false)
})

test('a second run adds what is new, and leaves every edit, comment and line end', async () => {
  const edited = [
    '// Ours',
    '{',
    '  "name": "client", "table": "customer", "description": "Mine",',
    '  "fields": [',
    '    { "name": "id", "type": "integer", "primary": true },',
    '    { "name": "mood", "type": "enum", "options": ["sad"] },',
    '    { "name": "rep", "column": "rep_id", "type": "string", "ownership": true } // the owner',
    '  ],',
    '  "permissions": {',
    '    "admin": { "read": "all" },',
    '    "rep": [{ "read": "own", "fields": { "exclude": ["mood",] } }, { "read": "all", "fields": { "include": ["rep"] } }],',
    '  },',
    '  "seen": { "columns": ["id", "mood", "rep_id", "removed"], "options": { "mood": ["sad"] } },',
    '}',
  ].join('\r\n')
  const dir = projectOf({ client: edited })
  const { objects } = await run(
    `CREATE TYPE mood AS ENUM ('sad', 'glad');
     CREATE TABLE customer (id integer PRIMARY KEY, mood mood, rep_id text, removed text, api_key text);
     COMMENT ON TABLE customer IS 'Theirs'; CREATE TABLE visit (customer_id integer REFERENCES customer)`,
    {},
    dir,
  )
  expect(objects).toMatchObject([
    { name: 'client', status: 'updated' },
    { name: 'visit', status: 'created' },
  ])
  expect(readObject(dir, 'visit').fields[0].target).toBe('client')
  const expected = edited
    .replaceAll('["sad"]', '["sad", "glad"]')
    .replace(
      ' // the owner',
      ', // the owner\r\n    { "name": "api_key", "type": "string", "audit": "omit" }',
    )
    .replace('{ "read": "all" }', '{ "read": "all", "fields": { "exclude": ["api_key"] } }')
    .replace('["mood",]', '["mood", "api_key",]')
    .replace('"removed"]', '"removed", "api_key"], "tableComment": true')
  expect(readFileSync(fileOf(dir, 'client'), 'utf8')).toBe(expected)

  const again = await run('ALTER TABLE customer DROP rep_id', {}, dir)
  expect(again.objects[0]).toMatchObject({
    status: 'unchanged',
    notes: ['kept rep, though the table has no such column'],
  })
})

function edit(dir, name, change) {
  const object = readObject(dir, name)
  change(object)
  writeFileSync(fileOf(dir, name), JSON.stringify(object, null, 2))
  return readFileSync(fileOf(dir, name), 'utf8')
}

test('options, relations and descriptions that were removed stay removed, and only a full list grows', async () => {
  const { dir } = await run(`
    CREATE TYPE rank AS ENUM ('member', 'owner');
    CREATE TABLE person (id integer PRIMARY KEY, boss integer REFERENCES person, rank rank, past rank[], wish rank);
    COMMENT ON TABLE person IS 'Internal'; COMMENT ON COLUMN person.rank IS 'Internal'`)
  const edited = edit(dir, 'person', (person) => {
    delete person.description
    person.fields[1] = { name: 'boss', type: 'integer' }
    person.fields[2] = { name: 'rank', type: 'enum', options: ['member'] }
    person.fields[3].options = ['member']
  })
  expect((await run('', {}, dir)).objects).toMatchObject([{ status: 'unchanged' }])
  expect(readFileSync(fileOf(dir, 'person'), 'utf8')).toBe(edited)

  const { objects, fieldsWith } = await run(`ALTER TYPE rank ADD VALUE 'root'`, {}, dir)
  expect(fieldsWith('person', 'options')).toEqual({
    rank: ['member'],
    past: ['member'],
    wish: ['member', 'owner', 'root'],
  })
  expect(objects[0].notes).toContain('left root out of your options for rank')
  expect((await run('', {}, dir)).objects).toMatchObject([{ status: 'unchanged', notes: [] }])
})

test('options written by hand are not widened, and a field written by hand stays removed', async () => {
  const fields = [id, { name: 'rank', type: 'enum', options: ['member'] }]
  const salary = { name: 'salary', type: 'integer' }
  const dir = projectOf({ person: { fields }, pay: { fields: [id, salary] } })
  await run(
    `CREATE TYPE rank AS ENUM ('member', 'owner'); CREATE TABLE person (id integer PRIMARY KEY, rank rank);
     CREATE TABLE pay (id integer PRIMARY KEY, salary integer)`,
    {},
    dir,
  )
  edit(dir, 'pay', (pay) => pay.fields.pop())
  await run('', {}, dir)
  expect([readObject(dir, 'person').fields, readObject(dir, 'pay').fields]).toEqual([fields, [id]])
})

test('a linked file is written through its link, and keeps its mode', async () => {
  const { dir } = await run(SHOP)
  const shared = join(dir, 'shared.json')
  renameSync(fileOf(dir, 'customer'), shared)
  symlinkSync(shared, fileOf(dir, 'customer'))
  chmodSync(shared, 0o600)
  await run('ALTER TABLE customer ADD nickname text', {}, dir)
  expect(lstatSync(fileOf(dir, 'customer')).isSymbolicLink()).toBe(true)
  expect([readFileSync(shared, 'utf8'), statSync(shared).mode & 0o777]).toEqual([
    expect.stringContaining('nickname'),
    0o600,
  ])
})

test('a file that cannot be read stops the run before anything is written', async () => {
  const { dir } = await run(SHOP, { include: ['customer'] })
  writeFileSync(fileOf(dir, 'customer'), '{ "half')
  await expect(run('', {}, dir)).rejects.toThrow('not valid JSON')
  expect(readdirSync(join(dir, 'objects'))).toEqual(['customer'])
  expect(readFileSync(fileOf(dir, 'customer'), 'utf8')).toBe('{ "half')
})

test('a second run names an option whose label was renamed', async () => {
  const { dir } = await run(`CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE pet (id integer, mood mood)`)
  await opened.db.script(`ALTER TYPE mood RENAME VALUE 'calm' TO 'still'`)
  const { objects } = await introspect(opened.db, dir, EVERYTHING)
  expect(objects[0].notes).toContain('remove calm from the options of mood: its type has no such value')
})
