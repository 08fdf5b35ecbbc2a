import * as fc from 'fast-check'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { ALL, admin, objects, rep, rows, sql } from '../support/shop.ts'

const item = {
  name: 'item',
  fields: [
    { name: 'id', type: 'integer', primary: true },
    { name: 'a', type: 'integer' },
    { name: 'b', type: 'string' },
    { name: 'tags', type: 'string[]' },
    { name: 'doc', type: 'json' },
  ],
  permissions: { admin: ALL, clerk: { read: { where: { a: { lt: 2 } } }, update: ['a'], create: true } },
}

let app
beforeAll(async () => {
  app = await startEngine({
    sql: `${sql}; CREATE TABLE item (id serial PRIMARY KEY, a int, b text COLLATE "C", tags text[], doc jsonb)`,
    objects: [...objects, item],
    config: { limits: { findRows: 100, changedRows: 30 } },
  })
})
afterAll(() => app.close())
beforeEach(() =>
  app.db.script(`${rows}; TRUNCATE item RESTART IDENTITY;
    INSERT INTO item (a, b, tags, doc) SELECT nullif(n % 4, 3), (ARRAY['x', 'Y', '50%_', NULL, 'x''y'])[n % 5 + 1],
      ARRAY['t' || n % 2], jsonb_build_object('n', n % 3) FROM generate_series(1, 40) n`),
)

const search = (query, object = 'item', subject: any = admin) =>
  app.call(subject, 'search_records', { object, ...query })
const idsOf = ({ rows }) => rows.map((row) => row.id)
const sqlIds = async (tail) => (await app.sql(`SELECT id FROM item ${tail}`)).map((row) => Number(row.id))

describe('search', () => {
  test.each([
    [{ a: 1 }, 'a = 1'],
    [{ a: null }, 'a IS NULL'],
    [{ a: { ne: 1 } }, 'a IS DISTINCT FROM 1'],
    [{ a: { gte: 1, lt: 2 } }, 'a = 1'],
    [{ a: { in: [0, null] } }, 'a = 0 OR a IS NULL'],
    [{ a: { nin: [0, 1] } }, 'a = 2 OR a IS NULL'],
    [{ a: { in: [] } }, 'false'],
    [{ b: { like: '%_' } }, "b = '50%_'"],
    [{ b: { like: 'y' } }, "b IN ('Y', 'x''y')"],
    [{ b: { startsWith: "x'" } }, "b = 'x''y'"],
    [{ tags: { contains: 't1' } }, 'id % 2 = 1'],
    [{ doc: { contains: { n: 2 } } }, 'id % 3 = 2'],
    [
      { $not: { a: 1 }, $or: [{ b: 'x' }, { $and: [{ b: 'Y' }] }] },
      "a IS DISTINCT FROM 1 AND b IN ('x', 'Y')",
    ],
    [{ $or: [{}, { a: 1 }] }, 'true'],
  ])('%j selects %s', async (filter, where) => {
    expect(idsOf(await search({ filter }))).toEqual(await sqlIds(`WHERE ${where} ORDER BY id`))
  })

  test('cursors walk any order, nulls and ties included', async () => {
    const term = fc.record({ field: fc.constantFrom('a', 'b'), dir: fc.constantFrom('asc', 'desc') })
    const orders = fc.uniqueArray(term, { selector: ({ field }) => field, maxLength: 2 })
    const property = fc.property(orders, fc.integer({ min: 3, max: 20 }), async (sort, limit) => {
      const seen: number[] = []
      let cursor
      do {
        const page = await search({ sort, limit, cursor, fields: ['id'] })
        expect(Object.keys(page.rows[0])).toEqual(['id'])
        seen.push(...idsOf(page))
        cursor = page.nextCursor
      } while (cursor)
      expect(seen).toEqual(
        await sqlIds(`ORDER BY ${sort.map(({ field, dir }) => `${field} ${dir}, `).join('')} id`),
      )
    })
    await fc.assert(property, { seed: 1, numRuns: 20 })
  })

  test('total counts past the page, and a cursor fits only its own order', async () => {
    const page = await search({ limit: 5, offset: 2, total: true })
    expect([idsOf(page), page.total]).toEqual([[3, 4, 5, 6, 7], 40])
    expect((await search({ cursor: page.nextCursor, sort: [{ field: 'a' }] })).error.code).toBe(
      'data.invalidQuery',
    )
  })

  test.each([
    [{ filter: { a: { between: 1 } } }, 'data.invalidQuery'],
    [{ filter: { a: [1] } }, 'data.invalidQuery'],
    [{ filter: { a: {} } }, 'data.invalidQuery'],
    [{ filter: { a: '4.2' } }, 'data.invalidValue'],
    [{ filter: { b: { $subject: 'id' } } }, 'data.invalidValue'],
    [{ filter: { $or: Array.from({ length: 201 }, () => ({ a: 1 })) } }, 'limit.exceeded'],
    [{ limit: 1001 }, 'limit.exceeded'],
    [{ cursor: 'nonsense' }, 'data.invalidQuery'],
    [{ where: { a: 1 } }, 'tool.invalidArguments'],
  ])('a bad query gets a code and a hint (%#)', async (query, code) => {
    expect((await search(query)).error).toMatchObject({ code, hint: expect.any(String) })
  })

  test('in code, find never cuts silently, and undefined is no filter', async () => {
    const find = (query) => app.engine.dataAccess.find('item', query, { subject: admin })
    expect((await find({})).rows).toHaveLength(40)
    await expect(find({ filter: { a: undefined } })).rejects.toMatchObject({ code: 'data.invalidQuery' })
    await expect(find({ where: { a: 1 } })).rejects.toMatchObject({ code: 'data.invalidQuery' })
    await app.sql('INSERT INTO item (a) SELECT 1 FROM generate_series(1, 61)')
    await expect(find({})).rejects.toMatchObject({ code: 'data.tooManyRows' })
  })

  test('in code, findOne takes its subject with its options, or after them as find does', async () => {
    const { find, findOne } = app.engine.dataAccess
    const [shape, access] = [{ fields: ['id'] }, { subject: admin }]
    const [row] = (await find('item', { ...shape, limit: 1 }, access)).rows
    expect(await findOne('item', row.id, { ...shape, ...access })).toEqual(row)
    expect(await findOne('item', row.id, shape, access)).toEqual(row)
  })

  test('a page of huge rows stops early for a model, and continues', async () => {
    await app.sql("UPDATE item SET b = repeat('é', 15000)")
    const caller = { subject: admin, actor: { id: 'k', key: 'k', type: 'key' }, scopes: ['records:read'] }
    const page = async (cursor) => {
      const { result } = await app.engine.tools.executor.call(
        'search_records',
        { object: 'item', cursor },
        { caller, transport: 'mcp' },
      )
      return JSON.parse(result.content[0].text)
    }
    const first = await page(undefined)
    expect([idsOf(first), idsOf(await page(first.nextCursor))]).toEqual([
      [1, 2],
      [3, 4],
    ])
  })
})

