import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { admin, FULL } from '../catalog/support.ts'
import { as, startEngine } from '../support/engine.ts'

const SQL = `
  CREATE TABLE rate (id integer PRIMARY KEY, code numeric UNIQUE, base numeric REFERENCES rate (code) ON UPDATE CASCADE);
  CREATE TABLE price (id integer PRIMARY KEY, code numeric REFERENCES rate (code) ON UPDATE CASCADE);
  INSERT INTO rate VALUES (1, 1.0, NULL), (2, 2, 2); INSERT INTO price VALUES (1, 1.0);

  CREATE TABLE link (id integer PRIMARY KEY, slug text UNIQUE);
  CREATE TABLE visit (id integer PRIMARY KEY, slug text REFERENCES link (slug) ON UPDATE CASCADE);
  INSERT INTO link VALUES (1, 'a'); INSERT INTO visit VALUES (1, 'a');
  CREATE FUNCTION reslug() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.slug = NEW.slug || '!'; RETURN NEW; END $$;
  CREATE TRIGGER reslug BEFORE UPDATE ON link FOR EACH ROW EXECUTE FUNCTION reslug();

  CREATE TABLE person (id integer PRIMARY KEY, name text, salary text, witness_code text);
  CREATE TABLE card (id integer PRIMARY KEY, person_id integer REFERENCES person ON DELETE CASCADE, number text);
  CREATE TABLE memo (id integer PRIMARY KEY, person_id integer REFERENCES person ON DELETE CASCADE, body text);
  CREATE TABLE meeting (id integer PRIMARY KEY, host integer REFERENCES person ON DELETE CASCADE, guest integer REFERENCES person ON DELETE CASCADE);
  CREATE TABLE badge (id integer, person_id integer REFERENCES person ON DELETE SET NULL, label text);
  INSERT INTO person VALUES (1, 'Ada', '91001', NULL), (2, 'Bo', '92002', 'w'), (3, 'Cy', '93003', 'w');
  INSERT INTO memo VALUES (1, 3, 'of a witness');

  CREATE TABLE ledger (id integer, owner text, amount text);
  CREATE RULE told AS ON UPDATE TO ledger DO ALSO NOTIFY ledger;
  INSERT INTO ledger VALUES (1, 'bob', '1'), (1, 'ann', '1')`

const id = { name: 'id', type: 'integer', primary: true }
const text = (name) => ({ name, type: 'string' })
const person = { name: 'person_id', type: 'relation', target: 'person' }
const object = (name, fields, others = {}) => ({
  name,
  fields: [id, ...fields],
  permissions: { admin: FULL, ...others },
})

const objects = [
  object('rate', [
    { name: 'code', type: 'decimal' },
    { name: 'base', type: 'decimal' },
  ]),
  object('badge', [person, text('label')]),
  { ...object('tariff', [{ name: 'code', type: 'decimal' }]), table: 'rate' },
  object('link', [text('slug')]),
  object('ledger', [{ ...text('owner'), ownership: true }, text('amount')], {
    admin: { read: 'all' },
    auditor: { read: 'all', fields: { exclude: ['amount'] } },
    holder: { read: 'own', update: true },
  }),
  object('person', [text('name'), text('salary'), { ...text('witness_code'), audit: 'omit' }], {
    auditor: { read: 'all', fields: { exclude: ['salary'] } },
    clerk: { read: { where: { witness_code: null } } },
  }),
  object('card', [person, text('number')], { auditor: { read: 'all', fields: { exclude: ['number'] } } }),
  object('memo', [person, text('body')], { clerk: { read: { via: 'person_id' } } }),
]

const reviewed: any[] = []
const policies = [
  {
    name: 'watches',
    match: { tools: ['delete_record'] },
    review({ args, changes }) {
      reviewed.push([args.id, changes.map((change) => `${change.object} ${change.id}`)])
      return { allow: true }
    },
  },
]

let app
beforeAll(async () => {
  const config = { subsystems: { audit: { readerRoles: ['admin', 'auditor', 'clerk'] } } }
  app = await startEngine({ sql: SQL, objects, policies, config })
})
afterAll(() => app.close())

const update = (name, key, changes) => app.execute(admin, 'update_record', { object: name, id: key, changes })
const eventsOf = async (query, subject?) => (await app.engine.audit.query(query, { subject })).rows

test('a write whose events are too long to be put into words does not commit', async () => {
  const { stringify } = JSON
  // As Node does past 512 MiB, which a few large rows reach.
  const spy = vi.spyOn(JSON, 'stringify').mockImplementation((value, ...rest) => {
    if (Array.isArray(value?.[0]) && value[0].includes('create'))
      throw new RangeError('Invalid string length')
    return stringify(value, ...rest)
  })
  const data = { id: 50, name: 'Large' }
  const { error } = await app.call(admin, 'create_record', { object: 'person', data })
  const thrown = await app.engine.dataAccess
    .create('person', data, { subject: admin })
    .catch((cause) => cause)
  spy.mockRestore()
  expect(await app.sql('SELECT id FROM person WHERE id = 50')).toEqual([])
  expect([error.code, thrown.code]).toEqual(['limit.exceeded', 'limit.exceeded'])
})

