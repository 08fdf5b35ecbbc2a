// Real servers on free loopback ports, for tests that stop, crash or reconfigure them.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import {
  appendFileSync,
  chownSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { connect, createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import pg from 'pg'

const DEBIAN_POSTGRES = '/usr/lib/postgresql'

/** A program's path, or undefined. PG_BIN chooses among several PostgreSQL versions. */
export function findProgram(name) {
  const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES).sort((a, b) => b - a) : []
  const folders = [
    process.env.PG_BIN,
    ...versions.map((version) => join(DEBIAN_POSTGRES, version, 'bin')),
    ...process.env.PATH.split(delimiter),
    '/usr/sbin',
  ]
  return folders
    .filter(Boolean)
    .map((folder) => join(folder, name))
    .find(existsSync)
}

function program(name) {
  const path = findProgram(name)
  if (!path)
    throw new Error(`${name} is not installed. Debian has it in postgresql, pgbouncer or redis-server.`)
  return path
}

/** PostgreSQL and PgBouncer refuse to run as root. */
function serviceUser() {
  if (process.getuid() !== 0) return {}
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }))
  return { uid: id('-u'), gid: id('-g') }
}

function giveToServiceUser(path) {
  const { uid, gid } = serviceUser()
  if (uid !== undefined) chownSync(path, uid, gid)
  return path
}

const scratchFolder = () => giveToServiceUser(mkdtempSync(join(tmpdir(), 'weave-server-')))

function runAsServiceUser(name, args) {
  execFileSync(program(name), args, { ...serviceUser(), cwd: tmpdir(), stdio: 'pipe' })
}

/** Below the range that outgoing connections use, so that none takes the port while its server is down. */
export async function freePort() {
  for (;;) {
    const port = 15_000 + Math.floor(Math.random() * 15_000)
    const server = createServer().listen(port, '127.0.0.1')
    const free = await once(server, 'listening').then(
      () => true,
      () => false,
    )
    if (free) return new Promise((resolve) => server.close(() => resolve(port)))
  }
}

/** Polls until `check` gives something truthy without throwing. */
export async function waitFor(what, check, timeoutMs = 60_000) {
  const deadline = Date.now() + timeoutMs
  for (let cause; ; await sleep(25)) {
    try {
      const result = await check()
      if (result) return result
    } catch (error) {
      cause = error
    }
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}`, { cause })
  }
}

export async function runSql(url, sql, values) {
  const client = new pg.Client(url).on('error', () => {})
  await client.connect()
  try {
    return (await client.query(sql, values)).rows
  } finally {
    await client.end()
  }
}

async function isListening(port) {
  const socket = connect(port, '127.0.0.1')
  await once(socket, 'connect').finally(() => socket.destroy())
  return true
}

const alive = new Set()
process.on('exit', () => {
  for (const child of alive) child.kill('SIGQUIT')
})

/** A process that can be stopped and started again. `ready` is polled after each start. */
export function supervise(path, args, { ready, ...options }) {
  let child
  let output = ''
  return {
    get pid() {
      return child.pid
    },
    get running() {
      return alive.has(child)
    },
    get output() {
      return output
    },
    async start() {
      const started = (child = spawn(path, args, {
        cwd: tmpdir(),
        ...options,
        stdio: ['ignore', 'pipe', 'pipe'],
      }))
      alive.add(started.on('exit', () => alive.delete(started)))
      for (const stream of [started.stdout, started.stderr]) {
        stream.on('data', (text) => (output = (output + text).slice(-8_000)))
      }
      await waitFor(`${path} to start`, () => !alive.has(started) || ready())
      if (!alive.has(started)) throw new Error(`${path} exited:\n${output}`)
    },
    async kill(signal) {
      if (!alive.has(child)) return
      child.kill(signal)
      await once(child, 'exit', { signal: AbortSignal.timeout(60_000) })
    },
  }
}

/** `files` are written into the data folder. With `standbyOf` it streams from that server. */
export async function startPostgres({ settings = {}, files = {}, standbyOf } = {}) {
  const folder = scratchFolder()
  const port = await freePort()
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`
  if (standbyOf)
    runAsServiceUser('pg_basebackup', ['-D', folder, '-d', standbyOf.url, '-R', '-N', '-c', 'fast'])
  else
    runAsServiceUser('initdb', [
      '-D',
      folder,
      '-U',
      'postgres',
      '-A',
      'trust',
      '-E',
      'UTF8',
      '--no-locale',
      '-N',
    ])
  const all = { port, listen_addresses: '127.0.0.1', unix_socket_directories: '', ...settings }
  const lines = Object.entries(all).map(([name, value]) => `${name} = '${value}'\n`)
  appendFileSync(join(folder, 'postgresql.conf'), lines.join(''))
  for (const [name, text] of Object.entries(files)) {
    writeFileSync(join(folder, name), text, { mode: 0o600 })
    giveToServiceUser(join(folder, name))
  }

  const ready = () => runSql(url, 'SELECT 1')
  const server = supervise(program('postgres'), ['-D', folder], { ...serviceUser(), ready })
  await server.start()
  return {
    url,
    port,
    // The backends of a crashed server may hold its shared memory for a moment longer.
    start: () => waitFor('PostgreSQL to start again', () => server.start().then(() => true)),
    shutDown: () => server.kill('SIGINT'),
    /** kill -9 of the postmaster and all its children at once. */
    async crash() {
      process.kill(server.pid, 'SIGSTOP')
      const children = execFileSync('pgrep', ['-P', String(server.pid)], { encoding: 'utf8' })
      for (const pid of children.trim().split('\n')) process.kill(Number(pid), 'SIGKILL')
      await server.kill('SIGKILL')
    },
    async stop() {
      await server.kill('SIGQUIT')
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
    },
  }
}

