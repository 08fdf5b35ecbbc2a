import type { Statement } from './database.ts'
import type { Socket } from 'node:net'
import pg from 'pg'
import { serialize } from 'pg-protocol'
import type { Limits } from '../contract/limits.ts'
import { type KeyedClient, requestCancel } from './cancel.ts'
import type { Text, TextRow } from './database.ts'
import { isStaleStatement } from './failures.ts'
import { pinSettingsSql } from './session-settings.ts'
import { forgetAllStatements, type PreparedStatement, StatementCache } from './statements.ts'

/** Statements sent to the server in one write, and their results. */
export class RoundTrip {
  readonly statements: readonly Statement[]
  readonly done: (round: RoundTrip) => void
  readonly prepared: PreparedStatement[] = []
  /** The rows of each statement that completed. */
  readonly results: TextRow[][] = []
  rows: TextRow[] = []
  /** The last command tag. */
  tag = ''
  /** The error of the first statement that has no result, or of the implicit commit after the last statement. */
  error: pg.DatabaseError | undefined
  /** Why the connection ended before the server had answered in full. */
  lost: Error | undefined
  /** Whether the server is known to have started any of the statements. */
  begun = false
  /** A cancel cut short the wait for a synchronous standby: the commit is local only. */
  unreplicated = false

  constructor(statements: readonly Statement[], done: (round: RoundTrip) => void) {
    this.statements = statements
    this.done = done
  }
}

// PostgreSQL ignores a cancel request that arrives before the statement starts, so the request is repeated.
const CANCEL_REPEAT_MS = 100
const NO_COLUMNS: readonly string[] = []
const CONNECT_TIMEOUT_MS = 10_000

/**
 * pg opens the connection (TLS, authentication) and parses the server's messages. This class sends the statements
 * itself, several per round trip, because pg's pipeline costs a Sync, a Describe and a result object for each.
 *
 * That replaces pg's private message listeners, which any release may change, so package.json pins pg exactly.
 */
export class Connection {
  readonly embedded: boolean
  /** Behind a pooler, sessions are shared, so each transaction runs this first to apply our settings locally. */
  localSettings: Statement | undefined
  inTransaction = false
  /** Disables the socket timeout, for transactions that have no time limit. */
  noSocketTimeout = false
  /** The server refused a write as read-only. After a failover, only a new connection reaches the new primary. */
  serverIsReadOnly = false
  lost: Error | undefined
  onLost: (() => void) | undefined
  onIdle: (() => void) | undefined

  readonly #client: KeyedClient
  readonly #limits: Limits
  readonly #cache = new StatementCache()
  #socket!: Socket
  #named = false
  #round: RoundTrip | undefined
  #cancelling: RoundTrip | undefined
  #cancelInFlight = false

