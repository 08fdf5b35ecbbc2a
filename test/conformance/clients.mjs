// Lists and calls the tools of a running server through each client: node clients.mjs URL KEY
import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { createMCPClient } from '@ai-sdk/mcp'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { Client as OldClient } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport as OldTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'

const [url, key] = process.argv.slice(2)
const headers = { Authorization: `Bearer ${key}` }
const info = { name: 'toolweave-tests', version: '1.0.0' }

async function official(client, Transport) {
  await client.connect(new Transport(new URL(url), { requestInit: { headers } }))
  return {
    list: async () => (await client.listTools()).tools.map(({ name }) => name),
    call: (name, args) => client.callTool({ name, arguments: args }),
    close: () => client.close(),
  }
}

async function aiSdk() {
  const client = await createMCPClient({ transport: { type: 'http', url, headers } })
  const tools = await client.tools()
  return {
    list: () => Object.keys(tools),
    call: (name, args) => tools[name].execute(args, { toolCallId: '1', messages: [] }),
    close: () => client.close(),
  }
}

function inspector() {
  function run(...args) {
    const target = ['--cli', url, '--header', `Authorization: ${headers.Authorization}`]
    return spawnSync('mcp-inspector', [...target, ...args], { encoding: 'utf8' })
  }
  return {
    list() {
      const { status, stdout, stderr } = run('--method', 'tools/list', '--strict')
      assert.deepEqual({ status, stderr }, { status: 0, stderr: '' })
      return JSON.parse(stdout).tools.map(({ name }) => name)
    },
    call(name, args) {
      const pairs = Object.entries(args).map(
        ([arg, value]) => `${arg}=${typeof value === 'string' ? value : JSON.stringify(value)}`,
      )
      return JSON.parse(run('--method', 'tools/call', '--tool-name', name, '--tool-arg', ...pairs).stdout)
    },
  }
}

const clients = {
  'client 2.x, 2025 era': () => official(new Client(info), StreamableHTTPClientTransport),
  'client 2.x, 2026 era': () =>
    official(
      new Client(info, { versionNegotiation: { mode: { pin: '2026-07-28' } } }),
      StreamableHTTPClientTransport,
    ),
  'SDK 1.x': () => official(new OldClient(info), OldTransport),
  '@ai-sdk/mcp': aiSdk,
  'Inspector CLI': inspector,
}

for (const [name, connect] of Object.entries(clients)) {
  const client = await connect()
  const json = async (tool, args) => JSON.parse((await client.call(tool, args)).content[0].text)
  const listed = await client.list()
  for (const tool of ['ping', 'search_records', 'batch_records', 'undo_changes', 'issue_api_key', 'add_up']) {
    assert.ok(listed.includes(tool), `${name} does not list ${tool}`)
  }
  const row = { id: name, body: 'Grüße' }
  assert.deepEqual(await json('create_record', { object: 'note', data: row }), row)
  assert.deepEqual((await json('search_records', { object: 'note', filter: { id: name } })).rows, [row])
  assert.equal((await json('get_record', { object: 'note', id: 'absent' })).error.code, 'data.notFound')
  const sum = await client.call('add_up', { lines: [{ amount: 2 }, { amount: 3, memo: null }] })
  assert.deepEqual(sum.structuredContent, { total: 5 })
  await client.close?.()
  console.log(`${name}: listed ${listed.length} tools and called 4`)
}