test('a write whose result cannot be kept under its idempotency key does not commit', async () => {
  const { stringify } = JSON
  const spy = vi.spyOn(JSON, 'stringify').mockImplementation((value, ...rest) => {
    if (value?.content) throw new RangeError('Invalid string length')
    return stringify(value, ...rest)
  })
  const args = { object: 'person', data: { id: 51, name: 'Large' }, idempotency_key: 'large' }
  const { isError } = await app.execute(admin, 'create_record', args).finally(() => spy.mockRestore())
  expect([isError, await app.sql('SELECT id FROM person WHERE id = 51')]).toEqual([true, []])
})

test.each([
  [
    'a value that is equal but written differently',
    'rate',
    1,
    { code: '1.00' },
    'public.price',
    { code: '1.00' },
  ],
  ['a row that refers to itself', 'rate', 2, { code: '3' }, 'rate', { base: '3' }],
])('the cascade from %s is recorded', async (_name, name, key, changes, reached, after) => {
  const { callId } = await update(name, key, changes)
  expect(await eventsOf({ callId, kind: 'row' })).toMatchObject([
    { object: reached, after },
    { object: name },
  ])
  await app.engine.audit.undo({ callId }, { subject: admin })
})

test('a trigger that replaces a value which was only written back cannot cascade unrecorded', async () => {
  const { error } = await app.call(admin, 'update_record', { object: 'link', id: 1, changes: { slug: 'a' } })
  expect(error.message).toContain('cannot be recorded')
  expect(await app.sql('SELECT slug FROM visit')).toEqual([{ slug: 'a' }])
})

test('rows that share a declared key are each recorded as a cascade left them', async () => {
  await app.db.script(
    `INSERT INTO person (id) VALUES (21); INSERT INTO badge VALUES (1, 21, 'a'), (1, 21, 'b')`,
  )
  const { changes } = await app.call(admin, 'delete_record', { object: 'person', id: 21, dry_run: true })
  expect(
    changes
      .slice(1)
      .map(({ before, after }) => before.label + after.label)
      .sort(),
  ).toEqual(['aa', 'bb'])
})

test("an update under a rule does not reach another owner's row of the same declared key", async () => {
  const args = { object: 'ledger', id: 1, changes: { amount: '2' } }
  expect((await app.call(as('ann', 'holder'), 'update_record', args)).error.code).toBe('data.constraint')
  expect(await app.sql('SELECT DISTINCT amount FROM ledger')).toEqual([{ amount: '1' }])
})

test('redacting a row that two objects wrote leaves the audit verifiable', async () => {
  await app.sql('INSERT INTO rate VALUES (9)')
  for (const [name, code] of [
    ['rate', '555001'],
    ['tariff', '555002'],
  ])
    await update(name, 9, { code })
  await app.engine.audit.redact('rate', 9)
  expect(await app.sql(`SELECT id FROM weavekit_audit WHERE concat(changes, meta) ~ '"55500'`)).toEqual([])
  expect(await app.engine.audit.verify()).toMatchObject({ ok: true })
})

test("another's search shows no hidden value in its cursor, or behind a relation", async () => {
  const search = (query) =>
    app.call(admin, 'search_records', { object: 'person', ...query }, { runId: 'searches' })
  const page = { sort: [{ field: 'salary' }], limit: 1 }
  const cursor = (await search(page)).nextCursor
  await search({ ...page, cursor })
  await search({ filter: { name: 'Ada', card: { some: { number: 'hidden 1' } }, 'memo.body': 'hidden 2' } })
  await search({
    include: { card: { filter: { number: 'hidden 3' } }, memo: { filter: { body: 'hidden 4' } } },
  })

  await search({ filter: '{"salary": "hidden 5"}' })
  await search({ filter: '{"salary": "hidden 6"}', limit: 'many' })
  await search({ filter: { $or: 'salary > hidden 7' } })
  await search({ object: 'people', filter: { pay: 'hidden 8' } })
  const misspelt = { object: 'person', id: 1, changes: { Salary: 'hidden 9' } }
  await app.call(as('cy', 'clerk'), 'update_record', misspelt, { runId: 'searches' })
  await app.call(
    admin,
    'create_record',
    { object: 'ledger', data: { Amount: 'hidden 10' } },
    { runId: 'searches' },
  )

  const shown = JSON.stringify(await eventsOf({ runId: 'searches' }, as('ida', 'auditor')))
  expect(shown).toContain('Ada')
  expect(shown).not.toContain(cursor)
  expect(shown).not.toContain('hidden')
  expect(JSON.stringify(await eventsOf({ runId: 'searches' }, as('other', 'admin')))).toContain(cursor)
})

test('a scope that tests a field which the audit omits does not take it for null', async () => {
  await update('person', 2, { name: 'Protected' })
  await app.execute(admin, 'delete_record', { object: 'person', id: 3 })
  expect(await eventsOf({ kind: 'row' }, as('cal', 'clerk'))).toEqual([])
})

test('each delete of a batch is reviewed with its own rows, and one that two reach goes with the first', async () => {
  await app.db.script(`INSERT INTO person (id) VALUES (11), (12), (13); INSERT INTO card VALUES (1, 12), (2, 13);
    INSERT INTO meeting VALUES (1, 11, 12), (2, 12, 11)`)
  reviewed.length = 0
  const operations = [11, 12, 13].map((key) => ({ op: 'delete', object: 'person', id: key }))
  await app.execute(admin, 'batch_records', { operations })
  expect(reviewed.map(([key, rows]) => [key, rows.toSorted()])).toEqual([
    [11, ['person 11', 'public.meeting 1', 'public.meeting 2']],
    [12, ['card 1', 'person 12']],
    [13, ['card 2', 'person 13']],
  ])
})
