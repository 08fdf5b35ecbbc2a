import { vi } from 'vitest'
import { startEngine } from '../support/engine.ts'

export const ADMIN_TOKEN = 'the-admin-token'

const everything = { read: 'all', create: true, update: true, delete: true }
const alice = { id: 'alice', roles: ['support'] }
const bob = { id: 'bob', roles: ['support'] }

const sql = `
  CREATE TABLE ticket (id serial PRIMARY KEY, title text NOT NULL, amount numeric, owner_id text, note text);
  CREATE TABLE label (ticket_id integer REFERENCES ticket ON DELETE CASCADE, name text, weight integer, PRIMARY KEY (name, ticket_id));
  CREATE TABLE page (path text PRIMARY KEY, views bigint);
  INSERT INTO ticket (title, amount, owner_id, note) VALUES
    ('Lamp', 10.50, 'alice', 'private'), ('Desk', 1234567890123456789012.5, 'alice', NULL), ('Chair', 30, 'bob', NULL);
  INSERT INTO label VALUES (1, 'urgent', 1), (1, 'a,b', 2)`

const objects = [
  {
    name: 'ticket',
    fields: [
      { name: 'id', type: 'integer', primary: true },
      { name: 'title', type: 'string' },
      { name: 'amount', type: 'decimal' },
      { name: 'owner_id', type: 'string', ownership: true },
      { name: 'note', type: 'string' },
    ],
    permissions: {
      admin: everything,
      support: { read: 'own', update: ['title', 'amount'], fields: { exclude: ['note'] } },
    },
  },
  {
    name: 'label',
    fields: [
      { name: 'name', type: 'string', primary: true },
      { name: 'ticket_id', type: 'relation', target: 'ticket', primary: true },
      { name: 'weight', type: 'integer' },
    ],
    permissions: { admin: everything },
  },
  {
    name: 'page',
    fields: [
      { name: 'path', type: 'string', primary: true },
      { name: 'views', type: 'bigint' },
    ],
    permissions: { admin: everything },
  },
]

const tools = [
  {
    name: 'greet',
    description: 'Greets.',
    inputSchema: { type: 'object', properties: { who: { type: 'string' } } },
    handler: ({ args }) => ({ content: [{ type: 'text', text: `Hello, ${args.who}` }] }),
  },
]

const policies = [
  {
    name: 'large-amounts',
    match: { tools: ['update_record'] },
    decide: ({ args }) =>
      Number(args.changes.amount) > 1000
        ? { allow: false, requireApproval: true, reason: 'Too large.' }
        : { allow: true },
  },
  {
    name: 'keep-the-first',
    match: { tools: ['delete_record'] },
    decide: ({ args }) => (args.id === 1 ? { allow: false, reason: 'It stays.' } : { allow: true }),
  },
]

/** A small engine, and a way to send it requests as one of its keys: `admin`, `root`, `agent`, `bob`, `foreign`. */
export async function startShop(config = {}) {
  vi.stubEnv('MCP_ADMIN_TOKEN', ADMIN_TOKEN)
  const source = {
    'sk-admin': { id: 'maria', roles: ['admin'] },
    'sk-root': { id: 'root', roles: [], scopes: ['admin'] },
    'sk-agent': { ...alice, actsFor: ['alice'] },
    'sk-bob': { ...bob, scopes: ['records:read'] },
    'sk-foreign': { id: 'other', roles: ['admin'], scopes: ['admin'], tenantId: 'elsewhere' },
  }
  const defaults = { auth: { source }, adapters: { mcp: { identities: { alice, bob } } } }
  const project = await startEngine({ sql, objects, tools, policies, config: { ...defaults, ...config } })
  async function send(key, request, payload?, headers = {}) {
    const [method, url] = request.split(' ')
    const reply = await project.engine.app.inject({
      method,
      url,
      payload,
      headers: { ...(key && { authorization: `Bearer sk-${key}` }), ...headers },
    })
    const body = reply.headers['content-type']?.includes('json') ? reply.json() : reply.body
    return { status: reply.statusCode, headers: reply.headers, body, code: body.error?.code }
  }
  return { ...project, send }
}
