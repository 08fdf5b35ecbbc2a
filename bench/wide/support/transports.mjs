// Each transport as `(tool, args) => the JSON of its answer`. The clients are bare, so only the server is timed.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { Agent as HttpAgent, request } from 'node:http'
import { createInterface } from 'node:readline'
import { json } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { Agent } from '../../../dist/agent/index.js'
import { mockModel } from './model.mjs'
import { bodyOf } from './project.mjs'

const WEAVE = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url))
const MODERN = '2026-07-28'
const ENVELOPE = {
  'io.modelcontextprotocol/protocolVersion': MODERN,
  'io.modelcontextprotocol/clientCapabilities': {},
}

const agent = new HttpAgent({ keepAlive: true })

async function send(url, method, headers, body) {
  const sent = request(url, {
    agent,
    method,
    headers: { ...headers, ...(body && { 'content-type': 'application/json' }) },
  })
  const [response] = await once(sent.end(body && JSON.stringify(body)), 'response')
  return json(response)
}

export const hostTransport = (engine, subject) => async (tool, args) =>
  bodyOf(await engine.tools.executor.execute(tool, args, { subject }))

export const restTransport =
  (address, key) =>
  (_tool, { object, id, changes, filter }) => {
    const path = filter ? `?filter=${encodeURIComponent(JSON.stringify(filter))}` : `/${id}`
    return send(
      `${address}/api/objects/${object}${path}`,
      changes ? 'PATCH' : 'GET',
      { authorization: `Bearer ${key}` },
      changes,
    )
  }

export const mcpTransport = (address, key, version) => async (name, args) => {
  const modern = version === MODERN
  const headers = {
    authorization: `Bearer ${key}`,
    accept: 'application/json, text/event-stream',
    'mcp-protocol-version': version,
    ...(modern && { 'mcp-method': 'tools/call', 'mcp-name': name }),
  }
  const params = { name, arguments: args, ...(modern && { _meta: ENVELOPE }) }
  return bodyOf(
    (await send(`${address}/mcp`, 'POST', headers, { jsonrpc: '2.0', id: 1, method: 'tools/call', params }))
      .result,
  )
}

export async function withStdioTransport(folder, work) {
  const child = spawn(process.execPath, [WEAVE, 'mcp'], { cwd: folder, stdio: ['pipe', 'pipe', 'inherit'] })
  const exited = once(child, 'exit')
  const replies = createInterface(child.stdout)[Symbol.asyncIterator]()
  const write = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  let id = 0
  async function ask(method, params) {
    write({ id: ++id, method, params })
    return JSON.parse((await replies.next()).value).result
  }
  try {
    await ask('initialize', {
      protocolVersion: '2025-11-25',
      capabilities: {},
      clientInfo: { name: 'bench', version: '1' },
    })
    write({ method: 'notifications/initialized' })
    return await work(async (name, args) => bodyOf(await ask('tools/call', { name, arguments: args })))
  } finally {
    child.kill()
    await exited
  }
}

export const cliTransport = (folder, subject) => async (tool, args) => {
  const command = [WEAVE, 'call', tool, JSON.stringify(args), '--as', subject.id]
  return JSON.parse((await promisify(execFile)(process.execPath, command, { cwd: folder })).stdout)
}

/** A whole run, whose model answers at once: it makes the call, and then repeats what it was shown. */
export function agentTransport(engine, subject) {
  const tools = engine.tools.forAgent({ subject, actor: { key: 'bench' } })
  return async (toolName, args) => {
    const model = mockModel(({ prompt }) => {
      const { role, content } = prompt.at(-1)
      const part =
        role === 'tool'
          ? { type: 'text', text: content[0].output.value }
          : { type: 'tool-call', toolCallId: 'call', toolName, input: JSON.stringify(args) }
      return { part }
    })
    return JSON.parse((await new Agent({ model, tools }).run('Make one call.')).text)
  }
}