/** In transaction mode, in front of the database at `databaseUrl`. */
export async function startPgBouncer(databaseUrl, { poolSize = 2 } = {}) {
  const target = new URL(databaseUrl)
  const folder = scratchFolder()
  const port = await freePort()
  const password = target.password && `password=${decodeURIComponent(target.password)}`
  const config = `[databases]
app = host=${target.hostname} port=${target.port || 5432} dbname=${target.pathname.slice(1)} user=${target.username} ${password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = ${poolSize}
server_login_retry = 1
`
  writeFileSync(join(folder, 'pgbouncer.ini'), config)
  const ready = () => isListening(port)
  const server = supervise(program('pgbouncer'), [join(folder, 'pgbouncer.ini')], { ...serviceUser(), ready })
  await server.start()
  return {
    url: `postgres://${target.username}@127.0.0.1:${port}/app`,
    async stop() {
      await server.kill('SIGKILL')
      rmSync(folder, { recursive: true, force: true })
    },
  }
}

export async function startRedis() {
  const port = await freePort()
  const args = ['--port', String(port), '--bind', '127.0.0.1', '--save', '']
  const server = supervise(program('redis-server'), args, { ready: () => isListening(port) })
  await server.start()
  return { url: `redis://127.0.0.1:${port}`, start: () => server.start(), stop: () => server.kill('SIGKILL') }
}

/**
 * A TCP relay to PostgreSQL. `onWrite` is told whether a client's write holds a COMMIT. It may answer `before`
 * to cut the connection in its place, or `after` to pass it on and cut the connection in place of the reply.
 */
export async function startRelay(databaseUrl) {
  const sockets = new Set()
  const relay = { target: new URL(databaseUrl), onWrite: undefined }
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: relay.target.port || 5432, host: relay.target.hostname, noDelay: true })
    let dropReply = false
    let commitName = 'COMMIT'
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket)
      socket
        .on('error', () => {})
        .on('close', () => {
          sockets.delete(socket)
          other.destroySoon()
        })
    }
    client.on('data', (chunk) => {
      const text = chunk.toString('latin1')
      // Once prepared, it goes by its name.
      commitName = /(w\d+)\0COMMIT\0/.exec(text)?.[1] ?? commitName
      const cut = relay.onWrite?.(text.includes(`\0${commitName}\0`))
      if (cut === 'before') return client.destroy()
      dropReply ||= cut === 'after'
      upstream.write(chunk)
    })
    upstream.on('data', (chunk) => (dropReply ? client.destroy() : client.write(chunk)))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const url = new URL(databaseUrl)
  url.host = `127.0.0.1:${server.address().port}`
  return Object.assign(relay, {
    url: url.href,
    async stop() {
      for (const socket of sockets) socket.destroy()
      await once(server.close(), 'close')
    },
  })
}
