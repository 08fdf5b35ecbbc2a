import * as fc from 'fast-check'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { bodyOf, startEngine } from '../support/engine.ts'
import { admin, dump } from './shop.ts'

/** For each column: its SQL type, its declared type, a stored value that is easy to lose, and values to write. */
const COLUMNS = {
  c_text: ['text', 'string', `E'a\\\\b "q"\\n'`, ['', 'NULL', '日本語 🙂', ' {x} ']],
  c_char: ['char(4)', 'string', `'a'`, ['ab', 'abcd']],
  c_integer: ['integer', 'integer', '-2147483648', [0, 7]],
  c_bigint: ['bigint', 'bigint', '9007199254740993', ['-9223372036854775808', '1']],
  c_decimal: ['numeric', 'decimal', `'NaN'`, ['1.10', '1234567890123456789012.000001']],
  c_float: ['float8', 'float', `'-0'`, [0.1, 1e308, 5e-324]],
  c_real: ['real', 'float', `'Infinity'`, [0.5, -3]],
  c_boolean: ['boolean', 'boolean', 'false', [true, false]],
  c_date: ['date', 'date', `'0044-03-15 BC'`, ['2024-02-29', '2026-03-01']],
  c_timestamp: ['timestamp', 'timestamp', `'infinity'`, ['2026-03-29T02:30:00.000001']],
  c_timestamptz: [
    'timestamptz',
    'timestamptz',
    `'1900-01-01 00:00+05:21'`,
    ['2026-01-01T00:00:00.999999+05:30'],
  ],
  c_uuid: ['uuid', 'uuid', 'gen_random_uuid()', ['0198c0de-0000-7000-8000-00000000000a']],
  c_json: ['json', 'json', `'{"a": 1.0,  "a": "\\u0000"}'`, [[1, 2], { b: { c: null } }, 'text']],
  c_jsonb: ['jsonb', 'json', `'null'`, [{ z: [true] }, 12, []]],
  c_enum: ['mood', 'enum', `'sad'`, ['glad', 'sad']],
  c_bytes: ['bytea', 'binary', `'\\xff00'`, ['', 'gAD/']],
  c_texts: ['text[]', 'string[]', `'[0:1]={NULL,"NULL"}'`, [[], ['a,b', null, '"']]],
  c_documents: ['jsonb[]', 'json[]', `ARRAY['null'::jsonb, NULL]`, [[{ a: 1 }]]],
  c_interval: ['interval', 'string', `'1 year -2 days 00:00:00.5'`, ['3 mons']],
  c_range: ['int4range', 'string', `'empty'`, ['[1,5)']],
  c_point: ['point', 'string', `'(0.1,-0)'`, ['(1,2)']],
  c_money: ['money', 'string', `'-0.01'`, ['$5.00']],
} as Record<string, [string, string, string, unknown[]]>

const columns = Object.entries(COLUMNS)
const typed = columns.map(([name, [type]]) => `${name} ${type}`).join(', ')
const hard = columns.map(([, [, , value]]) => value).join(', ')

const TABLES = `
  CREATE TYPE mood AS ENUM ('glad', 'sad');
  CREATE TABLE folder (id integer PRIMARY KEY, link integer REFERENCES folder ON DELETE CASCADE, code text UNIQUE, ${typed});
  CREATE TABLE file (id integer PRIMARY KEY, link integer REFERENCES folder ON DELETE CASCADE,
    code text REFERENCES folder (code) ON UPDATE CASCADE ON DELETE SET NULL, ${typed}, twice bigint GENERATED ALWAYS AS (c_integer * 2::bigint) STORED);
  CREATE TABLE pin (id integer PRIMARY KEY, link integer REFERENCES file ON DELETE SET NULL, code text UNIQUE, ${typed});
  CREATE TABLE share (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, file_id integer REFERENCES file ON DELETE CASCADE);
  CREATE TABLE label (file_id integer REFERENCES file ON DELETE CASCADE, folder_id integer REFERENCES folder ON DELETE SET NULL);
  CREATE TABLE filing (code text REFERENCES folder (code) ON UPDATE CASCADE ON DELETE CASCADE,
    file_id integer DEFAULT 1 REFERENCES file ON DELETE SET DEFAULT, PRIMARY KEY (code, file_id));
  CREATE TABLE seal (code text, file_id integer, PRIMARY KEY (code, file_id),
    FOREIGN KEY (code, file_id) REFERENCES filing ON UPDATE CASCADE ON DELETE CASCADE)`

const ROWS = `
  TRUNCATE folder, file, pin, share, label, filing, seal, weavekit_audit, weavekit_undone;
  INSERT INTO folder SELECT n, nullif(n - 1, 0), 'c' || n, ${hard} FROM generate_series(1, 3) n;
  INSERT INTO file SELECT n, n, 'c' || 4 - n, ${hard} FROM generate_series(1, 3) n;
  INSERT INTO pin SELECT n, n, NULL, ${hard} FROM generate_series(1, 3) n;
  INSERT INTO share (file_id) VALUES (1), (2), (3);
  INSERT INTO label VALUES (1, 3), (1, 3), (2, 2), (3, 1);
  INSERT INTO filing VALUES ('c1', 3), ('c2', 2), ('c3', 3);
  INSERT INTO seal TABLE filing`

const NAMES = ['folder', 'file', 'pin']
const IDS = [1, 2, 3, 4, 5]

