// Installs the package in each way that a user can, and takes a new project from `weave init` to a running server.
// The git install takes what is committed. Name ways (global, local, git, linked) to run only those.
import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, relative } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { parse } from 'dotenv'

const repository = fileURLToPath(new URL('../..', import.meta.url))
const scratch = mkdtempSync(join(tmpdir(), 'toolweave-package-'))
// Global installs and links go here, never to the machine's own prefix.
const prefix = join(scratch, 'prefix')
const globalWeave = join(prefix, 'bin/weave')
const localWeave = (project) => join(project, 'node_modules/.bin/weave')
const STEP_TIMEOUT_MS = 600_000

function run(cwd, program, args, env) {
  return execFileSync(program, args, {
    cwd,
    env: { ...process.env, DATABASE_URL: '', npm_config_prefix: prefix, ...env },
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: STEP_TIMEOUT_MS,
  })
}

const npm = (cwd, ...args) =>
  run(cwd, 'npm', ['--no-audit', '--no-fund', '--prefer-offline', '--loglevel=error', ...args])

const tarball = join(
  scratch,
  npm(repository, 'pack', '--pack-destination', scratch).trim().split('\n').at(-1),
)

function installLocally(project, source) {
  npm(project, 'install', '--prefix', project, source)
  return { weave: localWeave(project) }
}

/** Each gives the `weave` command, and the installation's folder where that is outside the project. */
const WAYS = {
  global() {
    npm(scratch, 'install', '--global', tarball)
    return { weave: globalWeave, installation: join(prefix, 'lib/node_modules/toolweave') }
  },
  local: (project) => installLocally(project, tarball),
  git(project) {
    npm(project, 'init', '--yes')
    return installLocally(project, `git+${pathToFileURL(repository).href.replace(/\/$/, '')}`)
  },
  linked() {
    // `npm pack` has just built it.
    npm(repository, 'link', '--ignore-scripts')
    return { weave: globalWeave, installation: repository }
  },
}

/** The compiled files with their modification times, which a rebuild or a deletion would change. */
function compiledFiles(installation) {
  const dist = join(installation, 'dist')
  return readdirSync(dist, { recursive: true }).map((path) => [path, statSync(join(dist, path)).mtimeMs])
}

const filesIn = (archive) => run(scratch, 'tar', ['-tzf', archive]).split('\n').sort()

/** Starts a server, makes a record and calls the project's own tool on it over MCP, and stops the server. */
async function exercise(weave, project, command, env) {
  const server = spawn(weave, [command, '--port', '0'], {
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

/** Follows deploy/Dockerfile on a copy of the project, after the global install is gone. */
async function deployLikeDocker(project) {
  cpSync(join(project, 'node_modules/toolweave/deploy'), project, { recursive: true })
  const ignored = readFileSync(join(project, '.dockerignore'), 'utf8').trim().split('\n')
  const image = join(scratch, 'image')
  mkdirSync(image)
  for (const name of readdirSync(project).filter((file) => /^package.*\.json$|\.tgz$/.test(file)))
    cpSync(join(project, name), join(image, name))
  rmSync(prefix, { recursive: true })
  npm(image, 'ci')
  cpSync(project, image, { recursive: true, filter: (path) => !ignored.includes(relative(project, path)) })
  run(image, localWeave(image), ['build'])
  npm(image, 'prune', '--omit=dev')

  // What is served now can only be the build.
  for (const path of ['weavekit.config.ts', 'tools', 'policies'])
    rmSync(join(image, path), { recursive: true })
  cpSync(join(project, '.env'), join(image, '.env'))
  const production = { DATABASE_URL: 'pglite:production' }
  run(image, localWeave(image), ['migrate'], production)
  await exercise(localWeave(image), image, 'serve', production)
}

async function check(way) {
  const project = join(scratch, way)
  mkdirSync(project)
  const { weave, installation } = WAYS[way](project)
  const before = installation && compiledFiles(installation)

  run(project, weave, ['init'])
  run(project, weave, ['tool:create', 'greet'])
  npm(project, 'install')
  npm(project, 'run', 'typecheck')
  assert.match(run(project, 'npm', ['test'], { NO_COLOR: '1' }), /Tests +5 passed/)
  npm(project, 'run', 'build')
  const entryPoints =
    "await Promise.all(['toolweave', 'toolweave/agent', 'toolweave/testing'].map((name) => import(name)))"
  run(project, process.execPath, ['--input-type=module', '--eval', entryPoints])
  await exercise(weave, project, 'dev')

  if (installation) assert.deepEqual(compiledFiles(installation), before)
  // A Docker build can reach only the project's folder and the registry.
  const { packages } = JSON.parse(readFileSync(join(project, 'package-lock.json'), 'utf8'))
  const notFromRegistry = Object.values(packages).flatMap(({ resolved = 'https:' }) =>
    /^https?:/.test(resolved) ? [] : [resolved],
  )
  const ownTarball = relative(scratch, tarball)
  assert.deepEqual(notFromRegistry, [`file:${ownTarball}`])
  // The git install may lack what is not committed yet, and its bundle's chunks may be named differently.
  if (way !== 'git') assert.deepEqual(filesIn(join(project, ownTarball)), filesIn(tarball))
  console.log(`ok: ${way} install; init, npm install, typecheck, test, build and dev work`)

  if (way === 'global') {
    await deployLikeDocker(project)
    console.log("ok: the Dockerfile's commands, migrate and serve work on a copy of that project")
  }
}

try {
  for (const way of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(WAYS)) await check(way)
} finally {
  rmSync(scratch, { recursive: true, force: true })
}
