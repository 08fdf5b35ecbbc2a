// Runs the official MCP conformance suite, and four real clients, against the built engine on loopback.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { fileURLToPath } from 'node:url'

const here = fileURLToPath(new URL('.', import.meta.url))
const bin = join(here, 'node_modules/.bin')

if (!existsSync(join(bin, 'conformance')))
  execFileSync('npm', ['ci', '--loglevel=error'], { cwd: here, stdio: 'inherit' })
if (!existsSync(join(here, '../../dist/index.js')))
  execFileSync('npm', ['run', 'build:engine'], { cwd: join(here, '../..'), stdio: 'inherit' })

const scratch = mkdtempSync(join(tmpdir(), 'weave-conformance-'))
const { KEY, startServer } = await import('./server.mjs')
const { url, engine } = await startServer(scratch)

async function passes(program, ...args) {
  const env = { ...process.env, HOME: scratch, PATH: bin + delimiter + process.env.PATH }
  const child = spawn(program, args, { cwd: here, env, stdio: ['ignore', 'pipe', 'pipe'] })
  let output = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk))
  const [code] = await once(child, 'close')
  console.log(code === 0 ? output.slice(Math.max(0, output.indexOf('=== SUMMARY'))) : output)
  return code === 0
}

const suite = (...args) => passes('conformance', 'server', '--url', url, ...args)
const required = (revision) =>
  suite('--requirements', revision, '--expected-failures', `expected-failures-${revision}.yml`)
const steps = {
  'conformance 2025-11-25': () => required('2025-11-25'),
  'conformance 2026-07-28': () => required('2026-07-28'),
  'header validation': () => suite('--scenario', 'http-header-validation', '--spec-version', '2026-07-28'),
  clients: () => passes('node', 'clients.mjs', url, KEY),
}

const results = []
try {
  for (const [name, step] of Object.entries(steps)) results.push([name, await step()])
} finally {
  await engine.close()
  rmSync(scratch, { recursive: true, force: true })
}
for (const [name, passed] of results) console.log(`${passed ? 'pass' : 'FAIL'}  ${name}`)
process.exitCode = results.every(([, passed]) => passed) ? 0 : 1
