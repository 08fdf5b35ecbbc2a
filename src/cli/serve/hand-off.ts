import type { ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import type { Server } from 'node:http'
import type { Socket } from 'node:net'

/** A worker's first message, and its receipt for each connection. */
type Receipt = 'ready' | 'stopping'

/**
 * Deals connections to workers in turn. `node:cluster` would, but it leaves a connection hanging if that was on its
 * way to a worker that died, or to the last one that stopped.
 */
export class Dealer {
  readonly #waiting: Socket[] = []
  readonly #free = new Set<ChildProcess>()
  readonly #inTransit = new Map<ChildProcess, Socket>()

  join(worker: ChildProcess): void {
    const settle = (takesMore: boolean) => {
      // Only this process's copy is closed. A worker that took the connection keeps it.
      this.#inTransit.get(worker)?.destroy()
      this.#inTransit.delete(worker)
      if (takesMore) this.#free.add(worker)
      else this.#free.delete(worker)
      this.#deal()
    }
    worker.on('message', (receipt: Receipt) => settle(receipt === 'ready' && worker.connected))
    worker.on('exit', () => settle(false))
  }

  take(socket: Socket): void {
    this.#waiting.push(socket)
    this.#deal()
  }

  #deal(): void {
    for (const worker of this.#free) {
      const socket = this.#waiting.shift()
      if (!socket) return
      this.#free.delete(worker)
      this.#inTransit.set(worker, socket)
      // This fails if the worker has just died, and its exit then settles the connection.
      worker.send('connection', socket, { keepOpen: true }, () => {})
    }
    if (this.#inTransit.size === 0) for (const socket of this.#waiting.splice(0)) socket.destroy()
  }
}

/** A worker's side: serves what its parent deals. It resolves when `stop` aborts or the parent has gone. */
export async function serveDealtConnections(server: Server, stop: AbortSignal): Promise<void> {
  const answer = () => process.send?.((stop.aborted ? 'stopping' : 'ready') satisfies Receipt, () => {})
  process.on('message', (_message, socket) => {
    if (socket) server.emit('connection', socket)
    answer()
  })
  // Node starts timing requests out, and tracking connections to close, on this event.
  server.emit('listening')
  answer()
  if (process.connected && !stop.aborted)
    await Promise.race([once(stop, 'abort'), once(process, 'disconnect')])
}
