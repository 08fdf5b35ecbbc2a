import type { ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import type { Server } from 'node:http'
import type { Socket } from 'node:net'

/** A worker sends this when it starts, and again to acknowledge each connection. */
type WorkerStatus = 'ready' | 'stopping'

/**
 * Hands connections to workers in turn. `node:cluster` is not used because it leaves a connection hanging if that
 * connection was on its way to a worker that died, or to the last worker as it stopped.
 */
export class ConnectionDistributor {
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
      this.#distribute()
    }
    worker.on('message', (status: WorkerStatus) => settle(status === 'ready' && worker.connected))
    worker.on('exit', () => settle(false))
  }

  take(socket: Socket): void {
    this.#waiting.push(socket)
    this.#distribute()
  }

  #distribute(): void {
    for (const worker of this.#free) {
      const socket = this.#waiting.shift()
      if (!socket) return
      this.#free.delete(worker)
      this.#inTransit.set(worker, socket)
      // This fails if the worker has just died. The exit handler then closes the connection.
      worker.send('connection', socket, { keepOpen: true }, () => {})
    }
    if (this.#inTransit.size === 0) for (const socket of this.#waiting.splice(0)) socket.destroy()
  }
}

/** Runs in a worker, and serves the connections that its parent sends until `stop` aborts or the parent exits. */
export async function serveConnectionsFromParent(server: Server, stop: AbortSignal): Promise<void> {
  const answer = () => process.send?.((stop.aborted ? 'stopping' : 'ready') satisfies WorkerStatus, () => {})
  process.on('message', (_message, socket) => {
    if (socket) server.emit('connection', socket)
    answer()
  })
  // On this event, Node starts enforcing request timeouts and tracking connections for `close`.
  server.emit('listening')
  answer()
  if (process.connected && !stop.aborted)
    await Promise.race([once(stop, 'abort'), once(process, 'disconnect')])
}
