import { ToolError } from 'toolweave'
import { z } from 'zod'

export const ALL = { read: 'all', create: true, update: true, delete: true }

export const admin = { id: 'root', roles: ['admin'] }
export const rep = { id: 'rep-1', roles: ['support'], attributes: { region: 'north' } }
export const otherRep = { id: 'rep-2', roles: ['support'] }

export const sql = `
  CREATE TABLE customer (id serial PRIMARY KEY, name text NOT NULL, email text UNIQUE, region text, rep_id text,
    last_seen_at timestamptz, password_hash text, profile jsonb);
  CREATE TABLE invoice (id serial PRIMARY KEY, customer_id int NOT NULL REFERENCES customer ON DELETE CASCADE,
    total numeric(10,2) NOT NULL CHECK (total >= 0), status text NOT NULL DEFAULT 'open', note text, margin int,
    updated_at timestamptz);
  CREATE TABLE line (id serial PRIMARY KEY, invoice_id int NOT NULL REFERENCES invoice ON DELETE CASCADE, sku varchar(5));
  CREATE INDEX ON line (invoice_id);
  CREATE TABLE refund (id serial PRIMARY KEY, invoice_id int REFERENCES invoice ON DELETE SET NULL, amount numeric(10,2),
    reference uuid DEFAULT gen_random_uuid(), at timestamptz DEFAULT now());
  CREATE TABLE invoice_tag (invoice_id int REFERENCES invoice ON DELETE CASCADE, tag text)`

export const rows = `
  TRUNCATE customer, invoice, line, refund, invoice_tag RESTART IDENTITY;
  INSERT INTO customer (name, email, region, rep_id) VALUES
    ('Ada', 'ada@example.com', 'south', 'rep-1'), ('Bo', 'bo@example.com', 'north', 'rep-2'), ('Cy', NULL, NULL, 'rep-2');
  INSERT INTO invoice (customer_id, total, margin) VALUES (1, 100, 7), (1, 2000, 8), (2, 300, 9), (3, 50, 10);
  INSERT INTO line (invoice_id, sku) VALUES (1, 'a'), (1, 'b'), (3, 'c');
  INSERT INTO invoice_tag VALUES (1, 'rush')`

const id = { name: 'id', type: 'integer', primary: true }
const text = (name, more = {}) => ({ name, type: 'string', ...more })

export const objects = [
  {
    name: 'customer',
    fields: [
      id,
      text('name'),
      text('email'),
      text('region'),
      text('rep_id', { ownership: true }),
      { name: 'last_seen_at', type: 'timestamptz' },
      text('password_hash', { audit: 'omit' }),
      { name: 'profile', type: 'json' },
    ],
    permissions: { admin: ALL, support: { read: 'own', create: true, update: true, delete: true } },
  },
  {
    name: 'invoice',
    fields: [
      id,
      { name: 'customer_id', type: 'relation', target: 'customer' },
      { name: 'total', type: 'decimal' },
      text('status'),
      text('note'),
      { name: 'margin', type: 'integer' },
      { name: 'updated_at', type: 'timestamptz', stamp: 'update' },
    ],
    permissions: {
      admin: ALL,
      auditor: { read: 'all', fields: { exclude: ['total'] } },
      support: [
        {
          read: { via: 'customer_id' },
          create: true,
          update: ['note', 'total', 'customer_id'],
          fields: { exclude: ['margin'] },
        },
        {
          read: { via: 'customer_id' },
          update: ['status'],
          fields: { exclude: ['margin'] },
          through: ['refund', 'refund_now'],
        },
        { read: { where: { 'customer_id.region': { $subject: 'attributes.region' } } } },
      ],
    },
  },
  {
    name: 'line',
    fields: [id, { name: 'invoice_id', type: 'relation', target: 'invoice' }, text('sku')],
    permissions: { admin: ALL, support: { read: { via: 'invoice_id' } } },
  },
  {
    name: 'refund',
    fields: [
      id,
      { name: 'invoice_id', type: 'relation', target: 'invoice' },
      { name: 'amount', type: 'decimal' },
      { name: 'reference', type: 'uuid' },
      { name: 'at', type: 'timestamptz' },
    ],
    permissions: {
      admin: ALL,
      support: { read: { via: 'invoice_id' }, create: true, through: ['refund', 'refund_now'] },
    },
  },
]

export const refund = {
  name: 'refund',
  description: 'Refund an invoice',
  pure: true,
  inputSchema: z.object({ invoice_id: z.number().int(), amount: z.number() }),
  async handler({ invoice_id, amount }, ctx) {
    const invoice = await ctx.dataAccess.findOne('invoice', invoice_id)
    if (!invoice) throw new ToolError('No such invoice.')
    const row = await ctx.dataAccess.create('refund', { invoice_id, amount })
    await ctx.dataAccess.update('invoice', invoice_id, {
      status: `refund ${row.id} at ${ctx.now.toISOString()}`,
    })
    return { refund: row.id }
  },
}

/** The same work, but not declared pure. */
export const refundNow = { ...refund, name: 'refund_now', pure: false }

export const tool = (name, handler, more = {}) => ({
  name,
  description: name,
  inputSchema: { type: 'object', additionalProperties: true },
  handler,
  ...more,
})
