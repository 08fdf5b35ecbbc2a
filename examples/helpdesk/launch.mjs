import { spawn, spawnSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

const WEAVE = [
  fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url)),
  '--project',
  fileURLToPath(new URL('.', import.meta.url)),
]

export function generateKeys() {
  const key = () => `sk-${randomBytes(24).toString('hex')}`
  return { WEAVE_AGENT_KEY: key(), WEAVE_MANAGER_KEY: key() }
}

/** Creates the tables and the sample rows, by one ordinary call as the manager. */
export function addSampleRows(env) {
  const call = [
    'call',
    'batch_records',
    '--as',
    'maria',
    '--file',
    'sample-rows.json',
    '--idempotency-key',
    'sample-rows',
  ]
  const { status, stdout, stderr } = spawnSync(process.execPath, [...WEAVE, ...call], {
    env,
    encoding: 'utf8',
  })
  if (status !== 0) throw new Error(`The sample rows could not be added.\n${stdout}${stderr}`)
}

/** Starts `weave dev`. `ready` gives the server's address, or `undefined` if it could not start. */
export function startServer({ env, args, onLine = () => {} }) {
  const server = spawn(process.execPath, [...WEAVE, 'dev', ...args], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => server.kill(signal))
  const ready = new Promise((resolve) => {
    let url
    server.on('exit', () => resolve(undefined))
    createInterface({ input: server.stdout }).on('line', (line) => {
      onLine(line)
      url ??= /listening on (\S+)/.exec(line)?.[1]
      if (line.startsWith('Watching')) resolve(url)
    })
  })
  return { server, ready }
}
