import type { NewEvent } from '../audit/event.ts'
import { send } from '../db/database.ts'
import type { Statement } from '../db/database.ts'
import { rowEvents } from '../changes/events.ts'
import type { RowChange } from '../changes/change.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { EventOrigin } from '../audit/event.ts'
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

/** What a search or a sum gave a handler. */
export interface Search {
  readonly json: string
  readonly changesBefore: number
}

/** The changes that an earlier run of the same work made, from position `from` of its change set on. */
export interface EarlierRun {
  readonly changes: readonly RowChange[]
  readonly from: number
  /** It was part of this very call, so no sequence can have been set back since. */
  readonly isRecent?: true
}

interface Savepoint {
  readonly name: string
  readonly changes: number
}

export function callEnded(): EngineError {
  return new EngineError('tool.failed', {
    message: 'This call has ended, and its data access with it.',
    hint: 'Await every read and write before the handler returns.',
  })
}

/** One attempt at one call: a serializable transaction, opened at first use, and all that was done in it. */
export class CallTransaction implements Queryable {
  readonly runtime: DataRuntime
  readonly viewer: Viewer
  /** Undefined outside a call, where no `through` grant applies. */
  readonly tool: string | undefined
  readonly changes = new ChangeSet()
  readonly jobs: EnqueuedJob[] = []
  readonly fetched: FetchedRow[] = []
  /** All that a handler, a hook or a policy has read, for the redactor to find secrets in. */
  readonly answers: unknown[] = []
  /** Kept only for a call that may need a preview. */
  searches: Search[] | undefined
  /** Set once the policies have been asked. */
  mask: Mask | undefined
  /** Whether the caller writes the queries, as with built-in tools, and so may not probe masked fields. */
  callerQueries = false
  /** What left the transaction unfit to commit, even if the handler caught it. */
  failure: EngineError | undefined
  /** Called as the transaction opens, ahead of its first statement. */
  onBegin: (() => void) | undefined
  /** The run, if any, whose keys new rows should get again. */
  earlierRun: (() => MaybePromise<EarlierRun | undefined>) | undefined
  /** Whether a new row got its key from that run. */
  pinnedKeys = false
  /** How many statements have been sent. */
  statements = 0
  #open: Transaction | undefined
  #standalone: QueryOptions | undefined
  #isolation: TransactionOptions['isolation']
  #state: 'open' | 'committing' | 'ended' = 'open'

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
    this.statements++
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

  noteAnswer<T>(answer: T): T {
    this.answers.push(answer)
    return answer
  }

  assertUsable(): void {
    if (this.failure) throw this.failure
    if (this.#state !== 'open') throw callEnded()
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
    return { name, changes: this.changes.size }
  }

  /** Returns to a mark, which also clears a failure since then. */
  async rollbackTo({ name, changes }: Savepoint): Promise<void> {
    const { failure } = this
    this.failure = undefined
    try {
      await this.query(`ROLLBACK TO ${name}`)
    } catch (error) {
      this.failure = failure ?? this.failure
      throw failure ?? error
    }
    this.changes.truncate(changes)
  }

  /**
   * Commits with an audit event for each change, followed by `events` and `statements`. All of them are built before
   * any is sent, and travel with the COMMIT, which the server skips if one fails.
   */
  async commit(
    origin: EventOrigin,
    events: readonly NewEvent[] = [],
    statements: readonly Statement[] = [],
  ): Promise<void> {
    this.assertUsable()
    const { db, audit } = this.runtime
    const all = [
      ...audit.statements([...rowEvents(this.runtime, origin, this.changes.all), ...events]),
      ...statements,
    ]
    this.#state = 'committing'
    const open = (this.#open ??= db.begin({ isolation: this.#isolation }))
    const sent = all.map((statement) => send(open, statement))
    for (const outcome of await Promise.allSettled([...sent, open.commit()])) {
      if (outcome.status === 'rejected') throw this.fail(explainFailure(outcome.reason, this.viewer))
    }
  }

  async rollback(): Promise<void> {
    this.#state = 'ended'
    await this.#open?.rollback()
  }

  /** After a conflict: rolls back, waits for `pause`, and starts afresh. Answers false if the call ended meanwhile. */
  async restart(pause: Promise<void>): Promise<boolean> {
    await Promise.all([this.#open?.rollback(), pause])
    if (this.#state === 'ended') return false
    this.#state = 'open'
    this.#open = undefined
    this.failure = undefined
    this.changes.truncate(0)
    return true
  }
}
