import { execFile } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { QUEUES, TICKETS } from './data.mjs'

const SCRIPT = fileURLToPath(new URL('load.lua', import.meta.url))
const REQUESTS = 40_000
/** Shares no factor with the number of tickets, so that the walk over them does not repeat. */
const STRIDE = 7_919

export const HEADERS = {
  'content-type': 'application/json',
  accept: 'application/json, text/event-stream',
  'mcp-protocol-version': '2025-06-18',
}

/** The nth call of a workload: the same tickets for every server, each within its subject's region. */
export function callOf(server, work, n, subjects) {
  const subject = n % subjects
  const id = 2 * ((n * STRIDE) % (TICKETS / 2)) + 2 - (subject % 2)
  const facts = {
    id,
    region: subject % 2 ? 'odd' : 'even',
    queue: id % QUEUES,
    title: `Changed by call ${n}`,
  }
  const [name, args] = server.calls[work](facts)
  const body = JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params: { name, arguments: args } })
  return { key: `sk-bench-${subject}`, body }
}

/** Runs wrk against a server on loopback for a fixed time. Throws if any reply is wrong. */
export async function load(server, { work, subjects = 1, connections = 32, seconds, file }) {
  const lines = Array.from({ length: REQUESTS }, (_, n) =>
    Object.values(callOf(server, work, n, subjects)).join('\t'),
  )
  writeFileSync(file, lines.join('\n'))
  const headers = Object.entries({ ...HEADERS, ...server.headers }).flatMap(([name, value]) => [
    '-H',
    `${name}: ${value}`,
  ])
  const options = ['-t1', `-c${connections}`, `-d${seconds}s`, '--timeout', '10s', '-s', SCRIPT, ...headers]
  const { stdout } = await promisify(execFile)('wrk', [
    ...options,
    server.url,
    '--',
    file,
    work === 'search' ? '50' : '1',
  ])
  const result = JSON.parse(stdout.trim().split('\n').at(-1))
  if (result.wrong > 0)
    throw new Error(`${server.name} gave ${result.wrong} wrong replies to ${result.calls} ${work} calls`)
  return { ...result, rate: result.calls / result.seconds }
}