const objects = NAMES.map((name) => ({
  name,
  fields: [
    { name: 'id', type: 'integer', primary: true },
    { name: 'link', type: 'integer' },
    { name: 'code', type: 'string' },
    ...columns.map(([field, [, type]]) => ({
      name: field,
      type,
      ...(type === 'enum' && { options: ['glad', 'sad'] }),
    })),
  ],
  permissions: { admin: { read: 'all', create: true, update: true, delete: true } },
}))

const field = fc.oneof(
  fc.tuple(fc.constant('link'), fc.constantFrom(null, ...IDS)),
  fc.tuple(fc.constant('code'), fc.constantFrom(null, 'c1', 'c2', 'c3', 'c4')),
  {
    weight: 3,
    arbitrary: fc.constantFrom(
      ...columns.flatMap(([name, [, , , values]]) => [null, ...values].map((value) => [name, value])),
    ),
  },
)
const values = fc.array(field, { minLength: 1, maxLength: 5 }).map(Object.fromEntries)
const operation = fc
  .tuple(
    fc.constantFrom('create', 'update', 'update', 'delete'),
    fc.constantFrom(...NAMES),
    fc.constantFrom(...IDS),
    values,
  )
  .map(([op, object, id, data]) => ({
    op,
    object,
    ...(op === 'create' ? { data: { id, ...data } } : op === 'update' ? { id, changes: data } : { id }),
  }))
const calls = fc.array(fc.array(operation, { minLength: 1, maxLength: 2 }), { minLength: 12, maxLength: 24 })

let world
beforeAll(async () => {
  world = await startEngine({
    sql: TABLES,
    objects,
    config: { subsystems: { audit: { sealIntervalMs: 0 } } },
  })
})
afterAll(() => world.close())

const texts = () => dump(world, [...NAMES, 'share', 'label', 'filing', 'seal'])

/** Every row of every object, under `object id`. */
async function snapshot() {
  const rows = new Map()
  for (const object of NAMES) {
    for (const row of (await world.engine.dataAccess.find(object, {}, { subject: admin })).rows)
      rows.set(`${object} ${row.id}`, row)
  }
  return JSON.parse(JSON.stringify(Object.fromEntries(rows)))
}

/** What a preview says the rows will become. Each change must start from the row as the last one left it. */
function applied(rows, changes) {
  const result = { ...rows }
  for (const { object, id, before, after } of changes.filter((change) => NAMES.includes(change.object))) {
    expect(before).toEqual(result[`${object} ${id}`] ?? null)
    if (after) result[`${object} ${id}`] = after
    else delete result[`${object} ${id}`]
  }
  return result
}

test('previews are the real diff, asOf is the snapshot, and undoing everything restores every text', async () => {
  const { audit } = world.engine
  const undo = (request) => audit.undo(request, { subject: admin })
  const reached = new Set()

  const property = fc.property(calls, async (sequence) => {
    await world.db.script(ROWS)
    const moment = async (callId?) => ({
      callId,
      time: (await world.sql(`SELECT to_json(clock_timestamp()) #>> '{}' AS now`))[0].now,
      rows: await snapshot(),
      texts: await texts(),
    })
    const moments = [await moment()]
    for (const operations of sequence) {
      const { op, ...single } = operations[0]
      const [tool, args] =
        operations.length > 1 ? ['batch_records', { operations }] : [`${op}_record`, single]
      const preview = await world.call(admin, tool, { ...args, dry_run: true })
      const result = await world.execute(admin, tool, args, { runId: 'all' })
      expect(bodyOf(result).error?.code).toBe(preview.error?.code)
      if (result.isError) {
        expect(['data.notFound', 'data.duplicate', 'data.reference', 'data.required']).toContain(
          preview.error.code,
        )
        continue
      }
      moments.push(await moment(result.callId))
      expect(applied(moments.at(-2).rows, preview.changes)).toEqual(moments.at(-1).rows)
      for (const { operation: kind, object, cascade } of preview.changes)
        reached.add(`${kind} ${object}${cascade ? ' by cascade' : ''}`)
    }
    fc.pre(moments.length > 1)

    for (const [index, { time, rows }] of moments.entries()) {
      const object = NAMES[index % NAMES.length]
      for (const id of IDS) {
        const { twice: _undeclared, ...row } = (await audit.asOf(object, id, time)) ?? {}
        expect(JSON.parse(JSON.stringify(row))).toEqual(rows[`${object} ${id}`] ?? {})
      }
    }

    const { callId, changes } = await undo({ runId: 'all' })
    expect(await texts()).toEqual(moments[0].texts)
    if (changes.length === 0) return
    await undo({ callId })
    expect(await texts()).toEqual(moments.at(-1).texts)
    while (moments.length > 1) {
      await undo({ callId: moments.pop().callId })
      expect(await texts()).toEqual(moments.at(-1).texts)
    }
  })

  await fc.assert(property, {
    endOnFailure: true,
    seed: Number(process.env.SEED ?? 4),
    numRuns: Number(process.env.RUNS ?? 15),
  })
  expect([...reached]).toEqual(
    expect.arrayContaining([
      'create file',
      'update folder',
      'delete folder by cascade',
      'update file by cascade',
      'update pin by cascade',
      'delete public.share by cascade',
      'update public.label by cascade',
      'update public.seal by cascade',
    ]),
  )
})
