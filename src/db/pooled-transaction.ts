import type { Statement } from './database.ts'
import type pg from 'pg'
import type { Connection, RoundTrip } from './connection.ts'
import type { QueryOptions, Text, TextRow, Transaction, TransactionOptions } from './database.ts'
import { isStaleStatement, outcomeUnknown, unavailable } from './failures.ts'
import { PendingQuery } from './pending-query.ts'
import type { Pool, Waiter } from './pool.ts'
import { beginStatement, LIFT_TIMEOUTS } from './session-settings.ts'

const MAX_RESTARTS = 3
const READ = /^\s*(?:select|with|show)\b/i
const WRITE = /\b(?:insert|update|delete|merge)\b/i
const ROLLBACK_TO = /^\s*rollback\b/i
const TERMINATED = new Set(['57P01', '57P05'])

const ignore = () => {}

/** A transaction or, without options, one auto-committed statement. It holds a pooled connection until it ends. */
export class PooledTransaction implements Transaction, Waiter {
  started = false

  readonly #pool: Pool
  readonly #options: TransactionOptions | undefined
  #connection: Connection | undefined
  #waiting = false
  #queued: PendingQuery[] = []
  #running: PendingQuery[] | undefined
  /** The statement that commits. */
  #last: PendingQuery | undefined
  #answered = false
  #restarts = 0
  /** The error that aborted the transaction. A later COMMIT rejects with it. */
  #refusal: pg.DatabaseError | undefined
  #ended = false
  #endReason: unknown
  #released = false
  #onReleased: (() => void)[] | undefined

  constructor(pool: Pool, options?: TransactionOptions) {
    this.#pool = pool
    this.#options = options
  }

