import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { freePort } from '../../test/support/servers.mjs'
import { callOf, HEADERS } from './load.mjs'
import { toolboxConfig } from './toolbox-config.mjs'

const here = (path) => fileURLToPath(new URL(path, import.meta.url))
const START_TIMEOUT_MS = 30_000

const post = (server, { key, body }) =>
  fetch(server.url, {
    method: 'POST',
    body,
    headers: { ...HEADERS, ...server.headers, authorization: `Bearer ${key}` },
  })

/** Starts a process and times it to the first good reply to `first`. */
async function start(description, command, argsFor, options, first) {
  const port = await freePort()
  const startedAt = performance.now()
  const child = spawn(command, argsFor(String(port)), { ...options, stdio: ['ignore', 'ignore', 'inherit'] })
  const exited = once(child, 'exit')
  const end = () => child.kill()
  process.once('exit', end)
  child.once('exit', () => process.off('exit', end))
  const server = {
    ...description,
    url: `http://127.0.0.1:${port}/mcp`,
    megabytes: () =>
      Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1]) / 1_024,
    stop: () => child.kill() && exited,
  }
  while (child.exitCode === null && performance.now() - startedAt < START_TIMEOUT_MS) {
    if (await first(server).catch(() => false)) return { ...server, startMs: performance.now() - startedAt }
    await sleep(10)
  }
  throw new Error(`${description.name} did not start`)
}

const answersGet = async (server) =>
  (await (await post(server, callOf(server, 'get', 0, 1))).text()).includes('created_at')

export function startToolweave(databaseUrl) {
  const object = 'ticket'
  const calls = {
    get: ({ id }) => ['get_record', { object, id }],
    search: ({ queue }) => ['search_records', { object, filter: { queue }, limit: 50 }],
    update: ({ id, title }) => ['update_record', { object, id, changes: { title } }],
    refund: ({ id }) => ['refund', { id, amount: 5 }],
  }
  const description = {
    name: 'toolweave',
    calls,
    audit: 'weavekit_audit',
    events: { get: 1, search: 1, update: 2, refund: 3 },
  }
  const { bin } = JSON.parse(readFileSync(here('../../package.json'), 'utf8'))
  const options = { cwd: here('project'), env: { ...process.env, DATABASE_URL: databaseUrl } }
  return start(
    description,
    process.execPath,
    (port) => [here(`../../${bin.weave}`), 'serve', '--port', port],
    options,
    answersGet,
  )
}

export function startToolbox(databaseUrl, scratch) {
  const binary = here('../node_modules/@toolbox-sdk/server-linux-x64/bin/toolbox')
  if (!existsSync(binary)) execFileSync('npm', ['ci'], { cwd: here('..'), stdio: 'inherit' })
  const config = join(scratch, 'tools.yaml')
  writeFileSync(config, toolboxConfig(databaseUrl))
  const calls = {
    get: ({ id, region }) => ['get', { id, region }],
    search: ({ queue, region }) => ['search', { queue, region }],
    update: ({ id, region, title }) => ['update', { id, region, title }],
  }
  const description = {
    name: 'MCP Toolbox',
    calls,
    audit: 'peer_audit',
    events: { get: 0, search: 0, update: 2 },
  }
  const flags = ['--disable-version-check', '--disable-reload', '--log-level', 'ERROR']
  return start(
    description,
    binary,
    (port) => ['--config', config, '-a', '127.0.0.1', '-p', port, ...flags],
    {},
    answersGet,
  )
}

export function startSdk(databaseUrl) {
  const calls = { refund: ({ id, region }) => ['refund', { id, region, amount: 5 }] }
  const description = { name: 'SDK with pg', calls, audit: 'peer_audit', events: { refund: 3 }, headers: {} }
  const params = {
    protocolVersion: '2025-06-18',
    capabilities: {},
    clientInfo: { name: 'bench', version: '1' },
  }
  async function openSession(server) {
    const reply = await post(server, {
      body: JSON.stringify({ jsonrpc: '2.0', id: 0, method: 'initialize', params }),
    })
    server.headers['mcp-session-id'] = reply.headers.get('mcp-session-id')
    return reply.ok
  }
  return start(
    description,
    process.execPath,
    (port) => [here('sdk-server.mjs'), databaseUrl, port],
    {},
    openSession,
  )
}
