import assert from 'node:assert/strict'

const SECRETS = { staff: ['password'] }

const RELATIONS = `
  SELECT relname AS name, relkind IN ('v', 'm') AS "isView",
    (SELECT json_object_agg(attname, atttypid::regtype) FROM pg_attribute
     WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS types
  FROM pg_class c WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v', 'm')
    AND NOT relispartition AND relname NOT LIKE 'weavekit%' ORDER BY 1`

/** The documented form of each type, stated in SQL that shares nothing with the engine's. */
function documentedForm(column, type) {
  if (['numeric', 'bigint', 'timestamp without time zone'].includes(type)) return `${column}::text`
  if (type === 'bytea') return `translate(encode(${column}, 'base64'), E'\\n', '')`
  if (type === 'timestamp with time zone') return `(to_json(${column} AT TIME ZONE 'UTC') #>> '{}') || 'Z'`
  return column
}

export async function searchAll(call, args) {
  const rows = []
  let cursor
  do {
    const page = await call('search_records', { limit: 1_000, ...args, cursor })
    assert.equal(page.error, undefined)
    rows.push(...page.rows)
    cursor = page.nextCursor
  } while (cursor)
  return rows
}

const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort()

export async function checkEveryRow({ sql, call, weave }, check) {
  const relations = await sql(RELATIONS)

  await check(`its ${relations.length} tables and views are the objects, and no partition is`, async () => {
    const { objects } = await call('list_objects')
    assert.deepEqual(objects.map(({ name }) => name).sort(), relations.map(({ name }) => name).sort())
  })

  await check('a second introspection changes nothing, and the doctor finds nothing', () => {
    const { objects } = JSON.parse(weave('introspect', '--json'))
    assert.deepEqual(new Set(objects.map(({ status }) => status)), new Set(['unchanged']))
    assert.deepEqual(JSON.parse(weave('doctor', '--json')).findings, [])
  })

  for (const { name, types, isView } of relations) {
    const columns = Object.entries(types).filter(([column]) => !SECRETS[name]?.includes(column))
    const list = columns.map(([column, type]) => `${documentedForm(`"${column}"`, type)} AS "${column}"`)
    const expected = await sql(`SELECT to_json(t) AS row FROM (SELECT ${list} FROM "${name}") t`)
    await check(`the ${expected.length} rows of ${name}, paged by cursor, equal SQL's`, async () => {
      // Some of Pagila's views join names in no set order, which differs between plans.
      const settle = (row) =>
        isView
          ? Object.values(row).map((value) => (typeof value === 'string' ? value.split(', ').sort() : value))
          : row
      const rows = await searchAll(call, { object: name })
      assert.ok(expected.length > 0)
      assert.deepEqual(sorted(rows.map(settle)), sorted(expected.map(({ row }) => settle(row))))
    })
  }
}