describe('relations', () => {
  test('include goes to one and to many, under the grants of each', async () => {
    const { rows } = await search(
      {
        fields: ['id'],
        include: {
          customer: { fields: ['name'] },
          line: { fields: ['sku'], limit: 1, sort: [{ field: 'sku', dir: 'desc' }] },
        },
      },
      'invoice',
      rep,
    )
    expect(rows).toEqual([
      { id: 1, customer: { name: 'Ada' }, line: [{ sku: 'b' }] },
      { id: 2, customer: { name: 'Ada' }, line: [] },
      { id: 3, customer: null, line: [{ sku: 'c' }] },
    ])
    const nested = await app.call(rep, 'get_record', { object: 'customer', id: 1, include: ['invoice.line'] })
    expect(nested.invoice.map(({ line }) => line.length)).toEqual([2, 0])
  })

  test('some and none test related rows', async () => {
    expect(idsOf(await search({ filter: { line: { none: {} } } }, 'invoice'))).toEqual([2, 4])
    expect(
      idsOf(await search({ filter: { invoice: { some: { total: { gt: 200 } } } } }, 'customer')),
    ).toEqual([1, 2])
  })

  test('aggregates group by a parent only where it shows', async () => {
    const { rows } = await app.call(rep, 'aggregate_records', {
      object: 'invoice',
      group_by: ['customer_id.name'],
      measures: [{ op: 'count' }, { op: 'sum', field: 'total', as: 'revenue' }],
      sort: [{ field: 'revenue', dir: 'desc' }],
    })
    expect(rows).toEqual([
      { 'customer_id.name': 'Ada', count: 2, revenue: '2100.00' },
      { 'customer_id.name': null, count: 1, revenue: '300.00' },
    ])
  })
})

