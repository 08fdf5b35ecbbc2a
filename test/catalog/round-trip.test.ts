import * as fc from 'fast-check'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { TRANSPORTS, openTransports } from '../support/transports.ts'
import { LITERALS, TYPE_DEFINITIONS } from './every-type.ts'
import { admin, startIntrospected } from './support.ts'

const RUNS = Number(process.env.VALUE_RUNS ?? 16)
const TYPES = Object.keys(LITERALS)
const nameOf = (type) => `a ${type}`.replaceAll('"', "'")

// Sessions that the engine opens after this start with forms that it must override.
const HOSTILE_DEFAULTS = `DO $$ BEGIN EXECUTE format($sql$
  ALTER DATABASE %1$I SET TimeZone = 'Pacific/Chatham'; ALTER DATABASE %1$I SET DateStyle = 'SQL, DMY';
  ALTER DATABASE %1$I SET IntervalStyle = 'sql_standard'; ALTER DATABASE %1$I SET extra_float_digits = -3;
  ALTER DATABASE %1$I SET bytea_output = 'escape' $sql$, current_database()); END $$;`

let app
let transports
beforeAll(async () => {
  const columns = TYPES.map((type) => `"${nameOf(type)}" ${type}`)
  app = await startIntrospected(
    `${TYPE_DEFINITIONS} ${HOSTILE_DEFAULTS} CREATE TABLE sample (id serial PRIMARY KEY, ${columns})`,
  )
  transports = await openTransports(app, admin)
})
afterAll(async () => {
  vi.unstubAllEnvs()
  await transports.close()
  await app.close()
})

/** What PostgreSQL holds. JSON is compared by value: its spacing, and 1.0 against 1, do not travel. */
async function differences(id, otherId) {
  const differs = (type) => {
    const cast = { json: '::jsonb', jsonb: '', 'jsonb[]': '' }[type] ?? '::text'
    return `a."${nameOf(type)}"${cast} IS DISTINCT FROM b."${nameOf(type)}"${cast} AS "${nameOf(type)}"`
  }
  const [row] = await app.sql(
    `SELECT ${TYPES.map(differs)} FROM sample a, sample b WHERE a.id = $1 AND b.id = $2`,
    [String(id), String(otherId)],
  )
  return Object.keys(row).filter((name) => row[name] === 't')
}

async function insert(literals) {
  const values = TYPES.map((type, index) => `$${index + 1}::text::${type}`)
  const [{ id }] = await app.sql(`INSERT INTO sample VALUES (DEFAULT, ${values}) RETURNING id`, literals)
  return Number(id)
}

const row = fc.tuple(...Object.values(LITERALS).map((literal) => fc.option(literal, { freq: 12 })))

test.each(
  ['UTC', 'Asia/Kolkata', 'America/Los_Angeles', 'Pacific/Kiritimati'].map((zone, seed) => [zone, seed]),
)('every type is read and written back unchanged, with the host in %s', async (zone, seed) => {
  vi.stubEnv('TZ', zone)
  expect(new Date(0).getTimezoneOffset() === 0).toBe(zone === 'UTC')
  const object = 'sample'
  for (const [index, literals] of (await fc.sample(row, { seed, numRuns: RUNS })).entries()) {
    const call = transports[TRANSPORTS[index % TRANSPORTS.length]]
    const id = await insert(literals)
    const { id: found, ...data } = await call('get_record', { object, id })
    expect(found, JSON.stringify(data.error)).toBe(id)

    const copy = await call('create_record', { object, data })
    expect(copy).toEqual({ ...data, id: expect.any(Number) })
    expect(await differences(id, copy.id)).toEqual([])

    const blank = await insert(TYPES.map(() => null))
    expect(await call('update_record', { object, id: blank, changes: data })).toEqual({ ...data, id: blank })
    expect(await differences(id, blank)).toEqual([])

    // PostgreSQL writes the JSON of a page where it can, and Node that of a row image.
    for (const fields of [
      undefined,
      Object.keys(data).filter((name) => !/\[\]|json|real|float|bytea|scores/.test(name)),
    ]) {
      const { rows } = await call('search_records', { object, filter: { id }, fields })
      expect({ ...data, id }).toMatchObject(rows[0])
      expect(Object.keys(rows[0])).toEqual(expect.arrayContaining(fields ?? Object.keys(data)))
    }
    const { rows: events } = await app.engine.audit.query({
      object,
      objectId: String(blank),
      action: 'update',
    })
    expect(events[0].after).toEqual({ ...data, id: blank })
  }
})

test('every value that is read finds its row in a filter, and every type can be sorted and paged by', async () => {
  await app.sql('DELETE FROM sample')
  for (const literals of await fc.sample(row, { seed: 9, numRuns: 5 })) await insert(literals)
  const search = (query) => transports.host('search_records', { object: 'sample', ...query })
  const { rows } = await search({})
  for (const name of TYPES.map(nameOf)) {
    for (const { id, [name]: value } of rows.slice(0, 2)) {
      for (const condition of [{ eq: value }, { in: [value] }]) {
        const found = await search({ filter: { id, [name]: condition }, fields: ['id'] })
        expect.soft(found, `${name} ${JSON.stringify(condition)}`).toEqual({ rows: [{ id }] })
      }
    }
    if (name.includes('json')) continue
    const ids = []
    let page: any = {}
    do {
      page = await search({ sort: [{ field: name }], fields: ['id'], limit: 2, cursor: page.nextCursor })
      ids.push(...(page.rows?.map(({ id }) => id) ?? [page.error]))
    } while (page.nextCursor && ids.length < 10)
    expect
      .soft(
        ids.toSorted((a, b) => a - b),
        name,
      )
      .toEqual(rows.map(({ id }) => id))
  }
})
