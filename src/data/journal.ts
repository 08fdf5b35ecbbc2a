import { MAX_ATTEMPTS } from './retry.ts'
import type { CallTransaction } from './transaction.ts'
import type { EarlierRun } from './transaction.ts'
import { jsonText } from '../util/json.ts'
import type { RowChange } from '../changes/change.ts'
import { isTransient } from './failures.ts'
import { backOff } from './retry.ts'
import { isEngineError } from '../contract/errors.ts'

type Operation<T = unknown> = () => Promise<T>

interface Entry extends EarlierRun {
  readonly operation: Operation
  /** The JSON of its result, or the code of its error. */
  readonly answer: string
}

/** How far a time that the database sets may move beyond the time that has passed. */
const CLOCK_SLACK_MS = 2_000

/**
 * Gets a handler that must not run twice past a serialization failure. PostgreSQL also aborts transactions that only
 * touched the same index page, so most of these failures are false alarms. The journal keeps each read and write that
 * the handler asked for. After a failure it repeats them in a new transaction, and if each gives the answer that the
 * handler got, the handler could not have acted differently and carries on. Otherwise the conflict is real, and stands.
 */
export class Journal {
  readonly #tx: CallTransaction
  readonly #startedAtMs: number
  readonly #stillAllowed: () => Promise<boolean>
  readonly #entries: Entry[] = []
  #queue: Promise<unknown> = Promise.resolve()
  #restarts = 0
  #canRepeat = true
  /** `tx.statements` when the last operation ended. More than that means a statement that cannot be repeated. */
  #statements: number

  /** `stillAllowed` runs first in each new transaction: it asks the policies again, so that their reads are in it. */
  constructor(tx: CallTransaction, startedAtMs: number, stillAllowed: () => Promise<boolean>) {
    this.#tx = tx
    this.#startedAtMs = startedAtMs
    this.#stillAllowed = stillAllowed
    this.#statements = tx.statements
  }

  /** Operations run one at a time, so that they can be repeated in the same order. */
  perform<T>(operation: Operation<T>): Promise<T> {
    const result = this.#queue.then(() => this.#perform(operation))
    this.#queue = result.catch(() => {})
    return result
  }

  async #perform<T>(operation: Operation<T>): Promise<T> {
    const tx = this.#tx
    if (tx.statements !== this.#statements) this.#canRepeat = false
    for (;;) {
      const { entry, result } = await this.#run(operation)
      const conflict = tx.failure
      if (!conflict || !isTransient(conflict)) {
        this.#entries.push(entry)
        return result
      }
      if (this.#canRepeat && (await this.#recover())) continue
      this.#canRepeat = false
      throw (tx.failure = conflict)
    }
  }

  async #run<T>(operation: Operation<T>): Promise<{ entry: Entry; result: Promise<T> }> {
    const { changes } = this.#tx
    const from = changes.size
    const result = operation()
    const answer = await result.then(jsonText, (error: unknown) =>
      isEngineError(error) ? error.code : 'error',
    )
    this.#statements = this.#tx.statements
    return { entry: { operation, answer, from, isRecent: true, changes: changes.all.slice(from) }, result }
  }

  async #recover(): Promise<boolean> {
    while (++this.#restarts < MAX_ATTEMPTS && (await this.#tx.restart(backOff(this.#restarts)))) {
      const same = await this.#repeatAll().catch(() => false)
      if (!isTransient(this.#tx.failure)) return same
    }
    return false
  }

  async #repeatAll(): Promise<boolean> {
    const tx = this.#tx
    if (!(await this.#stillAllowed())) return false
    const movedTimes = new Map<string, string>()
    try {
      for (const first of this.#entries) {
        tx.earlierRun = () => first
        const { entry: again } = await this.#run(first.operation)
        for (const [index, change] of first.changes.entries())
          this.#noteMovedTimes(change, again.changes[index], movedTimes)
        const expected = first.answer.replace(/(?<=")\d{4}-[^"]+/g, (time) => movedTimes.get(time) ?? time)
        if (again.answer !== first.answer && again.answer !== expected) return false
      }
      return true
    } finally {
      tx.earlierRun = undefined
    }
  }

  /** A stamp, a default or a trigger that stores the present time stores a later one in the new transaction. */
  #noteMovedTimes(first: RowChange, again: RowChange | undefined, moved: Map<string, string>): void {
    const longestMs = Date.now() - this.#startedAtMs + CLOCK_SLACK_MS
    for (const { name, type } of first.table.columns) {
      const texts = [first.after?.[name], again?.after?.[name]]
      if (!type.kind.startsWith('timestamp') || texts[0] === first.before?.[name]) continue
      const [was = '', is = ''] = texts.map((text) => (text ? String(type.decode(text)) : ''))
      const shiftMs = Date.parse(is) - Date.parse(was)
      if (shiftMs >= 0 && shiftMs <= longestMs) moved.set(was, is)
    }
  }
}
