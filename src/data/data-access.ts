import { isObject } from '../util/json.ts'
import type { Journal } from './journal.ts'
import { callEnded } from './transaction.ts'
import { jsonText } from '../util/json.ts'
import { isEngineError, missingScope } from '../contract/errors.ts'
import type { View } from '../grants/view.ts'
import { viewNamed } from '../grants/viewer.ts'
import type { AccessOptions, Aggregation, DataAccess, DataReader, Query, Row } from '../contract/data.ts'
import { EngineError } from '../contract/errors.ts'
import type { Principal } from '../contract/identity.ts'
import { hasScope } from '../util/identity.ts'
import { valuesUnder } from '../visibility/masked-keys.ts'
import { aggregate } from './read/aggregate.ts'
import { createRecords } from './write/create.ts'
import { deleteRecords } from './write/delete.ts'
import { explainFailure } from './failures.ts'
import { find } from './read/find.ts'
import { findOne } from './read/find-one.ts'
import { checkKeys } from './read/query-checks.ts'
import type { Reader } from './read/reader.ts'
import { keyOf } from './record-id.ts'
import type { CallTransaction } from './transaction.ts'
import { readUpdate, updateRecords } from './write/update.ts'
import type { Writer } from './write/writer.ts'

const MAX_HOOK_DEPTH = 8

type Author = 'engine' | 'handler'

/** An operation may run later, or again, by when a handler may have reused the object that it passed. */
function plainCopy<T>(given: T): T {
  return isObject(given) ? { ...given } : given
}

function isSameSubject(a: Principal, b: Principal): boolean {
  const facts = ({ id, roles, teamId, tenantId, attributes }: Principal) =>
    JSON.stringify([id, roles, teamId, tenantId, attributes])
  return a === b || facts(a) === facts(b)
}

function checkOptions({ viewer }: CallTransaction, options: AccessOptions, known: readonly string[]): void {
  checkKeys(options, known, 'The last argument')
  if (options.subject === undefined || isSameSubject(options.subject, viewer.subject)) return
  throw new EngineError('data.forbidden', {
    message: 'Inside a call, data is reached only as the subject of that call.',
    hint: 'Pass ctx.subject, or leave it out.',
  })
}

/** Runs one read. `isSearch` is false for a lone row fetched by its id. */
type RunRead = <T>(read: () => Promise<T>, isSearch: boolean) => Promise<T>

function reads(open: (options: AccessOptions, known: readonly string[]) => Reader, run: RunRead): DataReader {
  return {
    find(object: string, given: Query = {}, options: AccessOptions = {}) {
      const query = plainCopy(given)
      return run(async () => find(open(options, []), object, query), true)
    },
    findOne(
      object: string,
      id: unknown,
      query: AccessOptions & Pick<Query, 'fields' | 'include'> = {},
      access?: AccessOptions,
    ) {
      const options = access ? { ...query, ...access } : query
      return run(async () => {
        const reader = open(options, ['fields', 'include'])
        return id === undefined || id === null ? null : findOne(reader, object, id, options)
      }, options?.include !== undefined)
    },
    aggregate(object: string, given: Aggregation, options: AccessOptions = {}) {
      const aggregation = plainCopy(given)
      return run(async () => {
        const reader = open(options, [])
        return aggregate(reader, object, aggregation, reader.tx.runtime.settings.limits.findRows)
      }, true)
    },
  } as DataReader
}

/** A policy's data access: read-only, with every field of the subject's rows, or of the whole tenant. */
export function policyAccess(tx: CallTransaction): DataReader {
  const open = (options: AccessOptions, known: readonly string[]): Reader => {
    checkOptions(tx, options, ['subject', 'all', ...known])
    return { tx, viewer: tx.runtime.viewers(tx.viewer.subject, options.all ? 'tenant' : 'policy') }
  }
  return reads(open, async (read) => tx.noteAnswer(await read()))
}

/** The subject's own way to a transaction's data: a handler's, or a hook's at some depth. */
export class SubjectAccess implements Writer {
  readonly tx: CallTransaction
  /** The masked values that were read through it. */
  readonly maskedValues: unknown[] = []
  /** Set for a handler that must not run twice. */
  journal: Journal | undefined
  /** How many `withTx` have not ended yet. */
  openLevels = 0
  /** Undefined where the tool's own `requiredScope` stands in for the record scopes. */
  readonly #scopes: readonly string[] | undefined
  readonly #depth: number
  readonly #authors = new WeakMap<object, Author>()
  #writing: Promise<unknown> = Promise.resolve()
  #closed = false

  constructor(tx: CallTransaction, scopes?: readonly string[], parent?: SubjectAccess) {
    this.tx = tx
    this.#scopes = scopes
    this.#depth = parent ? parent.#depth + 1 : 0
  }

  holds(scope: string): boolean {
    return !this.#scopes || hasScope({ scopes: this.#scopes }, scope)
  }

