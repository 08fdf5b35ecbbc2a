// Sales belong to customers, customers to shops and shops to regions. Every table grows with `scale`.

export const range = (count, first = 1) => Array.from({ length: count }, (_, index) => first + index)

export const sizesAt = (scale) => ({
  sales: 20_000 * scale,
  customers: 1_000 * scale,
  columns: 30 * scale,
  documentItems: 500 * scale,
  batch: 100 * scale,
  small: scale === 1 ? 50 : 5_000,
})

export const wideColumns = (sizes) => range(sizes.columns).map((n) => `c${n}`)

export const documentOf = (sizes, version) => ({
  version,
  items: range(sizes.documentItems).map((n) => ({ sku: `SKU-${n}`, name: 'Replacement part', price: n / 4 })),
})

export const tablesSql = (sizes) => `
  CREATE TABLE region (id integer PRIMARY KEY, manager text NOT NULL);
  CREATE TABLE shop (id integer PRIMARY KEY, region_id integer NOT NULL REFERENCES region);
  CREATE TABLE customer (id integer PRIMARY KEY, shop_id integer NOT NULL REFERENCES shop, name text, email text, country text);
  CREATE TABLE sale (id integer PRIMARY KEY, customer_id integer NOT NULL, status text NOT NULL,
    total numeric(10, 2), score integer, note text, sold_at timestamptz NOT NULL DEFAULT now());
  CREATE TABLE wide (id integer PRIMARY KEY, ${wideColumns(sizes).map((name) => `${name} text DEFAULT 'value of ${name}'`)});
  CREATE TABLE document (id integer PRIMARY KEY, title text, body jsonb);
  CREATE TABLE small (id integer PRIMARY KEY, note text);
  CREATE TABLE employee (id integer PRIMARY KEY, boss_id integer REFERENCES employee, login text, note text);
  CREATE TABLE folder (id integer PRIMARY KEY, shop_id integer NOT NULL);
  CREATE TABLE page (id integer PRIMARY KEY, folder_id integer NOT NULL REFERENCES folder ON DELETE CASCADE, title text);

  INSERT INTO region SELECT n, 'manager-' || n FROM generate_series(1, 10) n;
  INSERT INTO shop SELECT n, (n - 1) % 10 + 1 FROM generate_series(1, 100) n;
  INSERT INTO customer SELECT n, (n - 1) % 100 + 1, 'Customer ' || n, n || '@example.com', 'C' || n % 47
    FROM generate_series(1, ${sizes.customers}) n;
  INSERT INTO sale SELECT n, (n - 1) % ${sizes.customers} + 1, (ARRAY['open', 'paid', 'sent'])[n % 3 + 1], n % 997, n * 7919::bigint % 1000003,
    'Sale ' || n, timestamptz '2024-01-01Z' + n * interval '5 minutes' FROM generate_series(1, ${sizes.sales}) n;
  INSERT INTO wide (id) SELECT generate_series(1, 1000);
  INSERT INTO document SELECT n, 'Document', '${JSON.stringify(documentOf(sizes, 0))}' FROM generate_series(1, 5) n;
  INSERT INTO small SELECT n, 'Row ' || n FROM generate_series(1, ${sizes.small}) n;
  INSERT INTO employee SELECT n, nullif((n + 3) / 5, 0), 'manager-' || n - 40, '' FROM generate_series(1, ${sizes.customers}) n;

  ALTER TABLE sale ADD FOREIGN KEY (customer_id) REFERENCES customer;
  CREATE INDEX ON shop (region_id);
  CREATE INDEX ON customer (shop_id);
  CREATE INDEX ON sale (customer_id);
  CREATE INDEX ON sale (score, id);
  CREATE INDEX ON sale (status, id);
  CREATE INDEX ON employee (boss_id);
  CREATE INDEX ON page (folder_id)`

const WRITES = { create: true, update: true, delete: true }
const text = (...names) => names.map((name) => ({ name, type: 'string' }))
const parent = (target, name = `${target}_id`) => ({ name, type: 'relation', target })
const via = (field) => ({ read: { via: field }, ...WRITES })

function object(name, fields, manager) {
  const id = { name: 'id', type: 'integer', primary: true }
  return { name, fields: [id, ...fields], permissions: { admin: { read: 'all', ...WRITES }, manager } }
}

export const objectsOf = (sizes) => [
  object('region', [{ name: 'manager', type: 'string', ownership: true }], { read: 'own' }),
  object('shop', [parent('region')], via('region_id')),
  object('customer', [parent('shop'), ...text('name', 'email', 'country')], via('shop_id')),
  object(
    'sale',
    [
      parent('customer'),
      ...text('status', 'note'),
      { name: 'total', type: 'decimal' },
      { name: 'score', type: 'integer' },
      { name: 'sold_at', type: 'timestamptz' },
    ],
    via('customer_id'),
  ),
  object('wide', text(...wideColumns(sizes))),
  object('document', [...text('title'), { name: 'body', type: 'json' }]),
  object('small', text('note')),
  object(
    'employee',
    [parent('employee', 'boss_id'), { name: 'login', type: 'string', ownership: true }, ...text('note')],
    [{ read: 'own' }, { read: { via: 'boss_id' } }],
  ),
  object('folder', [parent('shop')], via('shop_id')),
  object('page', [parent('folder'), ...text('title')], via('folder_id')),
]

export const ADMIN = { id: 'bench', roles: ['admin'] }
/** Reads region 1, and so a tenth of the sales: those whose id ends in 1. */
export const MANAGER = { id: 'manager-1', roles: ['manager'] }
export const MASKED = { id: 'masked', roles: ['admin'] }

export const POLICIES = [
  {
    name: 'mask-emails',
    decide: ({ subject }) => ({ allow: true, ...(subject.id === MASKED.id && { mask: { email: '***' } }) }),
  },
  {
    name: 'no-frozen-notes',
    match: { tools: ['update_record'] },
    decide: ({ args }) =>
      args.changes.note === 'frozen' ? { allow: false, reason: 'Frozen.' } : { allow: true },
  },
  {
    name: 'no-negative-totals',
    match: { objects: ['sale'] },
    review: ({ changes }) =>
      changes.some(({ after }) => Number(after?.total) < 0)
        ? { allow: false, reason: 'Negative.' }
        : { allow: true },
  },
]
