import { CommandError } from '../command-error.ts'
import { type ChildProcess, fork } from 'node:child_process'
import { once } from 'node:events'
import { type AddressInfo, createServer } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { ConnectionDistributor } from './hand-off.ts'
import { type Address, announce, explainListenFailure } from './listen.ts'
import { type CliProject, settingsOf } from '../project.ts'
import { type Terminal, untilStopped } from '../output/terminal.ts'

const RESTART_DELAY_MS = 1_000

/** Keeps `count` copies of `weave serve` behind one port until asked to stop, and then lets each drain. */
export async function runWorkers(
  project: CliProject,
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
  const workers = new Set<ChildProcess>()
  const distributor = new ConnectionDistributor()
  // An HTTP server sets `noDelay` only on the connections that it accepts itself.
  const listener = createServer({ pauseOnConnect: true, noDelay: true }, (socket) => distributor.take(socket))

  /** Resolves to false if the worker exited before it was ready. The worker prints the reason itself. */
  function start(): Promise<boolean> {
    const env = { ...process.env, WEAVE_WORKER: '1' }
    const worker = fork(process.argv[1] ?? '', ['serve', '--host', address.host], { env })
    workers.add(worker)
    distributor.join(worker)
    return new Promise((started) => {
      worker.once('message', () => started(true))
      worker.once('exit', (code, signal) => {
        workers.delete(worker)
        started(false)
        if (listener.listening) void replace(worker, signal ?? `exit code ${code}`)
      })
    })
  }

  async function replace({ pid }: ChildProcess, cause: string): Promise<void> {
    await sleep(RESTART_DELAY_MS)
    if (!listener.listening) return
    terminal.warn(`Worker ${pid} ended (${cause}). Starting another.`)
    await start()
  }

  try {
    // Start one worker first, so that a mistake in the project is printed only once.
    if (await start()) await Promise.all(Array.from({ length: count - 1 }, start))
    if (workers.size < count) return 1
    await once(listener.listen(address), 'listening').catch(explainListenFailure)
    listener.on('error', ({ message }) => terminal.warn(`A connection could not be accepted: ${message}`))

    const settings = settingsOf(project)
    announce(terminal, settings, { ...address, port: (listener.address() as AddressInfo).port })
    terminal.print(`  Workers  ${[...workers].map(({ pid }) => pid).join(' ')}`)
    if (settings.rateLimit && settings.rateLimit.store === 'memory') {
      terminal.warn(
        'Each worker counts the rate limit alone. Set tools.guardrails.rateLimit.store to share it.',
      )
    }
    await untilStopped(terminal)
    return 0
  } finally {
    listener.close()
    const exits = [...workers].map((worker) => once(worker, 'exit'))
    for (const worker of workers) worker.kill('SIGTERM')
    await Promise.allSettled(exits)
  }
}
