import { z } from 'zod'
import { as, bodyOf, startEngine } from '../support/engine.ts'

export const admin = as('root', 'admin')
export const manager = as('mia', 'manager')
export const alice = as('alice', 'rep')
export const bob = as('bob', 'rep')

const TABLES = `
  CREATE TABLE customer (
    id integer PRIMARY KEY, name text, email text UNIQUE, salary numeric(12, 2), owner_id text, pin text,
    updated_at timestamptz, internal text DEFAULT 'unlisted');
  CREATE TABLE invoice (id integer PRIMARY KEY, customer_id integer REFERENCES customer ON DELETE CASCADE, total numeric(10, 2));
  CREATE TABLE line (
    invoice_id integer REFERENCES invoice ON DELETE CASCADE, position integer, item text, PRIMARY KEY (invoice_id, position));
  CREATE TABLE invoice_tag (invoice_id integer REFERENCES invoice ON DELETE CASCADE, tag text);
  CREATE TABLE payment (id integer PRIMARY KEY, invoice_id integer REFERENCES invoice);
  CREATE TABLE note (id integer PRIMARY KEY, tenant_id text, body text, secret text)`

const ROWS = `
  TRUNCATE customer, invoice, line, invoice_tag, payment, note, weavekit_audit, weavekit_undone, weavekit_seals,
    weavekit_seal_head, weavekit_redactions, weavekit_call_counts, weavekit_approvals, weavekit_idempotency;
  INSERT INTO weavekit_seal_head DEFAULT VALUES;
  INSERT INTO customer (id, name, email, salary, owner_id) VALUES
    (1, 'Ada', 'ada@example.com', 91001, 'alice'), (2, 'Bo', 'bo@example.com', 92002, 'bob');
  INSERT INTO invoice VALUES (10, 1, 100), (20, 2, 200);
  INSERT INTO line VALUES (10, 1, 'ink'), (10, 2, 'paper'), (20, 1, 'toner');
  INSERT INTO invoice_tag VALUES (10, 'late'), (10, 'late'), (20, 'paid')`

const writes = { create: true, update: true, delete: true }
const shared = { admin: { read: 'all', ...writes }, manager: { read: 'all', undo: true } }
const id = { name: 'id', type: 'integer', primary: true }

const objects = [
  {
    name: 'customer',
    fields: [
      id,
      { name: 'name', type: 'string' },
      { name: 'email', type: 'string' },
      { name: 'salary', type: 'decimal' },
      { name: 'owner_id', type: 'string', ownership: true },
      { name: 'updated_at', type: 'timestamptz', stamp: 'update' },
    ],
    permissions: {
      ...shared,
      rep: { read: 'own', update: ['name', 'email'], fields: { exclude: ['salary'] } },
      auditor: { read: 'own', fields: { exclude: ['salary'] } },
    },
  },
  {
    name: 'invoice',
    fields: [
      id,
      { name: 'customer_id', type: 'relation', target: 'customer' },
      { name: 'total', type: 'decimal' },
    ],
    permissions: {
      ...shared,
      rep: { read: { via: 'customer_id' }, update: ['total'], through: ['discount'] },
      auditor: { read: { via: 'customer_id' } },
    },
  },
  {
    name: 'line',
    fields: [
      { name: 'invoice_id', type: 'relation', target: 'invoice', primary: true },
      { name: 'position', type: 'integer', primary: true },
      { name: 'item', type: 'string' },
    ],
    permissions: { ...shared, auditor: { read: { via: 'invoice_id' } } },
  },
  {
    name: 'note',
    fields: [
      id,
      { name: 'tenant_id', type: 'string', tenant: true },
      { name: 'body', type: 'string' },
      { name: 'secret', type: 'string', audit: 'omit' },
    ],
    permissions: shared,
  },
]

const discount = {
  name: 'discount',
  description: 'Sets the total of an invoice',
  pure: true,
  inputSchema: z.object({ invoice: z.number(), total: z.string(), mail: z.boolean().default(false) }),
  async handler({ invoice, total, mail }, ctx) {
    if (mail) await ctx.enqueue('mail', { invoice })
    return ctx.dataAccess.update('invoice', invoice, { total })
  },
}

const tools = [
  discount,
  { ...discount, name: 'write_off', undoable: false },
  {
    name: 'my_calls',
    description: 'Reads the audit from inside a call',
    inputSchema: z.object({}),
    async handler(_, ctx) {
      await ctx.dataAccess.find('customer')
      return ctx.audit.query()
    },
  },
]

/** Customers, their invoices and lines, a join table with no key, and notes by tenant. */
export async function openShop({ policies = [] as any[], limits = {} } = {}) {
  const config = {
    limits,
    tools: { jobs: { mail() {} } },
    subsystems: { audit: { readerRoles: ['admin', 'auditor'], sealIntervalMs: 0 } },
  }
  const shop = await startEngine({ sql: TABLES, objects, tools, policies, config })

  /** Makes a call that must succeed, and gives its id. */
  async function run(subject, tool, args, options = {}) {
    const result = await shop.execute(subject, tool, args, options)
    if (result.isError) throw new Error(JSON.stringify(bodyOf(result)))
    return result.callId
  }

  return {
    ...shop,
    audit: shop.engine.audit,
    run,
    reset: () => shop.db.script(ROWS),
    update: (subject, object, id, changes, options = {}) =>
      run(subject, 'update_record', { object, id, changes }, options),
    now: async () => (await shop.sql(`SELECT to_json(clock_timestamp()) #>> '{}' AS now`))[0].now,
    dump: () => dump(shop, ['customer', 'invoice', 'line', 'invoice_tag', 'note']),
  }
}

/** Every row's text. */
export function dump({ sql }, tables: string[]) {
  return sql(
    `${tables.map((table) => `SELECT '${table} ' || t::text AS row FROM ${table} t`).join(' UNION ALL ')} ORDER BY 1`,
  ).then((rows) => rows.map(({ row }) => row))
}
