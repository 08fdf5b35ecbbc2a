import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { admin, startIntrospected } from '../catalog/support.ts'
import { onPostgres } from '../support/database.ts'
import { bodyOf } from '../support/engine.ts'

/** A type, and a value of it that travels as text with the key `email` inside. */
const CARRIERS = [
  ['json[]', `ARRAY['{"email": "ann@secret"}', 'null']::json[]`],
  ['json[]', String.raw`ARRAY[['{"\u0065mail"  : "ann@secret"}']]::json[]`],
  ['jsonb[]', `array_fill('{"a": {"email": "ann@secret"}}'::jsonb, '{1}', '{0}')`],
  ['wrapped', `ROW(1, '{"email": "ann@secret"}')`],
  ['wrapped[]', `ARRAY[ROW(1, '{"email": "ann@secret"}')::wrapped]`],
  ['text', `'{"email": "ann@secret"}'`],
  ...(onPostgres ? [['hstore', `'email=>ann@secret'`]] : []),
].map(([type, value], index) => ({ type, value, object: `carrier_${index}` }))

let app
let masking
beforeAll(async () => {
  app = await startIntrospected(`${onPostgres ? 'CREATE EXTENSION hstore;' : ''}
    CREATE TYPE wrapped AS (n integer, body jsonb);
    ${CARRIERS.map(
      ({ type, value, object }) => `CREATE TABLE ${object} (id integer PRIMARY KEY, held ${type}, note text);
        INSERT INTO ${object} VALUES (1, ${value}, 'an "email" of mine');`,
    ).join('')}
    CREATE TABLE loose (id bpchar PRIMARY KEY, note bpchar); INSERT INTO loose VALUES ('a ', 'b  ')`)
  const policies = [{ name: 'masks', decide: () => ({ allow: true, mask: { email: '***' } }) }]
  masking = await app.another({ tools: { guardrails: { policies } } })
})
afterAll(() => app.close())

describe('a masked key inside a value that travels as text', () => {
  const call = async (tool, args) =>
    bodyOf(await masking.tools.executor.execute(tool, args, { subject: admin }))

  test.each(CARRIERS)('is withheld, and not written over: $value', async ({ object }) => {
    const row = await call('get_record', { object, id: 1 })
    expect(row.note).toBe('an "email" of mine')
    const preview = await call('delete_record', { object, id: 1, dry_run: true })
    for (const shown of [row, preview, await call('search_records', { object })]) {
      expect(JSON.stringify(shown)).toContain('Withheld')
      expect(JSON.stringify(shown)).not.toContain('secret')
    }
    const written = await call('update_record', { object, id: 1, changes: { held: row.held } })
    expect(written.error.code).toBe('data.invalidValue')
  })

  test.each(CARRIERS.filter(({ type }) => type !== 'text'))(
    'cannot be guessed: $value',
    async ({ object }) => {
      const { held } = await app.call(admin, 'get_record', { object, id: 1 })
      expect((await call('search_records', { object, filter: { held: { eq: held } } })).error.code).toBe(
        'data.forbidden',
      )
      for (const query of [{ filter: { held: { like: 'ann' } } }, { sort: [{ field: 'held' }] }])
        expect(await call('search_records', { object, ...query })).toHaveProperty('error')
    },
  )
})

test('a bpchar with no length keeps its trailing spaces', async () => {
  const object = 'loose'
  const stored = async () => (await app.sql('SELECT t::text AS row FROM loose t')).map(({ row }) => row)
  const run = (tool, args) => app.engine.tools.executor.execute(tool, args, { subject: admin })
  expect(await app.call(admin, 'get_record', { object, id: 'a' })).toEqual({ id: 'a ', note: 'b  ' })
  const measures = [{ op: 'max', field: 'note' }]
  expect(await app.call(admin, 'aggregate_records', { object, group_by: ['id'], measures })).toEqual({
    rows: [{ id: 'a ', max_note: 'b  ' }],
  })

  const update = await run('update_record', { object, id: 'a ', changes: { note: 'b ' } })
  expect(bodyOf(update)).toEqual({ id: 'a ', note: 'b ' })
  expect(await stored()).toEqual(['("a ","b ")'])
  const removal = await run('delete_record', { object, id: 'a' })
  for (const id of ['a', 'a ']) {
    expect((await app.engine.audit.history(object, id)).rows).toMatchObject([
      { before: { id: 'a ', note: 'b ' } },
      { before: { note: 'b  ' }, after: { note: 'b ' } },
    ])
  }
  for (const { callId } of [removal, update]) await run('undo_changes', { call_id: callId })
  expect(await stored()).toEqual(['("a ","b  ")'])
})
