import cluster, { type Worker } from 'node:cluster'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { CommandError } from './command.ts'
import { type Address, announce } from './listen.ts'
import { type Project, settingsOf } from './project.ts'
import { type Terminal, untilStopped } from './terminal.ts'

const RESTART_DELAY_MS = 1_000

/** Keeps `count` copies of `weave serve` on one port until asked to stop, and then lets each drain. */
export async function runWorkers(
  project: Project,
  address: Address,
  count: number,
  terminal: Terminal,
): Promise<number> {
  if (project.embedded) {
    throw new CommandError(
      'The embedded database admits one process, so it cannot be used with --workers.',
      'Give a postgres:// URL.',
    )
  }
  cluster.setupPrimary({ args: ['serve', '--port', String(address.port), '--host', address.host] })
  const workers = new Set<Worker>()
  let stopping = false

  /** Gives the port, or `undefined` if the worker ended first. It has then said why. */
  function start(): Promise<number | undefined> {
    const worker = cluster.fork()
    workers.add(worker)
    // Passing a connection to a worker that has just died fails; its exit is what counts.
    worker.on('error', () => {})
    return new Promise((started) => {
      worker.on('listening', ({ port }) => started(port))
      worker.on('exit', () => {
        workers.delete(worker)
        started(undefined)
      })
    })
  }

  async function replace(worker: Worker, code: number | null, signal: string | null): Promise<void> {
    if (stopping) return
    await sleep(RESTART_DELAY_MS)
    if (stopping) return
    terminal.warn(`Worker ${worker.process.pid} ended (${signal ?? `exit code ${code}`}). Starting another.`)
    await start()
  }

  // The first goes alone, so that a mistake in the project is printed once.
  const port = await start()
  const others = port === undefined ? [] : await Promise.all(Array.from({ length: count - 1 }, start))
  const started = port !== undefined && !others.includes(undefined) && workers.size === count
  if (started) {
    const settings = settingsOf(project)
    cluster.on('exit', replace)
    announce(terminal, settings, { ...address, port })
    terminal.print(`  Workers  ${[...workers].map((worker) => worker.process.pid).join(' ')}`)
    if (settings.rateLimit && settings.rateLimit.store === 'memory') {
      terminal.warn(
        'Each worker counts the rate limit alone. Set tools.guardrails.rateLimit.store to share it.',
      )
    }
    await untilStopped(terminal)
  }
  stopping = true
  const exits = [...workers].map((worker) => once(worker.process, 'exit'))
  for (const worker of workers) worker.process.kill('SIGTERM')
  await Promise.allSettled(exits)
  return started ? 0 : 1
}
