import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { TRANSPORTS, openTransports } from '../support/transports.ts'
import { admin, readObject, startIntrospected } from './support.ts'

const SQL = `
  CREATE TABLE ledger (id bigint PRIMARY KEY, amount numeric, price numeric(6,2), raw bytea, due date, doc json, tags text[], span int4range, note text);
  INSERT INTO ledger (id, note) VALUES (9007199254740992, 'neighbour'), (9007199254740993, 'wanted');
  CREATE TABLE line (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, quantity integer, doubled integer GENERATED ALWAYS AS (quantity * 2) STORED);
  CREATE TABLE reading (id integer, day date, value integer, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
  CREATE TABLE reading_2024 PARTITION OF reading FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
  CREATE TABLE reading_2025 PARTITION OF reading FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');
  CREATE TABLE log (message text);
  INSERT INTO log VALUES ('same'), ('same'), ('other');
  CREATE MATERIALIZED VIEW digest AS SELECT * FROM log;
  CREATE TABLE swapped (a integer, b integer, note text, PRIMARY KEY (b, a));
  INSERT INTO swapped VALUES (1, 2, 'a is 1'), (2, 1, 'a is 2');
  CREATE SCHEMA "Sales";
  CREATE TABLE "Sales"."OrderItem" ("Id" serial PRIMARY KEY, "unit price" numeric, "名前" text, "a""b'c" text, "x.y" text, "$z" text,
    "__proto__" text, "constructor" text, "toString" text, "select" text);`

let app
let transports
beforeAll(async () => {
  vi.stubEnv('TZ', 'Asia/Kolkata')
  app = await startIntrospected(SQL)
  transports = await openTransports(app, admin)
})
afterAll(async () => {
  vi.unstubAllEnvs()
  await transports.close()
  await app.close()
})

describe.each(TRANSPORTS)('through %s', (transport) => {
  const call = (tool, object, args = {}) => transports[transport](tool, { object, ...args })
  const KEY = '9007199254740993'
  const set = (changes) => call('update_record', 'ledger', { id: KEY, changes })
  const stored = async (column) =>
    (await app.sql(`SELECT ${column}::text AS text FROM ledger WHERE id = ${KEY}`))[0].text

  test('a key past 2^53 keeps every digit, and is refused as a JSON number', async () => {
    const { rows } = await call('search_records', 'ledger', { filter: { note: 'wanted' } })
    expect(rows[0].id).toBe(KEY)
    expect(
      await call('update_record', 'ledger', { id: rows[0].id, changes: { note: 'wanted' } }),
    ).toMatchObject({ id: KEY })
    expect(await app.sql('SELECT note FROM ledger ORDER BY id')).toEqual([
      { note: 'neighbour' },
      { note: 'wanted' },
    ])
    const { error } = await call('search_records', 'ledger', { filter: { id: Number(KEY) } })
    expect(error).toMatchObject({ code: 'data.invalidValue', message: expect.stringContaining('string') })
  })

  test.each([
    ['amount', '1234567890123456789.012', '1234567890123456789.012'],
    ['raw', '/wD+gA==', '\\xff00fe80'],
    ['due', '2025-03-01', '2025-03-01'],
    ['doc', [1, 2], '[1,2]'],
    ['tags', ['a,b', null, 'NULL'], '{"a,b",NULL,"NULL"}'],
    ['span', '[1,5)', '[1,5)'],
  ])('%s takes %j and gives it back', async (field, value, text) => {
    expect((await set({ [field]: value }))[field]).toEqual(value)
    expect(await stored(field)).toBe(text)
  })

  test.each([
    ['price', '1.005', '2 decimal places'],
    ['price', '10000', '4 digits'],
    ['raw', 'not base64!', 'base64'],
    ['due', '2025-02-29', 'a date'],
    ['tags', [['a'], 'b'], 'list'],
    ['span', '[5,1)', ''],
  ])('%s refuses %j, and keeps its value', async (field, value, reason) => {
    const before = await stored(field)
    expect((await set({ [field]: value })).error).toMatchObject({
      code: 'data.invalidValue',
      message: expect.stringContaining(reason),
    })
    expect(await stored(field)).toBe(before)
  })

  test("a filter is not held to the column's scale", async () => {
    await set({ price: 0.1 + 0.2 })
    const { rows } = await call('search_records', 'ledger', {
      filter: { price: { gt: '0.295' } },
      fields: ['price'],
    })
    expect(rows).toMatchObject([{ price: '0.30' }])
  })

  test('a generated column is read, and writing it is a clear error', async () => {
    const { id, doubled } = await call('create_record', 'line', { data: { quantity: 4 } })
    expect(doubled).toBe(8)
    const refusal = { code: 'data.readOnly', message: expect.stringContaining('"doubled" is generated') }
    expect((await call('update_record', 'line', { id, changes: { doubled: 1 } })).error).toMatchObject(
      refusal,
    )
    expect((await call('create_record', 'line', { data: { doubled: 1 } })).error).toMatchObject(refusal)
  })

  test.each(['digest', 'log'])(
    '%s is searched, equal rows and all, and cannot be written',
    async (object) => {
      const first = await call('search_records', object, { limit: 2 })
      const rest = await call('search_records', object, { limit: 2, cursor: first.nextCursor })
      expect([...first.rows, ...rest.rows].map(({ message }) => message).sort()).toEqual([
        'other',
        'same',
        'same',
      ])
      expect((await call('create_record', object, { data: { message: 'x' } })).error.code).toBe(
        'data.readOnly',
      )
    },
  )

  test('every operation works on odd names', async () => {
    const data = {
      'unit price': '1.5',
      名前: '寿司',
      'a"b\'c': 'q',
      x_y: 'dot',
      z: 'dollar',
      proto__: 'p',
      toString: 't',
      select: 's',
    }
    const { Id: id, ...created } = await call('create_record', 'order_item', { data })
    expect(created).toEqual({ ...data, constructor: null })
    expect(await call('update_record', 'order_item', { id, changes: { 名前: '天ぷら' } })).toMatchObject({
      名前: '天ぷら',
    })
    const query = { filter: { 名前: '天ぷら' }, sort: [{ field: 'unit price' }], fields: ['a"b\'c'] }
    expect((await call('search_records', 'order_item', query)).rows).toMatchObject([{ 'a"b\'c': 'q' }])
    const totals = await call('aggregate_records', 'order_item', {
      group_by: ['名前'],
      measures: [{ op: 'sum', field: 'unit price' }],
    })
    expect(totals.rows).toEqual([{ 名前: '天ぷら', 'sum_unit price': '1.5' }])
    expect(await call('delete_record', 'order_item', { id })).toEqual({ deleted: true })
  })
})

