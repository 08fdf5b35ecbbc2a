// The refund tool by hand, on the official SDK in its faster, stateful form. Usage: sdk-server.mjs URL PORT
import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { NodeStreamableHTTPServerTransport } from '@modelcontextprotocol/node'
import { McpServer } from '@modelcontextprotocol/server'
import pg from 'pg'
import { z } from 'zod'
import { COLUMNS } from './data.mjs'

const [connectionString, port] = process.argv.slice(2)
const pool = new pg.Pool({ connectionString, max: 10 })

const STATEMENTS = {
  read: 'SELECT * FROM ticket WHERE id = $1 AND region = $2 FOR NO KEY UPDATE',
  update: 'UPDATE ticket SET title = $2 WHERE id = $1 RETURNING *',
  enter: 'INSERT INTO ledger (ticket_id, amount) VALUES ($1, $2) RETURNING *',
  audit: `INSERT INTO peer_audit (actor_id, action, object, object_id, before, after, meta) VALUES
    ('rep', 'update', 'ticket', $1, $2, $3, NULL), ('rep', 'create', 'ledger', $4, NULL, $5, NULL),
    ('rep', 'mcp.tool.refund', NULL, NULL, NULL, NULL, $6)`,
}

async function refund(args) {
  const client = await pool.connect()
  const run = async (name, ...values) =>
    (await client.query({ name, text: STATEMENTS[name], values })).rows[0]
  try {
    await client.query('BEGIN ISOLATION LEVEL SERIALIZABLE')
    const before = await run('read', args.id, args.region)
    if (!before || args.amount > Number(before.amount)) throw new Error('Too much.')
    const after = await run('update', args.id, `Refunded ${args.amount}`)
    const entry = await run('enter', args.id, args.amount)
    await run('audit', args.id, before, after, entry.id, entry, args)
    await client.query('COMMIT')
    return { content: [{ type: 'text', text: JSON.stringify(after, COLUMNS.split(', ')) }] }
  } catch (error) {
    await client.query('ROLLBACK')
    if (error.code !== '40001') throw error
  } finally {
    client.release()
  }
  return refund(args)
}

const server = new McpServer({ name: 'by-hand', version: '1' })
const inputSchema = z.object({ id: z.int(), region: z.string(), amount: z.int() })
server.registerTool('refund', { description: 'Refund a ticket.', inputSchema }, refund)
const transport = new NodeStreamableHTTPServerTransport({
  sessionIdGenerator: randomUUID,
  enableJsonResponse: true,
})
await server.connect(transport)
createServer((request, response) => transport.handleRequest(request, response)).listen(
  Number(port),
  '127.0.0.1',
)
