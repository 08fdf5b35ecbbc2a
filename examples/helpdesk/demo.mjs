// `npm run demo`: the official MCP client works a fresh help desk. Each step checks what it shows.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { addSampleRows, generateKeys, startServer } from './launch.mjs'

const data = mkdtempSync(join(tmpdir(), 'helpdesk-'))
const env = { ...process.env, ...generateKeys(), DATABASE_URL: `pglite:${join(data, 'db')}` }
process.on('exit', () => rmSync(data, { recursive: true, force: true }))

const step = (title) => console.log(`\n${title}`)
const show = (text) => console.log(`   ${text}`)

async function walkThrough(url) {
  const client = new Client({ name: 'helpdesk-demo', version: '1.0.0' })
  const requestInit = { headers: { authorization: `Bearer ${env.WEAVE_AGENT_KEY}` } }
  await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }))

  async function agent(name, args) {
    const { content } = await client.callTool({ name, arguments: args })
    const reply = JSON.parse(content[0].text)
    show(`-> ${name} ${JSON.stringify(args)}`)
    show(`<- ${reply.error ? `${reply.error.code}: ${reply.error.message}` : JSON.stringify(reply)}`)
    return reply
  }

  async function manager(path, body) {
    const response = await fetch(`${url}/api${path}`, {
      headers: { authorization: `Bearer ${env.WEAVE_MANAGER_KEY}`, 'content-type': 'application/json' },
      ...(body && { method: 'POST', body: JSON.stringify(body) }),
    })
    const reply = await response.json()
    assert.ok(response.ok, JSON.stringify(reply))
    return reply
  }

  function showDiff({ before, after }) {
    for (const field of Object.keys(after)) {
      if (before[field] !== after[field]) show(`${field}: ${before[field]} -> ${after[field]}`)
    }
  }

  step('1. Allowed: a small refund goes straight through.')
  assert.equal((await agent('refund_order', { order_id: 'O-1002', amount: 20 })).refunded, '20.00')

  step('2. Denied: a policy keeps closed tickets where they are.')
  const denied = await agent('reassign_ticket', { ticket_id: 'T-3', to_agent: 'bob' })
  assert.equal(denied.error.code, 'mcp.policy.denied')

  step('3. Masked: support staff do not see contact details.')
  assert.equal((await agent('get_record', { object: 'customer', id: 'C-1' })).email, '***')

  step('4. Held: a large refund waits for a manager.')
  const refund = { order_id: 'O-1001', amount: 250 }
  const { error: held } = await agent('refund_order', refund)
  assert.equal(held.code, 'mcp.approval.pending')

  step('5. Approved: the manager sees the exact change first.')
  const [request] = (await manager('/approvals?status=pending')).rows
  showDiff(request.preview[0])
  const decided = await manager(`/approvals/${held.approvalKey}/approve`, { revision: request.revision })
  assert.equal(decided.status, 'approved')
  show(`approved by ${decided.decidedBy}`)

  step('6. Retried: the same call now runs, once.')
  assert.equal((await agent('refund_order', refund)).refunded, '250.00')

  step('7. Audited: the row before and after, committed with the write.')
  const [event] = (await manager('/audit?object=order&objectId=O-1001')).rows
  assert.deepEqual([event.before.refunded, event.after.refunded], ['0.00', '250.00'])
  show(`${event.action} order ${event.objectId} by ${event.subjectId} at ${event.ts}`)
  showDiff(event)

  step('8. Undone: the manager reverses that call.')
  showDiff((await manager('/audit/undo', { callId: event.callId })).changes[0])
  assert.equal((await manager('/objects/order/O-1001')).refunded, '0.00')

  await client.close()
}

console.log('Starting a help desk on a temporary embedded database...')
addSampleRows(env)
const { server, ready } = startServer({ env, args: ['--port', '0'] })
const exited = once(server, 'exit')
try {
  await walkThrough((await ready) ?? assert.fail('The server did not start.'))
} finally {
  server.kill()
  await exited
}
