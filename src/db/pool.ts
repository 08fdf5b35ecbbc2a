import type { Log } from '../contract/log.ts'
import type { Connection } from './connection.ts'
import { poolExhausted, unavailable } from './failures.ts'

export interface Waiter {
  onConnection(connection: Connection): void
  onRefused(error: Error): void
}

interface PoolOptions {
  readonly size: number
  readonly waitMs: number
  readonly connect: () => Promise<Connection>
  readonly log: Log
}

const ROLLBACK = [{ sql: 'ROLLBACK' }]
const REGROW_AFTER_MS = 1_000
const CLOSE_GRACE_MS = 2_000

/** Connections are opened on demand, and handed out in the order they were asked for. */
export class Pool {
  readonly #options: PoolOptions
  readonly #all = new Set<Connection>()
  // A stack: the most recently used connection has the most statements prepared, and the others can time out.
  readonly #idle: Connection[] = []
  // Not a Map, whose discarded hash tables would keep finished calls alive through garbage collections.
  readonly #waiters: { readonly waiter: Waiter; readonly timer: NodeJS.Timeout }[] = []
  #opening = 0
  /** Set after a failed connect, to delay opening more connections. */
  #pause: NodeJS.Timeout | undefined
  #closing: Promise<void> | undefined
  #onDrained: (() => void) | undefined

  constructor(first: Connection, options: PoolOptions) {
    this.#options = options
    this.#adopt(first)
  }

  /** Calls the waiter synchronously if a connection is idle. */
  acquire(waiter: Waiter): void {
    if (this.#closing) return waiter.onRefused(unavailable(new Error('The database has been closed.')))
    const connection = this.#idle.pop()
    if (connection) {
      connection.setIdle(false)
      return waiter.onConnection(connection)
    }
    const { waitMs } = this.#options
    const giveUp = () =>
      this.#refuse(
        waiter,
        this.#all.size ? poolExhausted(waitMs) : unavailable(new Error('Connecting timed out.')),
      )
    this.#waiters.push({ waiter, timer: setTimeout(giveUp, waitMs) })
    this.#grow()
  }

  withdraw(waiter: Waiter): void {
    const index = this.#waiters.findIndex((entry) => entry.waiter === waiter)
    if (index >= 0) clearTimeout(this.#waiters.splice(index, 1)[0]?.timer)
  }

  /** Rolls back whatever is open, and then calls `released`. */
  release(connection: Connection, released?: () => void): void {
    connection.noSocketTimeout = false
    if (connection.inTransaction && !connection.lost) {
      // A failed ROLLBACK, as from a cancel that was already on its way, is simply sent again.
      return connection.run(ROLLBACK, () => this.release(connection, released))
    }
    if (connection.serverIsReadOnly) connection.destroy(new Error('The server accepts no writes.'))
    if (!connection.lost) this.#offer(connection)
    released?.()
  }

  /** Gives running work a short time to finish, then closes every connection. */
  close(): Promise<void> {
    return (this.#closing ??= this.#close())
  }

  async #close(): Promise<void> {
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, CLOSE_GRACE_MS)
      this.#onDrained = () => {
        if (this.#idle.length < this.#all.size || this.#opening > 0) return
        clearTimeout(timer)
        resolve()
      }
      this.#onDrained()
    })
    const reason = new Error('The database has been closed.')
    for (const { waiter } of this.#waiters.slice()) this.#refuse(waiter, unavailable(reason))
    const ending = this.#idle.splice(0).map((connection) => this.#retire(connection))
    for (const connection of this.#all) connection.destroy(reason)
    await Promise.all(ending)
  }

  #offer(connection: Connection): void {
    const waiter = this.#waiters[0]?.waiter
    if (waiter) {
      this.withdraw(waiter)
      return waiter.onConnection(connection)
    }
    connection.setIdle(true)
    this.#idle.push(connection)
    this.#onDrained?.()
  }

  #refuse(waiter: Waiter, error: Error): void {
    this.withdraw(waiter)
    waiter.onRefused(error)
  }

  #adopt(connection: Connection): void {
    this.#all.add(connection)
    connection.onLost = () => {
      if (!this.#remove(connection)) return
      if (!this.#closing) this.#options.log.warn({ err: connection.lost }, 'Lost a database connection')
      this.#grow()
      this.#onDrained?.()
    }
    connection.onIdle = () => {
      if (this.#all.size > 1 && this.#idle.includes(connection)) void this.#retire(connection)
    }
    if (connection.lost) connection.onLost()
    else this.#offer(connection)
  }

  #remove(connection: Connection): boolean {
    const index = this.#idle.indexOf(connection)
    if (index >= 0) this.#idle.splice(index, 1)
    return this.#all.delete(connection)
  }

  #retire(connection: Connection): Promise<void> {
    this.#remove(connection)
    return connection.end()
  }

  #grow(): void {
    while (this.#opening < this.#waiters.length && this.#all.size + this.#opening < this.#options.size) {
      if (this.#all.size > 0 && this.#pause) return
      void this.#open()
    }
  }

  async #open(): Promise<void> {
    this.#opening++
    try {
      const connection = await this.#options.connect().finally(() => this.#opening--)
      if (this.#closing && this.#waiters.length === 0) await connection.end()
      else this.#adopt(connection)
    } catch (error) {
      this.#options.log.warn({ err: error }, 'Could not open a database connection')
      // The server may just have no free connection slots. Keep serving waiters from the open connections, and retry
      // later.
      this.#pause ??= setTimeout(() => {
        this.#pause = undefined
        this.#grow()
      }, REGROW_AFTER_MS).unref()
      if (this.#all.size === 0 && this.#opening === 0) {
        for (const { waiter } of this.#waiters.slice()) this.#refuse(waiter, unavailable(error))
      }
    }
    this.#onDrained?.()
  }
}