  private constructor(config: pg.ClientConfig, limits: Limits, embedded: boolean) {
    this.#client = new pg.Client({
      fallback_application_name: 'toolweave',
      connectionTimeoutMillis: embedded ? 0 : CONNECT_TIMEOUT_MS,
      keepAlive: !embedded,
      keepAliveInitialDelayMillis: 30_000,
      ...config,
    }) as KeyedClient
    this.#limits = limits
    this.embedded = embedded
    this.#client.on('error', (error) => this.destroy(error))
  }

  static async open(config: pg.ClientConfig, limits: Limits, embedded: boolean): Promise<Connection> {
    const connection = new Connection(config, limits, embedded)
    try {
      await connection.#client.connect()
      connection.#listen()
      await connection.#pinSettings()
      return connection
    } catch (error) {
      connection.#client.connection.stream.destroy()
      throw error
    }
  }

  /** Only one round trip may run at a time. `done` is always called asynchronously. */
  run(statements: readonly Statement[], done: (round: RoundTrip) => void): void {
    const round = new RoundTrip(statements, done)
    this.#send(round, this.#cache.encode(statements, this.#named, round.prepared))
  }

  /** Runs any number of statements, then resets the session's role and settings. */
  async runScript(sql: string): Promise<RoundTrip> {
    const send = (text: string) =>
      new Promise<RoundTrip>((done) => this.#send(new RoundTrip([], done), serialize.query(text)))
    const round = await send(`SET statement_timeout = 0; ${sql}`)
    if (this.inTransaction) await send('ROLLBACK')
    await send('RESET ROLE; RESET ALL')
    if (!this.lost) await this.#pinSettings()
    return round
  }

  /** Cancels the running round trip. Its `done` is delayed until the cancel request can no longer hit a later one. */
  cancel(): void {
    const round = this.#round
    // The embedded database runs synchronously, so there is never anything to cancel.
    if (!round || this.embedded || this.#cancelling === round) return
    this.#cancelling = round
    void this.#cancelUntilDone(round)
  }

  /** An idle connection does not keep the process alive. */
  setIdle(idle: boolean): void {
    if (idle) this.#socket.unref()
    else this.#socket.ref()
  }

  async end(): Promise<void> {
    this.#socket.ref()
    const timer = setTimeout(() => this.#socket.destroy(), 1_000)
    await this.#client.end()
    clearTimeout(timer)
  }

  destroy(reason: Error): void {
    if (this.lost) return
    this.lost = this.#round?.error ?? reason
    this.#client.connection.stream.destroy()
    this.onLost?.()
    if (this.#round) this.#round.lost = this.lost
    this.#finish()
  }

  #send(round: RoundTrip, bytes: Buffer): void {
    if (this.lost) {
      round.lost = this.lost
      queueMicrotask(() => round.done(round))
      return
    }
    this.#round = round
    this.#socket.write(bytes)
  }

  #finish(): void {
    const round = this.#round
    if (!round) return
    this.#round = undefined
    if (round.error) this.#forgetFailedStatements(round, round.error)
    if (!(this.#cancelInFlight && this.#cancelling === round)) round.done(round)
  }

  #forgetFailedStatements({ statements, prepared, results }: RoundTrip, error: pg.DatabaseError): void {
    if (isStaleStatement(error)) return forgetAllStatements()
    for (let index = results.length; index < statements.length; index++) {
      // The server may not have parsed this statement, or its parameter types may no longer match a changed column.
      if (!prepared[index]?.columns || error.code?.startsWith('42'))
        this.#cache.forget(statements[index]!.sql)
    }
  }

  async #cancelUntilDone(round: RoundTrip): Promise<void> {
    while (this.#round === round) {
      this.#cancelInFlight = true
      const delivered = await requestCancel(this.#client)
      if (!delivered) this.destroy(new Error('The server did not take a cancel request.'))
      this.#cancelInFlight = false
      if (this.#round !== round) return round.done(round)
      await new Promise((resolve) => setTimeout(resolve, CANCEL_REPEAT_MS).unref())
    }
  }

  /** Applies our session settings. A pooler is detected because the process id that it reports is not the backend's. */
  async #pinSettings(): Promise<void> {
    const pooled = this.embedded ? 'false' : `pg_catalog.pg_backend_pid() <> ${this.#client.processID}`
    // PGlite cannot interrupt a statement, and hangs if a timeout ends its only session.
    const limits = this.embedded ? undefined : this.#limits
    const sql = `SELECT ${pooled} AS pooled, ${pinSettingsSql(limits, pooled)}`
    const round = await new Promise<RoundTrip>((done) => this.run([{ sql, unprepared: true }], done))
    const failure = round.lost ?? round.error
    if (failure) throw failure
    this.#named = round.results[0]?.[0]?.pooled === 'f'
    if (!this.#named) this.localSettings = { sql: `SELECT ${pinSettingsSql(this.#limits, 'true')}` }
  }

  #listen(): void {
    const wire = this.#client.connection
    const on = <Message>(name: string, handle: (round: RoundTrip, message: Message) => void) =>
      wire.removeAllListeners(name).on(name, (message: Message) => {
        if (this.#round) handle(this.#round, message)
        else if (message instanceof pg.DatabaseError) this.destroy(message)
      })
    const complete = (round: RoundTrip, { text = '' }: { text?: string }) => {
      const entry = round.prepared[round.results.length]
      if (entry) entry.columns ??= NO_COLUMNS
      round.results.push(round.rows)
      round.rows = []
      round.tag = text
    }

    for (const name of ['parseComplete', 'copyData']) wire.removeAllListeners(name)
    on('bindComplete', (round) => (round.begun = true))
    on('rowDescription', (round, { fields }: { fields: pg.FieldDef[] }) => {
      const entry = round.prepared[round.results.length]
      if (entry) entry.columns = fields.map((field) => field.name)
    })
    on('dataRow', (round, { fields }: { fields: Text[] }) => {
      const columns = round.prepared[round.results.length]?.columns
      if (!columns) return
      const row: Record<string, Text> = {}
      for (let index = 0; index < columns.length; index++) row[columns[index]!] = fields[index] as Text
      round.rows.push(row)
    })
    on('commandComplete', complete)
    on('emptyQuery', complete)
    on('copyInResponse', () =>
      this.#socket.write(
        Buffer.concat([serialize.copyFail('COPY FROM STDIN is not supported.'), serialize.flush()]),
      ),
    )
    on('notice', (round, { routine }: { routine?: string }) => {
      if (routine === 'SyncRepWaitForLSN') round.unreplicated = true
    })
    // An error proves a rollback only if ReadyForQuery follows. A fatal error can arrive after the commit.
    on('errorMessage', (round, error: pg.DatabaseError) => (round.error ??= error))
    on('readyForQuery', (_, { status }: { status: string }) => {
      this.inTransaction = status !== 'I'
      this.#finish()
    })
    wire.on('end', () => this.destroy(new Error('The connection was closed.')))

    this.#socket = wire.stream as Socket
    if (this.embedded) return
    const silenceMs = Math.min(this.#limits.callTimeoutMs + this.#limits.statementTimeoutMs, 2 ** 31 - 1)
    this.#socket.setTimeout(Math.max(silenceMs, CONNECT_TIMEOUT_MS)).on('timeout', () => {
      if (!this.#round) this.onIdle?.()
      else if (!this.noSocketTimeout) this.destroy(new Error(`The server was silent for ${silenceMs} ms.`))
    })
  }
}
