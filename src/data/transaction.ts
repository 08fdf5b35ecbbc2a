import type { AuditLog } from '../audit/append.ts'
import type { Catalog } from '../catalog/model.ts'
import { ChangeSet } from '../changes/change-set.ts'
import type { Settings } from '../contract/config.ts'
import type { EnqueuedJob } from '../contract/data.ts'
import { EngineError } from '../contract/errors.ts'
import type { Principal } from '../contract/identity.ts'
import type { Mask } from '../contract/policy.ts'
import type {
  Database,
  Queryable,
  QueryOptions,
  Text,
  TextRow,
  Transaction,
  TransactionOptions,
} from '../db/database.ts'
import type { View } from '../grants/view.ts'
import type { Viewer, Viewers } from '../grants/viewer.ts'
import { explainFailure } from './failures.ts'
import { hasHooks, type HookRunner } from './hooks/hook-runner.ts'

/** What every transaction of one catalog shares. */
export interface DataRuntime {
  readonly db: Database
  readonly catalog: Catalog
  readonly viewers: Viewers
  readonly audit: AuditLog
  readonly hooks: HookRunner | undefined
  readonly settings: Settings
}

/** A row that was asked for by its id, as it was answered; null when there was none. */
export interface FetchedRow {
  readonly view: View
  readonly key: readonly Text[]
  readonly json: string | null
  /** How many changes the transaction had made by then. */
  readonly changesBefore: number
}

interface Savepoint {
  readonly name: string
  readonly changes: number
  readonly jobs: number
}

/** Comes once all promises that can settle have done so, and before any statement leaves. */
const endOfTurn = () => new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)))

/** One attempt at one call: a serializable transaction, opened at first use, and all that was done in it. */
export class CallTransaction implements Queryable {
  readonly runtime: DataRuntime
  readonly viewer: Viewer
  /** Undefined outside a call, where no `through` grant applies. */
  readonly tool: string | undefined
  readonly changes = new ChangeSet()
  readonly jobs: EnqueuedJob[] = []
  readonly fetched: FetchedRow[] = []
  /** All that the handler was given, each with how many changes had been made by then. */
  readonly answers: { readonly value: unknown; readonly changesBefore: number }[] = []
  /** Set once the policies have spoken. */
  mask: Mask | undefined
  /** Whether the caller writes the queries, as with built-in tools, and so may not probe masked fields. */
  callerQueries = false
  /** What left the transaction unfit to commit, even if the handler caught it. */
  failure: EngineError | undefined
  /** Called as the transaction opens, ahead of its first statement. */
  onBegin: (() => void) | undefined
  #open: Transaction | undefined
  #standalone: QueryOptions | undefined
  #isolation: TransactionOptions['isolation']
  #ended = false

  constructor(runtime: DataRuntime, subject: Principal, tool?: string) {
    this.runtime = runtime
    this.viewer = runtime.viewers(subject)
    this.tool = tool
  }

  get started(): boolean {
    return this.#open !== undefined
  }

  /** Whether its reads run outside any transaction. */
  get standalone(): boolean {
    return this.#standalone !== undefined
  }

  /** For work that only reads: if no transaction is open yet, none will be. */
  readWithoutTransaction(options: QueryOptions = {}): void {
    if (!this.#open) this.#standalone = options
  }

  /**
   * For work that decides nothing from what it reads, except from rows that it locks. Writers of one row then take
   * turns, where serializable ones would each be rolled back by the one before. A hook may read anything.
   */
  writeUnderLocks(objects: readonly unknown[]): void {
    if (!objects.some((name) => hasHooks(this.runtime.hooks, String(name))))
      this.#isolation = 'read committed'
  }

  query<Row = TextRow>(sql: string, values?: readonly Text[], options?: QueryOptions): Promise<Row[]> {
    return this.run(undefined, sql, values, options)
  }

  /** Like `query`, with failures explained in terms of what `view` shows. */
  async run<Row = TextRow>(
    view: View | undefined,
    sql: string,
    values?: readonly Text[],
    options?: QueryOptions,
  ): Promise<Row[]> {
    this.assertUsable()
    try {
      if (this.#standalone) return await this.runtime.db.query<Row>(sql, values, options ?? this.#standalone)
      if (!this.#open) {
        this.#open = this.runtime.db.begin({ isolation: this.#isolation })
        this.onBegin?.()
      }
      return await this.#open.query<Row>(sql, values, options)
    } catch (error) {
      throw this.fail(explainFailure(error, this.viewer, view))
    }
  }

  assertUsable(): void {
    if (this.failure) throw this.failure
    if (!this.#ended) return
    throw new EngineError('tool.failed', {
      message: 'This call has ended, and its data access with it.',
      hint: 'Await every read and write before the handler returns.',
    })
  }

  /** Dooms the transaction. Answers with the first failure, since later ones only follow from it. */
  fail(error: EngineError): EngineError {
    this.failure ??= error
    return this.failure
  }

  /** Refuses before a write that would take the call past its limit of changed rows. */
  reserve(rows: number): void {
    const limit = this.runtime.settings.limits.changedRows
    if (this.changes.size + rows <= limit) return
    throw new EngineError('data.tooManyRows', {
      message: `This call would change more than ${limit} rows (limits.changedRows).`,
      hint: 'Split the work into smaller calls.',
    })
  }

  /** Marks the present state. The statement travels with the next one, whose failure would also report its own. */
  savepoint(name: string): Savepoint {
    this.query(`SAVEPOINT ${name}`).catch(() => {})
    return { name, changes: this.changes.size, jobs: this.jobs.length }
  }

  /** Returns to a mark, which also clears a failure since then. */
  async rollbackTo({ name, changes, jobs }: Savepoint): Promise<void> {
    const { failure } = this
    this.failure = undefined
    try {
      await this.query(`ROLLBACK TO ${name}`)
    } catch (error) {
      this.failure = failure ?? this.failure
      throw failure ?? error
    }
    this.changes.truncate(changes)
    this.jobs.length = jobs
  }

  /** Commits. The statements that `last` starts travel with the COMMIT. */
  async commit(last: (tx: Queryable) => Promise<unknown>): Promise<void> {
    this.assertUsable()
    this.#ended = true
    this.#open ??= this.runtime.db.begin({ isolation: this.#isolation })
    const sent = last(this.#open)
    // The server skips the COMMIT after a statement that it refuses, but cannot know of one that failed to be made.
    await Promise.race([sent, endOfTurn()])
    const outcomes = await Promise.allSettled([sent, this.#open.commit()])
    for (const outcome of outcomes) {
      if (outcome.status === 'rejected') throw this.fail(explainFailure(outcome.reason, this.viewer))
    }
  }

  async rollback(): Promise<void> {
    this.#ended = true
    await this.#open?.rollback()
  }
}
