import assert from 'node:assert/strict'
import { MANAGER, MASKED } from './record-tables.mjs'

const ids = (rows) => rows.map(({ id }) => id)

function sameRows({ rows }, plain) {
  assert.ok(plain.length > 0)
  assert.deepEqual(ids(rows), ids(plain))
}

const MANAGED = `sale s JOIN customer c ON c.id = s.customer_id JOIN shop p ON p.id = c.shop_id
  JOIN region r ON r.id = p.region_id AND r.manager = $1`

/** Each is `{ name, ours, plain, check }`. The engine's reads also store an audit event, which plain ones do not. */
export async function readCases({ call, sql, sizes }) {
  const { sales, customers } = sizes
  const search = (object, query, subject) => () => call('search_records', { object, ...query }, subject)
  const get = (name, object, id) => ({
    name,
    ours: () => call('get_record', { object, id }),
    plain: () => sql(`SELECT * FROM ${object} WHERE id = $1`, id),
    check: (row, [plain]) => assert.deepEqual(row, plain),
  })
  const page = (name, ours, text, ...values) => ({
    name,
    ours,
    plain: () => sql(text, ...values),
    check: sameRows,
  })
  const aggregate = (name, query, subject, text, ...values) => ({
    name,
    ours: () =>
      call(
        'aggregate_records',
        { object: 'sale', measures: [{ op: 'sum', field: 'total', as: 'sum' }], ...query },
        subject,
      ),
    plain: () => sql(text, ...values),
    check: ({ rows }, plain) =>
      assert.deepEqual(
        rows.map(({ sum }) => sum),
        plain.map(({ sum }) => sum),
      ),
  })

  const depth = sales * 0.9
  async function deepPage(label, field) {
    const sort = [{ field }]
    const { rows, nextCursor: cursor } = await call('search_records', {
      object: 'sale',
      sort,
      offset: depth,
      limit: 1,
    })
    const text = `SELECT * FROM sale WHERE (${field}, id) > ($1, $2) ORDER BY ${field}, id LIMIT 50`
    return page(
      `Page by cursor, ${depth} rows deep, by ${label}`,
      search('sale', { sort, cursor }),
      text,
      rows[0][field],
      rows[0].id,
    )
  }

  function withSales(name, options, text) {
    const limit = sizes.batch / 4
    return {
      name: `${limit} customers, ${name}`,
      ours: search('customer', { limit, include: { sale: options } }),
      async plain() {
        const rows = await sql('SELECT * FROM customer ORDER BY id LIMIT $1', limit)
        return sql(text, ids(rows))
      },
      check: ({ rows }, plain) => sameRows({ rows: rows.flatMap(({ sale }) => sale) }, plain),
    }
  }

  const limit = sizes.batch
  return [
    get(`Get from ${sizes.small} rows`, 'small', 7),
    page(
      `Search in ${sizes.small} rows`,
      search('small', { filter: { note: 'Row 7' } }),
      'SELECT * FROM small WHERE note = $1 ORDER BY id LIMIT 50',
      'Row 7',
    ),
    get(`Get a row of ${sizes.columns} columns`, 'wide', 7),
    {
      ...page(
        `Search, 50 rows of ${sizes.columns} columns`,
        search('wide', {}),
        'SELECT * FROM wide ORDER BY id LIMIT 50',
      ),
      check: ({ rows }, plain) => assert.deepEqual(rows, plain),
    },
    get(`Get a JSON document of ${sizes.documentItems} items`, 'document', 1),
    page(
      `Search, ${limit} rows`,
      search('sale', { limit }),
      'SELECT * FROM sale ORDER BY id LIMIT $1',
      limit,
    ),
    {
      name: `Search, ${limit} rows with a masked field`,
      ours: search('customer', { limit }, MASKED),
      plain: () =>
        sql(`SELECT id, shop_id, name, '***' AS email, country FROM customer ORDER BY id LIMIT $1`, limit),
      check: ({ rows }, plain) => assert.deepEqual(rows, plain),
    },
    page(
      `Page by offset, ${depth} rows deep`,
      search('sale', { offset: depth }),
      'SELECT * FROM sale ORDER BY id LIMIT 50 OFFSET $1',
      depth,
    ),
    page(
      `Page by cursor, ${depth} rows deep, by key`,
      search('sale', {
        cursor: (await call('search_records', { object: 'sale', offset: depth - 1, limit: 1 })).nextCursor,
      }),
      'SELECT * FROM sale WHERE id > $1 ORDER BY id LIMIT 50',
      depth,
    ),
    await deepPage('a nullable field', 'score'),
    await deepPage('a field of three values', 'status'),
    {
      name: `${limit} sales, each with its customer and shop`,
      ours: search('sale', { limit, include: ['customer.shop'] }),
      plain: () =>
        sql(
          `SELECT s.*, to_json(c) AS customer, to_json(p) AS shop FROM sale s JOIN customer c ON c.id = s.customer_id
          JOIN shop p ON p.id = c.shop_id ORDER BY s.id LIMIT $1`,
          limit,
        ),
      check: ({ rows }, plain) =>
        assert.deepEqual(
          rows.map(({ customer }) => customer),
          plain.map(({ customer, shop }) => ({ ...customer, shop })),
        ),
    },
    withSales(
      'each with 20 sales',
      true,
      'SELECT * FROM sale WHERE customer_id = ANY($1) ORDER BY customer_id, id',
    ),
    withSales(
      'each with its last 3 sales',
      { sort: [{ field: 'id', dir: 'desc' }], limit: 3 },
      `SELECT s.* FROM unnest($1::integer[]) c, LATERAL (SELECT * FROM sale WHERE customer_id = c ORDER BY id DESC LIMIT 3) s`,
    ),
    page(
      `Filter ${sales} sales by their customer`,
      search('sale', { filter: { 'customer_id.country': 'C7' } }),
      'SELECT s.* FROM sale s JOIN customer c ON c.id = s.customer_id WHERE country = $1 ORDER BY s.id LIMIT 50',
      'C7',
    ),
    page(
      `Filter ${customers} customers by their sales`,
      search('customer', { filter: { sale: { some: { total: { gt: 990 } } } } }),
      'SELECT * FROM customer c WHERE EXISTS (SELECT FROM sale WHERE customer_id = c.id AND total > $1) ORDER BY id LIMIT 50',
      990,
    ),
    page(
      `Get from ${sales} sales, via three parents`,
      async () => ({ rows: [await call('get_record', { object: 'sale', id: 11 }, MANAGER)] }),
      `SELECT s.* FROM ${MANAGED} WHERE s.id = $2`,
      MANAGER.id,
      11,
    ),
    page(
      `Search ${sales} sales, via three parents`,
      search('sale', {}, MANAGER),
      `SELECT s.* FROM ${MANAGED} ORDER BY s.id LIMIT 50`,
      MANAGER.id,
    ),
    page(
      `Search a tree of ${customers} rows, via its ancestors`,
      search('employee', {}, MANAGER),
      `WITH RECURSIVE staff AS (SELECT * FROM employee WHERE login = $1 UNION SELECT e.* FROM employee e JOIN staff ON e.boss_id = staff.id)
      SELECT * FROM staff ORDER BY id LIMIT 50`,
      MANAGER.id,
    ),
    aggregate(
      `Sum ${sales} sales by month`,
      { group_by: [{ field: 'sold_at', part: 'month' }] },
      undefined,
      `SELECT date_trunc('month', sold_at, 'UTC'), sum(total) FROM sale GROUP BY 1 ORDER BY 1`,
    ),
    aggregate(
      `Sum ${sales} sales by their customer's country`,
      { group_by: ['customer_id.country'] },
      undefined,
      'SELECT country, sum(total) FROM sale s LEFT JOIN customer c ON c.id = s.customer_id GROUP BY 1 ORDER BY 1',
    ),
    aggregate(
      `Sum ${sales} sales, via three parents`,
      {},
      MANAGER,
      `SELECT sum(total) FROM ${MANAGED}`,
      MANAGER.id,
    ),
  ]
}
