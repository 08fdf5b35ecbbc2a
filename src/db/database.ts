/** Values cross the wire as PostgreSQL's own text, so none passes through a `Date` or a float. */
export type Text = string | null

export type TextRow = Readonly<Record<string, Text>>

export interface QueryOptions {
  /** Cancels the statement on the server when it aborts. */
  readonly signal?: AbortSignal | undefined
  /** Plans the statement for these values each time, instead of reusing a prepared statement. */
  readonly unprepared?: boolean
}

export interface Queryable {
  /** Runs one statement. A failure that PostgreSQL reported is a `pg.DatabaseError`. */
  query<Row = TextRow>(sql: string, values?: readonly Text[], options?: QueryOptions): Promise<Row[]>
}

/** A statement as data, to be sent later. */
export interface Statement {
  readonly sql: string
  readonly values?: readonly Text[] | undefined
  readonly unprepared?: boolean | undefined
}

export function send(to: Queryable, { sql, values, unprepared }: Statement): Promise<TextRow[]> {
  return to.query(sql, values, { unprepared })
}

export interface TransactionOptions {
  /** `serializable` by default. */
  readonly isolation?: 'serializable' | 'repeatable read' | 'read committed'
  readonly readOnly?: boolean
  /** Lifts the statement and lock timeouts, for migrations and long scans. */
  readonly unlimited?: boolean
}

/**
 * Takes a connection at its first query. Queries run in the order they were made, and those made in one
 * turn of the event loop (BEGIN and COMMIT included) share a round trip.
 */
export interface Transaction extends Queryable {
  /** Whether any query has been made. */
  readonly started: boolean
  /** Rejects if the transaction did not commit, as when an earlier statement failed. */
  commit(): Promise<void>
  /** Cancels any running statement. Never rejects; does nothing after the transaction has ended. */
  rollback(): Promise<void>
}

export type SystemTable =
  | 'migrations'
  | 'audit'
  | 'seals'
  | 'seal_head'
  | 'call_counts'
  | 'redactions'
  | 'undone'
  | 'approvals'
  | 'idempotency'
  | 'outbox'
  | 'api_keys'
  | 'sessions'
  | 'agent_runs'
  | 'agent_nodes'
  | 'rate_limits'

/** PostgreSQL or the embedded database, with fixed output formats and timeouts. */
export interface Database extends Queryable {
  readonly embedded: boolean
  /** The schema that holds the `weavekit_*` tables, unquoted. */
  readonly systemSchema: string
  /** The quoted, qualified name of a `weavekit_*` table. */
  table(name: SystemTable): string
  /** Runs SQL text of any number of statements, as when seeding. Settings that it changes are put back. */
  script(sql: string): Promise<void>
  begin(options?: TransactionOptions): Transaction
  /** Commits when `work` resolves, and rolls back when it rejects. */
  transaction<T>(work: (tx: Transaction) => Promise<T>, options?: TransactionOptions): Promise<T>
  close(): Promise<void>
}