describe('writes', () => {
  const batch = (operations) => app.call(admin, 'batch_records', { operations })

  test.each([
    [
      'create_record',
      { object: 'customer', data: { name: 'x', email: 'ada@example.com' } },
      'data.duplicate',
      'email',
    ],
    ['create_record', { object: 'customer', data: {} }, 'data.required', 'name'],
    ['update_record', { object: 'invoice', id: 1, changes: { total: -1 } }, 'data.constraint', 'total'],
    ['update_record', { object: 'line', id: 1, changes: { sku: 'too long' } }, 'data.invalidValue', 'sku'],
    [
      'update_record',
      { object: 'invoice', id: 1, changes: { note: 'x' }, if_match: { total: 99 } },
      'data.conflict',
      'total',
    ],
  ])('%s %j is %s, naming the field and no value', async (name, args, code, field) => {
    const { error } = await app.call(admin, name, args)
    expect(error).toMatchObject({ code, message: expect.stringContaining(field) })
    expect(error.message).not.toContain('ada@')
  })

  test('if_match compares by value, and a stamp is set', async () => {
    const args = { object: 'invoice', id: 1, changes: { note: 'x' }, if_match: { total: 100, note: null } }
    expect(await app.call(admin, 'update_record', args)).toMatchObject({
      note: 'x',
      updated_at: expect.stringMatching(/Z$/),
    })
  })

  test('a row that leaves the scope answers with only its key; one created outside it is refused', async () => {
    const clerk = { id: 'c', roles: ['clerk'] }
    expect(await app.call(clerk, 'update_record', { object: 'item', id: 1, changes: { a: 5 } })).toEqual({
      id: 1,
    })
    expect((await app.call(clerk, 'create_record', { object: 'item', data: { a: 5 } })).error.code).toBe(
      'data.forbidden',
    )
    expect(await sqlIds('WHERE a = 5')).toEqual([1])
  })

  test('a batch runs in order, and writes a repeated row twice', async () => {
    const update = (id, a) => ({ op: 'update', object: 'item', id, changes: { a } })
    const create = (b) => ({ op: 'create', object: 'item', data: { b } })
    const result = await batch([
      create('p'),
      create('q'),
      update(41, 7),
      update(1, 8),
      update('41', 9),
      { op: 'delete', object: 'item', id: 2 },
    ])
    expect(result).toEqual({ created: 2, updated: 3, deleted: 1, ids: [41, 42, 41, 1, 41, 2] })
    const history = await app.sql(
      "SELECT after->>'a' AS a FROM weavekit_audit WHERE object_id = '41' AND action = 'update' ORDER BY id",
    )
    expect(history).toEqual([{ a: '7' }, { a: '9' }])
  })

  test('a batch is all or none, and names the operation that failed', async () => {
    const { error } = await batch([
      { op: 'delete', object: 'item', id: 1 },
      { op: 'update', object: 'item', id: 999, changes: { a: 1 } },
    ])
    expect(error).toMatchObject({ code: 'data.notFound', message: expect.stringContaining('Operation 1') })
    expect(await sqlIds('WHERE id = 1')).toEqual([1])
  })

  test('a call past the row limit changes nothing, cascades counted', async () => {
    await app.sql("INSERT INTO line (invoice_id, sku) SELECT 2, 'z' FROM generate_series(1, 30)")
    expect((await app.call(admin, 'delete_record', { object: 'invoice', id: 2 })).error.code).toBe(
      'data.tooManyRows',
    )
    expect(await app.sql('SELECT count(*) FROM line')).toEqual([{ count: '33' }])
  })

  test('a delete records all that cascades, into tables that are no objects too', async () => {
    await app.sql('INSERT INTO refund (invoice_id, amount) VALUES (1, 5)')
    const args = { object: 'customer', id: 1 }
    const preview = await app.call(admin, 'delete_record', { ...args, dry_run: true })
    expect(await app.sql('SELECT count(*) FROM invoice')).toEqual([{ count: '4' }])
    const { callId } = await app.execute(admin, 'delete_record', args)
    const events = await app.sql(
      "SELECT action, object, after->>'invoice_id' AS link FROM weavekit_audit WHERE call_id = $1 AND action !~ 'tool' ORDER BY id",
      [callId],
    )
    const told = events.map(({ action, object }) => `${action} ${object}`)
    expect(told.toSorted()).toEqual([
      'delete customer',
      'delete invoice',
      'delete invoice',
      'delete line',
      'delete line',
      'delete public.invoice_tag',
      'update refund',
    ])
    expect(preview.changes.map(({ operation, object }) => `${operation} ${object}`)).toEqual(told)
    expect(preview.changes.find(({ object }) => object === 'refund')).toMatchObject({
      before: { invoice_id: 1 },
      after: { invoice_id: null },
    })
  })

  test('a value that the audit omits is stored nowhere', async () => {
    const changes = { password_hash: 'hunter2' }
    await app.call(admin, 'update_record', { object: 'customer', id: 1, changes })
    await app.call(admin, 'update_record', { object: 'customer', id: 1, changes, idempotency_key: 'k' })
    await app.call(admin, 'update_record', { object: 'customer', id: 1, changes, typo: 1 })
    await app.call(admin, 'update_record', {
      object: 'customer',
      id: 1,
      changes: JSON.stringify(changes),
      typo: 1,
    })
    await app.call(admin, 'update_record', {
      object: 'customer',
      id: 1,
      changes: { Password_Hash: 'hunter2' },
    })
    await batch([{ op: 'create', object: 'customer', data: { name: 'n', ...changes } }])
    const sorted = { sort: [{ field: 'password_hash' }], limit: 1 }
    const { nextCursor } = await search(sorted, 'customer')
    await search({ ...sorted, cursor: nextCursor }, 'customer')
    await search({ filter: { 'customer_id.password_hash': 'hunter2' } }, 'invoice')
    await app.call(admin, 'delete_record', { object: 'customer', id: 1 })
    const stored = await app.sql(
      'SELECT a::text FROM weavekit_audit a UNION ALL SELECT i::text FROM weavekit_idempotency i',
    )
    expect(JSON.stringify(stored)).not.toContain('hunter2')
    expect(JSON.stringify(stored)).not.toContain(nextCursor)
    expect(await app.sql('SELECT password_hash FROM customer WHERE id = 4')).toEqual([changes])
  })
})
