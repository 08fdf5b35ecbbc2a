import type { Statement } from '../db/database.ts'
import { EngineError } from '../contract/errors.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { Database } from '../db/database.ts'

/** An idempotency key, scoped to its actor and subject, with the request that it stands for. */
export interface KeyedRequest {
  readonly keyHash: string
  readonly requestHash: string
}

export interface FirstResult {
  readonly callId: string
  readonly result: ToolResult
}

export class IdempotencyStore {
  readonly #db: Database
  readonly #table: string

  constructor(db: Database) {
    this.#db = db
    this.#table = db.table('idempotency')
  }

  /** The first call's result. Throws if the key was used for something else, or that call has not ended. */
  async find({ keyHash, requestHash }: KeyedRequest): Promise<FirstResult | undefined> {
    const [row] = await this.#db.query<{ request_hash: string; call_id: string; result: string | null }>(
      `SELECT request_hash, call_id, result FROM ${this.#table} WHERE key_hash = $1`,
      [keyHash],
    )
    if (!row) return undefined
    if (row.request_hash !== requestHash) {
      throw new EngineError('idempotency.mismatch', {
        message: 'This idempotency key was used for a call with other arguments.',
        hint: 'Use a new key for each new request.',
      })
    }
    if (row.result !== null) return { callId: row.call_id, result: JSON.parse(row.result) as ToolResult }
    throw new EngineError('idempotency.unfinished', {
      message:
        'A call with this idempotency key has started, but left no result: it is running, or was cut off.',
      hint: 'Try again shortly. If that does not help, check its effects before you use a new key.',
      details: { callId: row.call_id },
    })
  }

  /** The statement that takes the key. It fails where another call has it. */
  claim({ keyHash, requestHash }: KeyedRequest, callId: string, result?: ToolResult): Statement {
    return {
      sql: `INSERT INTO ${this.#table} (key_hash, request_hash, call_id, result) VALUES ($1, $2, $3, $4)`,
      values: [keyHash, requestHash, callId, result ? JSON.stringify(result) : null],
    }
  }

  /** The statement that adds the result to a key that was taken without one. */
  finish({ keyHash }: KeyedRequest, result: ToolResult): Statement {
    const sql = `UPDATE ${this.#table} SET result = $2 WHERE key_hash = $1 AND result IS NULL`
    return { sql, values: [keyHash, JSON.stringify(result)] }
  }

  async release({ keyHash }: KeyedRequest): Promise<void> {
    await this.#db.query(`DELETE FROM ${this.#table} WHERE key_hash = $1`, [keyHash])
  }
}