  async asHook<T>(run: (dataAccess: DataAccess) => T): Promise<Awaited<T>> {
    if (this.#depth === MAX_HOOK_DEPTH) {
      throw new EngineError('hook.failed', {
        message: `Hooks set each other off more than ${MAX_HOOK_DEPTH} levels deep.`,
        hint: 'An operator must break the loop between them.',
      })
    }
    const access = new SubjectAccess(this.tx, undefined, this)
    return await this.tx.changes.attribute({ cause: 'hook' }, async () => {
      try {
        return await run(access.dataAccess())
      } finally {
        await access.close()
      }
    })
  }

  reader(): Reader {
    if (!this.holds('records:read')) throw missingScope('records:read')
    const { tx } = this
    return { tx, viewer: tx.viewer, unprobed: tx.callerQueries ? tx.mask : undefined }
  }

  /** Runs an operation on the transaction. With a journal, it may run again after a conflict. */
  perform<T>(operation: () => Promise<T>): Promise<T> {
    return (this.journal ? this.journal.perform(operation) : operation()).catch((error: unknown) => {
      throw this.raise(error)
    })
  }

  /** Notes an error as the engine's own, on its way to a handler. */
  raise(error: unknown): unknown {
    this.authorOf(error, 'engine')
    return error
  }

  /** Who worded an error. Where it is first seen decides: `presumed` is recorded for one that is new. */
  authorOf(error: unknown, presumed: Author): Author {
    if (!isEngineError(error)) return 'engine'
    const author = this.#authors.get(error) ?? presumed
    this.#authors.set(error, author)
    return author
  }

  async read<T>(read: () => Promise<T>, isSearch: boolean): Promise<T> {
    const result = await this.perform(read)
    if (isSearch) this.tx.searches?.push({ json: jsonText(result), changesBefore: this.tx.changes.size })
    return this.#seen(result)
  }

  /** Writes run one at a time, so that none comes between another's lock and its statement. */
  write<T>(work: () => Promise<T>): Promise<T> {
    const { tx } = this
    const guarded = async () => {
      if (!this.holds('records:write')) throw missingScope('records:write')
      const changed = tx.changes.size
      try {
        return await work()
      } catch (error) {
        // Rows were written on the way, so the call must not commit even if the handler carries on.
        if (tx.changes.size > changed) tx.fail(explainFailure(error, tx.viewer))
        throw error
      }
    }
    const result = this.#writing.then(() => {
      this.assertOpen()
      return this.perform(guarded)
    })
    this.#writing = result.catch(() => {})
    return result
  }

  /** Resolves once every write that was started has ended. With `close`, no other can start from that moment on. */
  async settled(close = false): Promise<void> {
    let last: Promise<unknown>
    do {
      last = this.#writing
      await last
    } while (last !== this.#writing)
    this.#closed ||= close
  }

  /** A write that a handler did not await must not land after the review, or without its event. */
  close(): Promise<void> {
    return this.settled(true)
  }

  assertOpen(): void {
    if (this.tx.failure) throw this.raise(this.tx.failure)
    if (this.#closed) throw callEnded()
  }

  /** `onWrite` hears of each write as it is asked for. */
  dataAccess(onWrite?: () => void): DataAccess {
    const { tx } = this
    const write = <T>(
      object: string,
      options: AccessOptions,
      known: string[],
      work: (view: View) => Promise<T>,
    ) => {
      onWrite?.()
      return this.write(() => {
        checkOptions(tx, options, ['subject', ...known])
        return work(viewNamed(tx.viewer, object))
      })
    }
    const shown = ({ object }: View, [row = {}]: Row[]): Row =>
      this.holds('records:read') ? row : Object.fromEntries(object.key.map(({ name }) => [name, row[name]]))
    const open = (options: AccessOptions, known: readonly string[]) => {
      checkOptions(tx, options, ['subject', ...known])
      return this.reader()
    }
    return {
      ...reads(open, (read, isSearch) => this.read(read, isSearch)),
      create: async (object: string, given: unknown, options: AccessOptions = {}) => {
        const data = plainCopy(given)
        const create = async (view: View) => shown(view, await createRecords(this, view, [{ data }]))
        return this.#seen(await write(object, options, [], create))
      },
      update: async (
        object: string,
        id: unknown,
        given: unknown,
        options: AccessOptions & { ifMatch?: Row } = {},
      ) => {
        const changes = plainCopy(given)
        const update = async (view: View) =>
          shown(view, await updateRecords(this, view, [readUpdate(tx, view, id, changes, options.ifMatch)]))
        return this.#seen(await write(object, options, ['ifMatch'], update))
      },
      delete: (object: string, id: unknown, options: AccessOptions = {}) =>
        write(object, options, [], async (view) => {
          await deleteRecords(this, view, [{ key: keyOf(view.object, id) }])
          return { deleted: true as const }
        }),
    } as DataAccess
  }

  #seen<T>(result: T): T {
    const { mask } = this.tx
    this.tx.noteAnswer(result)
    if (mask) for (const [, value] of valuesUnder(result, mask)) this.maskedValues.push(value)
    return result
  }
}
