import type { Statement } from './database.ts'
import type { Text, TextRow } from './database.ts'

/** A statement with the promise of its rows. */
export class PendingQuery implements Statement {
  readonly sql: string
  readonly values: readonly Text[] | undefined
  readonly unprepared: boolean | undefined
  readonly promise: Promise<TextRow[]>
  settled = false

  readonly #inTransaction: boolean
  #resolve!: (rows: TextRow[]) => void
  #reject!: (error: unknown) => void
  #signal: AbortSignal | undefined
  #onAbort: (() => void) | undefined

  constructor(
    sql: string,
    values: readonly Text[] | undefined,
    unprepared: boolean | undefined,
    inTransaction: boolean,
  ) {
    this.sql = sql
    this.values = values
    this.unprepared = unprepared
    this.#inTransaction = inTransaction
    this.promise = new Promise((resolve, reject) => {
      this.#resolve = resolve
      this.#reject = reject
    })
  }

  get aborted(): boolean {
    return this.#signal?.aborted === true
  }

  onAbort(signal: AbortSignal, listener: () => void): void {
    this.#signal = signal
    this.#onAbort = listener
    signal.addEventListener('abort', listener)
  }

  resolve(rows: TextRow[]): void {
    this.#settle()
    this.#resolve(rows)
  }

  reject(error: unknown): void {
    this.#settle()
    // The commit reports this failure too, so a caller need not await every pipelined statement.
    if (this.#inTransaction) this.promise.catch(() => {})
    this.#reject(error)
  }

  #settle(): void {
    this.settled = true
    if (this.#onAbort) this.#signal?.removeEventListener('abort', this.#onAbort)
  }
}
