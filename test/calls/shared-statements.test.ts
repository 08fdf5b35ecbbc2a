import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest'
import { onPostgres } from '../support/database.ts'
import { startEngine } from '../support/engine.ts'
import { admin, objects, otherRep, rep, rows, sql } from '../support/shop.ts'

const host = {
  name: 'host',
  fields: [{ name: 'address', type: 'string', primary: true }],
  permissions: { admin: { read: 'all' } },
}

const gated = {
  name: 'gated',
  fields: [
    { name: 'id', type: 'integer' },
    { name: 'gate', type: 'string' },
  ],
  permissions: host.permissions,
}

let app
beforeAll(async () => {
  app = await startEngine({
    sql: `${sql}; CREATE TABLE host (address inet PRIMARY KEY); INSERT INTO host VALUES ('10.0.0.1');
      CREATE FUNCTION pass(id int) RETURNS text STABLE LANGUAGE plpgsql AS 'BEGIN RETURN pg_advisory_xact_lock_shared(id)::text; END';
      CREATE VIEW gated AS SELECT id, pass(id) AS gate FROM invoice`,
    objects: [...objects, host, gated],
  })
})
afterAll(() => app.close())
beforeEach(() => app.db.script(`${rows}; TRUNCATE weavekit_audit`))

const update = (subject, id, changes, options = {}) =>
  app.call(subject, 'update_record', { object: 'invoice', id, changes }, options)
const get = (subject, id) => app.call(subject, 'get_record', { object: 'customer', id })
const rowEvents = () =>
  app.sql(
    "SELECT subject_id, object, object_id, changes, before, after, meta, xmin FROM weavekit_audit WHERE action = 'update' ORDER BY id",
  )

test('calls of different subjects share a statement, each under its own scope and name', async () => {
  const third = { ...otherRep, id: 'rep-1' }
  const replies = await Promise.all([
    update(third, 1, { note: 'a' }),
    update(otherRep, 3, { note: 'b' }),
    update(otherRep, 2, { note: 'c' }),
  ])
  expect(replies.map((reply) => reply.note ?? reply.error.code)).toEqual(['a', 'b', 'data.notFound'])
  const events = await rowEvents()
  expect(events.map(({ subject_id, object_id }) => [subject_id, object_id])).toEqual([
    ['rep-1', '1'],
    ['rep-2', '3'],
  ])
  expect(events[0].xmin).toBe(events[1].xmin)

  const found = await Promise.all([
    get(third, 1),
    get(otherRep, 1),
    get(otherRep, 2),
    get(third, 2),
    get(third, 1),
  ])
  expect(found.map((reply) => reply.name ?? reply.error.code)).toEqual([
    'Ada',
    'data.notFound',
    'Bo',
    'data.notFound',
    'Ada',
  ])
  expect(await app.sql("SELECT count(*) FROM weavekit_audit WHERE action = 'host.tool.get_record'")).toEqual([
    { count: '5' },
  ])
})

test("one call's error is its own", async () => {
  const replies = await Promise.all([
    update(admin, 1, { total: 1 }),
    update(admin, 2, { total: -1 }),
    update(admin, 3, { total: 3 }),
  ])
  expect(replies.map((reply) => reply.total ?? reply.error.code)).toEqual(['1.00', 'data.constraint', '3.00'])
  expect(await rowEvents()).toHaveLength(2)
})

test('writes to one row are all made, in an unbroken chain', async () => {
  const replies = await Promise.all(Array.from({ length: 200 }, (_, margin) => update(admin, 1, { margin })))
  expect(replies.map(({ margin }) => margin)).toEqual([...replies.keys()])
  const margins = (await rowEvents()).map(({ before, after }) => [
    JSON.parse(before).margin,
    JSON.parse(after).margin,
  ])
  expect(margins.map(([before]) => before)).toEqual(['7', ...margins.slice(0, -1).map(([, after]) => after)])
  expect(await app.sql('SELECT margin FROM invoice WHERE id = 1')).toEqual([{ margin: margins[199][1] }])
})

test.runIf(onPostgres)('a locked row holds up only its own call', async () => {
  const holder = app.db.begin()
  await holder.query('SELECT 1 FROM invoice WHERE id = 1 FOR UPDATE')
  const waiting = update(admin, 1, { note: 'waited' })
  expect((await update(admin, 2, { note: 'free' })).note).toBe('free')
  expect(await rowEvents()).toHaveLength(1)
  await holder.commit()
  expect((await waiting).note).toBe('waited')
})

test('a shared update leaves the same reply and event as one that runs alone', async () => {
  const run = async (options) => {
    await app.db.script(`${rows}; TRUNCATE weavekit_audit`)
    const changes = { name: 'é"\\', profile: { a: [1, null] }, password_hash: 'h' }
    const reply = await app.call(rep, 'update_record', { object: 'customer', id: 1, changes }, options)
    const [{ xmin: _xmin, ...event }] = await rowEvents()
    return { reply, event }
  }
  expect(await run({})).toEqual(await run({ idempotencyKey: 'alone' }))
})

test('searches at once give what each gives alone, whoever asks and whichever fails', async () => {
  const searches = [rep, otherRep, { ...rep, id: 'rep-2' }, admin].flatMap((subject) =>
    ['100', '300', '50', '7'].map(
      (total) => () =>
        app.call(subject, 'search_records', { object: 'invoice', filter: { total }, limit: 1 }),
    ),
  )
  const alone: unknown[] = []
  for (const search of searches) alone.push(await search())
  expect(new Set(alone.map((page) => JSON.stringify(page))).size).toBeGreaterThan(4)
  expect(await Promise.all(searches.map((search) => search()))).toEqual(alone)

  const byAddress = (address) => app.call(admin, 'search_records', { object: 'host', filter: { address } })
  const replies = await Promise.all(['10.0.0.1', '10.0.0.1', 'no address', '10.0.0.2'].map(byAddress))
  expect(replies.map((reply) => reply.rows?.length ?? reply.error.code)).toEqual([
    1,
    1,
    'data.invalidValue',
    0,
  ])
})

test.runIf(onPostgres)('a search that is slow holds up no other of its shape', async () => {
  const holder = app.db.begin()
  await holder.query('SELECT pg_advisory_xact_lock(1)')
  const search = (id) => app.call(admin, 'search_records', { object: 'gated', filter: { id } })
  const [first, stuck, ...others] = [2, 1, 2, 3].map(search)
  expect((await Promise.all([first, ...others])).map(({ rows }) => rows[0].id)).toEqual([2, 2, 3])
  await holder.commit()
  expect((await stuck).rows).toHaveLength(1)
})