  query<Row = TextRow>(sql: string, values?: readonly Text[], options?: QueryOptions): Promise<Row[]> {
    const query = new PendingQuery(sql, values, options?.unprepared, this.#options !== undefined)
    if (this.#ended || this.#last) query.reject(this.#endReason ?? new Error('The transaction has ended.'))
    else this.#enqueue(query, options?.signal, !this.#options)
    return query.promise as Promise<Row[]>
  }

  commit(): Promise<void> {
    if (this.#last) return this.#last.promise.then(ignore)
    if (this.#ended) return Promise.reject(this.#endReason ?? new Error('The transaction was rolled back.'))
    const query = new PendingQuery('COMMIT', undefined, false, true)
    if (this.started) this.#enqueue(query, undefined, true)
    else {
      this.#last = query
      query.resolve([])
      this.#end(undefined)
    }
    return query.promise.then(ignore)
  }

  rollback(): Promise<void> {
    if (!this.#ended) this.#end(undefined)
    if (this.#released) return Promise.resolve()
    return new Promise((resolve) => (this.#onReleased ??= []).push(resolve))
  }

  onConnection(connection: Connection): void {
    this.#waiting = false
    this.#connection = connection
    connection.noSocketTimeout = this.#options?.unlimited === true
    this.#flush()
  }

  onRefused(error: Error): void {
    this.#end(error)
  }

  #enqueue(query: PendingQuery, signal: AbortSignal | undefined, commits: boolean): void {
    this.started = true
    if (commits) this.#last = query
    this.#queued.push(query)
    // Aborting a statement before it is sent ends the transaction, which would otherwise commit without it.
    if (signal?.aborted) return this.#end(signal.reason)
    if (signal) {
      query.onAbort(signal, () =>
        this.#running?.includes(query) ? this.#connection?.cancel() : this.#end(signal.reason),
      )
    }
    if (commits) this.#flush()
    else if (this.#queued.length === 1) setImmediate(this.#flush)
  }

  readonly #flush = (): void => {
    if (this.#running || this.#waiting || this.#queued.length === 0) return
    const connection = this.#connection
    if (!connection) {
      this.#waiting = true
      return this.#pool.acquire(this)
    }
    if (connection.lost) return this.#end(unavailable(connection.lost))
    const queries = (this.#running = this.#queued)
    this.#queued = []
    connection.run(this.#answered ? queries : this.#withOpening(connection, queries), this.#onRoundTrip)
  }

  #withOpening({ localSettings }: Connection, queries: readonly Statement[]): readonly Statement[] {
    const options = this.#options
    if (!options && !localSettings) return queries
    const opening: Statement[] = options ? [beginStatement(options)] : []
    if (localSettings) opening.push(localSettings)
    if (options?.unlimited) opening.push(...LIFT_TIMEOUTS)
    return opening.concat(queries)
  }

  readonly #onRoundTrip = (round: RoundTrip): void => {
    const queries = this.#running!
    this.#running = undefined
    const { error, lost } = round
    if ((lost || error) && this.#restart(round, queries)) return
    this.#answered = true
    if (lost || round.unreplicated) {
      const failure = this.#mayHaveCommitted(round, queries) ? outcomeUnknown(lost) : unavailable(lost)
      for (const query of queries) query.reject(failure)
      return this.#end(failure)
    }

    const opening = round.statements.length - queries.length
    // An auto-committed statement can complete and then fail at commit, for example on a deferred constraint.
    const completed = Math.min(round.results.length - opening, error ? queries.length - 1 : Infinity)
    for (let index = 0; index < completed; index++) {
      const query = queries[index]!
      if (query === this.#last && this.#options && round.tag !== 'COMMIT') query.reject(this.#refusal)
      else query.resolve(round.results[opening + index]!)
    }
    if (error) this.#refuse(error, queries.slice(Math.max(completed, 0)))
    if (this.#ended || this.#last?.settled || completed < 0) this.#end(error)
    else this.#flush()
  }

  /** The server skipped every statement after the failed one. Rejects them, up to any ROLLBACK TO SAVEPOINT. */
  #refuse(error: pg.DatabaseError, unfinished: PendingQuery[]): void {
    // The caller has already used earlier results, so report a serialization failure and let it retry from the start.
    if (isStaleStatement(error)) error.code = '40001'
    if (error.code === '25006' && !this.#options?.readOnly) this.#connection!.serverIsReadOnly = true
    if (error.code !== '25P02' || !this.#refusal) this.#refusal = error
    const resumeAt = unfinished.findIndex(({ sql }, index) => index > 0 && ROLLBACK_TO.test(sql))
    if (resumeAt > 0) this.#queued = unfinished.splice(resumeAt).concat(this.#queued)
    for (const query of unfinished) query.reject(query === this.#last ? this.#refusal : error)
  }

  /** Resends the first round trip if it certainly had no effect. The caller does not notice. */
  #restart(round: RoundTrip, queries: PendingQuery[]): boolean {
    if (this.#answered || this.#ended || this.#restarts === MAX_RESTARTS) return false
    if (queries.some((query) => query.aborted)) return false
    if (round.lost ? this.#mayHaveCommitted(round, queries) : !isStaleStatement(round.error!)) return false
    const connection = this.#connection!
    // What crashed the embedded database would do so again.
    if (round.lost && connection.embedded) return false
    this.#restarts++
    this.#queued = queries.concat(this.#queued)
    this.#connection = undefined
    this.#pool.release(connection)
    this.#flush()
    return true
  }

  #mayHaveCommitted({ begun, error }: RoundTrip, queries: PendingQuery[]): boolean {
    const last = this.#last
    if (!last || queries.at(-1) !== last) return false
    // A terminated backend flushes its output first. With no BindComplete, it never started these statements.
    if (!begun && TERMINATED.has(error?.code ?? '')) return false
    return this.#options ? !this.#options.readOnly : !READ.test(last.sql) || WRITE.test(last.sql)
  }

  /** Rejects unsent statements, cancels running ones, and releases the connection when they have stopped. */
  #end(reason: unknown): void {
    this.#ended = true
    this.#endReason ??= reason
    if (this.#queued.length > 0) {
      const failure = this.#endReason ?? new Error('The transaction was rolled back.')
      for (const query of this.#queued.splice(0)) query.reject(failure)
    }
    if (this.#waiting) this.#pool.withdraw(this)
    const connection = this.#connection
    if (this.#running) return connection?.cancel()
    this.#connection = undefined
    if (connection?.inTransaction) return this.#pool.release(connection, () => this.#markReleased())
    if (connection) this.#pool.release(connection)
    this.#markReleased()
  }

  #markReleased(): void {
    this.#released = true
    if (this.#onReleased) for (const resolve of this.#onReleased) resolve()
  }
}
