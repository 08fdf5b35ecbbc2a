import type { Statement } from './database.ts'
import { LRUCache } from 'lru-cache'
// Pinned exactly in package.json: `serialize` is pg's internal encoder, with no documented API.
import { serialize } from 'pg-protocol'
import type { Text } from './database.ts'

/** A statement prepared on the server. `columns` is unknown until it has run once. */
export interface PreparedStatement {
  readonly name: string
  columns: readonly string[] | undefined
}

const MAX_STATEMENTS = 256
// Bounds the server's memory too, since a plan grows with its text.
const MAX_SQL_CHARS = 1024 * 1024

const DESCRIBE = serialize.describe({ type: 'P' })
const EXECUTE = serialize.execute()
const SYNC = serialize.sync()

const asText = (value: Text) => (value == null ? null : String(value))

let nextName = 0
let generation = 0

/**
 * Clears every connection's cache. Otherwise each connection would fail one call to discover the same stale
 * statement.
 */
export function forgetAllStatements(): void {
  generation++
}

/** One connection's prepared statements, keyed by SQL text. Also encodes the messages that run them. */
export class StatementCache {
  #generation = generation
  #closes: Buffer[] = []
  readonly #bySql = new LRUCache<string, PreparedStatement>({
    max: MAX_STATEMENTS,
    maxSize: MAX_SQL_CHARS,
    sizeCalculation: (_, sql) => sql.length + 1,
    dispose: ({ name }) => this.#closes.push(serialize.close({ type: 'S', name })),
  })

  /**
   * Encodes one round trip with a single Sync, so that the server answers in one write and stops at the first error.
   * Fills `prepared` with an entry for each statement.
   */
  encode(statements: readonly Statement[], named: boolean, prepared: PreparedStatement[]): Buffer {
    if (this.#generation !== generation) this.#bySql.clear()
    this.#generation = generation
    // Close messages go first, so that no error can skip them. Statements evicted below are closed in the next round
    // trip.
    const messages = this.#closes
    this.#closes = []
    for (const { sql, values, unprepared } of statements) {
      const keep = named && !unprepared && sql.length < MAX_SQL_CHARS
      let entry = keep ? this.#bySql.get(sql) : undefined
      if (!entry) {
        entry = { name: keep ? `w${nextName++}` : '', columns: undefined }
        if (keep) this.#bySql.set(sql, entry)
        messages.push(serialize.parse({ name: entry.name, text: sql }))
      }
      prepared.push(entry)
      messages.push(serialize.bind({ statement: entry.name, values: values as Text[], valueMapper: asText }))
      if (!entry.columns) messages.push(DESCRIBE)
      messages.push(EXECUTE)
    }
    messages.push(SYNC)
    return Buffer.concat(messages)
  }

  forget(sql: string): void {
    this.#bySql.delete(sql)
  }
}