test('an update or a delete by a key that was rounded on its way touches no neighbour', async () => {
  for (const call of [transports.mcp, transports.host, transports.dataAccess]) {
    const target = { object: 'ledger', id: Number('9007199254740993') }
    expect(await call('update_record', { ...target, changes: { note: 'wrong' } })).toHaveProperty('error')
    expect(await call('delete_record', target)).toHaveProperty('error')
  }
  expect(await app.sql('SELECT note FROM ledger ORDER BY id')).toEqual([
    { note: 'neighbour' },
    { note: 'wanted' },
  ])
})

test('writing back a JSON null, spacing or 1.0 leaves the column as it was', async () => {
  for (const text of ['null', '{ "b": 1.0,  "a": 2 }']) {
    await app.sql('UPDATE ledger SET doc = $1', [text])
    const target = { object: 'ledger', id: '9007199254740993' }
    const { doc } = await transports.mcp('get_record', target)
    await transports.mcp('update_record', { ...target, changes: { doc } })
    expect(await app.sql('SELECT DISTINCT doc::text FROM ledger')).toEqual([{ doc: text }])
  }
})

test('a partitioned table is one object', async () => {
  const { objects } = await transports.mcp('list_objects', {})
  expect(objects.map(({ name }) => name).filter((name) => name.startsWith('reading'))).toEqual(['reading'])
  for (const day of ['2024-06-01', '2025-06-01'])
    await transports.mcp('create_record', { object: 'reading', data: { id: 1, day } })
  await transports.mcp('update_record', {
    object: 'reading',
    id: { id: 1, day: '2025-06-01' },
    changes: { value: 7 },
  })
  expect(await app.sql('SELECT tableoid::regclass AS part, value FROM reading ORDER BY day')).toEqual([
    { part: 'reading_2024', value: null },
    { part: 'reading_2025', value: '7' },
  ])
})

test('a key keeps its declared order', async () => {
  expect(readObject(app.dir, 'swapped').key).toEqual(['b', 'a'])
  expect((await transports.mcp('describe_object', { object: 'swapped' })).key).toEqual(['b', 'a'])
  expect(await transports.rest('get_record', { object: 'swapped', id: '2,1' })).toMatchObject({
    note: 'a is 1',
  })
  expect((await transports.mcp('search_records', { object: 'swapped' })).rows.map(({ b }) => b)).toEqual([
    1, 2,
  ])
})
