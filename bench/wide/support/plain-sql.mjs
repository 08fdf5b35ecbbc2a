// What a careful programmer would write by hand. Each write audits itself, into a copy of the engine's table.

export const PLAIN_AUDIT = 'CREATE TABLE plain_audit (LIKE weavekit_audit INCLUDING ALL)'

/** Records the rows of `source`, which has `id`, `before` and `after`. */
const audited = (action, table, source) =>
  `INSERT INTO plain_audit (call_id, actor_type, actor_id, subject_id, action, object, object_id, before, after)
    SELECT gen_random_uuid(), 'host', 'bench', 'bench', '${action}', '${table}', id::text, before, after FROM ${source}`

export const ONE_EVENT = audited(
  'get',
  'sale',
  '(SELECT 1 AS id, NULL::jsonb AS before, NULL::jsonb AS after) e',
)

export const insertSql = (table, columns, rows) =>
  `WITH w AS (INSERT INTO ${table} AS t (${columns}) ${rows} RETURNING t.id, NULL::jsonb AS before, to_jsonb(t) AS after),
    a AS (${audited('create', table, 'w')}) SELECT id FROM w`

/** `given` is a FROM item named `g`, with the `id` of each row. */
export const updateSql = (table, assignments, given, { scope = 'TRUE', returning = 'id' } = {}) =>
  `WITH w AS (UPDATE ${table} t SET ${assignments} FROM ${given} JOIN ${table} o USING (id)
      WHERE t.id = g.id AND ${scope}
      RETURNING t.id, to_jsonb(o) AS before, to_jsonb(t) AS after),
    a AS (${audited('update', table, 'w')}) SELECT ${returning} FROM w`

export const deleteSql = (table, condition) =>
  `WITH w AS (DELETE FROM ${table} t WHERE ${condition} RETURNING t.id, to_jsonb(t) AS before, NULL::jsonb AS after),
    a AS (${audited('delete', table, 'w')}) SELECT id FROM w`

/** Gives `(text, ...values) => rows`, with each text prepared once. */
export function prepared(client) {
  const names = new Map()
  return async (text, ...values) => {
    if (!names.has(text)) names.set(text, `plain${names.size}`)
    return (await client.query({ name: names.get(text), text, values })).rows
  }
}
