import { existsSync, fsyncSync, mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { PGlite } from '@electric-sql/pglite'
import { NodeFS } from '@electric-sql/pglite/nodefs'
import type pg from 'pg'
import { EngineError, invalidRequest, messageOf } from '../../contract/errors.ts'
import { failOnCrash } from './crashes.ts'
import { lockFolder } from './folder-lock.ts'
import { EmbeddedSocket } from './socket.ts'

interface EmbeddedServer {
  /** Restarts the database first if it has crashed. */
  clientConfig(): Promise<pg.ClientConfig>
  stop(): Promise<void>
}

interface NodeFileSystem {
  readonly stream_ops: { fsync?: (stream: { nfd?: number }) => number }
}

const START = [
  ...PGlite.defaultStartParams,
  // Lets PostgreSQL refuse runaway recursion before the host's smaller stack overflows.
  '--max_stack_depth=300kB',
]
// PGlite turns fsync off with -F, and its fdatasync does nothing.
const DURABLE_START = [...START.filter((flag) => flag !== '-F'), '--wal_sync_method=fsync']
const WASI_EIO = 29

/** Emscripten's file system has no fsync of its own, and reports success without one. */
class DurableFolder extends NodeFS {
  override async init(...args: Parameters<NodeFS['init']>) {
    const { emscriptenOpts } = await super.init(...args)
    emscriptenOpts.preRun?.push((module) => {
      ;(module.NODEFS as unknown as NodeFileSystem).stream_ops.fsync = ({ nfd }) => {
        try {
          if (nfd !== undefined) fsyncSync(nfd)
          return 0
        } catch {
          return WASI_EIO
        }
      }
    })
    return { emscriptenOpts }
  }
}

/** `location` is a folder, or `memory`. */
export async function startEmbedded(location: string): Promise<EmbeddedServer> {
  if (location === 'memory') {
    const gone = () => Promise.reject(new Error('The in-memory database crashed, and its data is gone.'))
    return serve(await PGlite.create({ startParams: START }), gone, () => {})
  }
  if (location.trim() === '') {
    throw invalidRequest('The database URL names no folder. Use pglite:<folder> or pglite:memory.')
  }
  const folder = resolve(location)
  mkdirSync(folder, { recursive: true, mode: 0o700 })
  const unlock = lockFolder(folder)
  try {
    return serve(await openFolder(folder), () => openFolder(folder), unlock)
  } catch (cause) {
    unlock()
    throw new EngineError('engine.unavailable', {
      message: `Cannot open the embedded database in ${folder}: ${messageOf(cause)}`,
      cause,
    })
  }
}

async function openFolder(folder: string): Promise<PGlite> {
  // If the first start is killed, it leaves a partial database that PGlite would treat as complete.
  const unfinished = join(folder, 'weave-creating')
  const version = join(folder, 'PG_VERSION')
  if (existsSync(unfinished)) rmSync(version, { force: true })
  if (!existsSync(version)) writeFileSync(unfinished, '')
  const server = await PGlite.create({ fs: new DurableFolder(folder), startParams: DURABLE_START })
  rmSync(unfinished, { force: true })
  return server
}

function serve(first: PGlite, restart: () => Promise<PGlite>, unlock: () => void): EmbeddedServer {
  let running: Promise<PGlite> | undefined
  const forget = () => {
    running = undefined
  }
  const watch = (server: PGlite) => {
    failOnCrash(server, forget)
    return server
  }
  running = Promise.resolve(watch(first))
  return {
    async clientConfig() {
      running ??= restart().then(watch)
      running.catch(forget)
      const server = await running
      return { user: 'postgres', database: 'postgres', ssl: false, stream: () => new EmbeddedSocket(server) }
    },
    async stop() {
      try {
        await (await running)?.close()
      } finally {
        unlock()
      }
    },
  }
}
