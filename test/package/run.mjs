// Installs the package as a user would, from `npm pack` and from a git URL, and runs a new project with it.
// The git install takes what is committed. Give "pack" or "git" to run only that one.
import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { parse } from 'dotenv'

const repository = fileURLToPath(new URL('../..', import.meta.url))
const scratch = mkdtempSync(join(tmpdir(), 'toolweave-package-'))
const STEP_TIMEOUT_MS = 600_000

function run(cwd, program, args, env) {
  return execFileSync(program, args, {
    cwd,
    env: { ...process.env, DATABASE_URL: '', ...env },
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: STEP_TIMEOUT_MS,
  })
}

const SOURCES = {
  pack: () =>
    join(
      scratch,
      run(repository, 'npm', ['pack', '--silent', '--pack-destination', scratch]).trim().split('\n').at(-1),
    ),
  git: () => `git+${pathToFileURL(repository).href.replace(/\/$/, '')}`,
}

/** Starts a server, makes a record and calls the project's own tool on it over MCP, and stops the server. */
async function exercise(project, command, env) {
  const server = spawn(join(project, 'node_modules/.bin/weave'), [command, '--port', '0'], {
    cwd: project,
    env: { ...process.env, DATABASE_URL: '', ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: STEP_TIMEOUT_MS,
  })
  const exited = once(server, 'exit')
  try {
    const [line] = await Promise.race([once(createInterface({ input: server.stdout }), 'line'), exited])
    const url = /http\S+/.exec(line)?.[0] ?? assert.fail(`weave ${command} did not start`)
    const { WEAVE_AGENT_KEY } = parse(readFileSync(join(project, '.env'), 'utf8'))
    const call = async (name, args) => {
      const response = await fetch(`${url}/mcp`, {
        method: 'POST',
        headers: {
          authorization: `Bearer ${WEAVE_AGENT_KEY}`,
          'content-type': 'application/json',
          accept: 'application/json, text/event-stream',
          'mcp-protocol-version': '2025-06-18',
        },
        body: JSON.stringify({
          jsonrpc: '2.0',
          id: 1,
          method: 'tools/call',
          params: { name, arguments: args },
        }),
      })
      return JSON.parse((await response.json()).result.content[0].text)
    }
    await call('create_record', { object: 'task', data: { id: 'T-1', title: 'Install' } })
    assert.equal((await call('complete_task', { task_id: 'T-1' })).status, 'done')
    assert.equal(
      (await call('delete_record', { object: 'task', id: 'T-1' })).error.code,
      'mcp.approval.pending',
    )
    assert.match(await (await fetch(`${url}/console`)).text(), /<script/)
  } finally {
    server.kill()
    assert.deepEqual(await exited, [0, null])
  }
}

async function check(source) {
  const project = join(scratch, source)
  mkdirSync(project)
  const weave = (args, env) => run(project, join(project, 'node_modules/.bin/weave'), args, env)
  run(project, 'npm', [
    'install',
    '--prefix',
    project,
    '--no-audit',
    '--no-fund',
    '--prefer-offline',
    SOURCES[source](),
  ])
  const entryPoints =
    "await Promise.all(['toolweave', 'toolweave/agent', 'toolweave/testing'].map((name) => import(name)))"
  run(project, process.execPath, ['--input-type=module', '--eval', entryPoints])

  weave(['init'])
  await exercise(project, 'dev')

  weave(['build'])
  // What is served now can only be the build.
  for (const path of ['weavekit.config.ts', 'tools', 'policies'])
    rmSync(join(project, path), { recursive: true })
  const production = { DATABASE_URL: 'pglite:production' }
  weave(['migrate'], production)
  await exercise(project, 'serve', production)
  console.log(`ok: installed by ${source}; init, dev, build, migrate and serve work`)
}

try {
  for (const source of process.argv[2] ? [process.argv[2]] : Object.keys(SOURCES)) await check(source)
} finally {
  rmSync(scratch, { recursive: true, force: true })
}
