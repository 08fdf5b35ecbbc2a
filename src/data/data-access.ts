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

export function missingScope(requiredScope: string): EngineError {
  return new EngineError('auth.insufficientScope', {
    message: `This needs the scope "${requiredScope}", which the credential does not hold.`,
    details: { requiredScope },
  })
}

function reads(
  open: (options: AccessOptions, known: readonly string[]) => Reader,
  seen: <T>(result: T) => T,
): DataReader {
  return {
    find: async (object: string, query: Query = {}, options: AccessOptions = {}) =>
      seen(await find(open(options, []), object, query)),
    async findOne(
      object: string,
      id: unknown,
      query: AccessOptions & Pick<Query, 'fields' | 'include'> = {},
      access?: AccessOptions,
    ) {
      const options = access ? { ...query, ...access } : query
      const reader = open(options, ['fields', 'include'])
      return id === undefined || id === null ? null : seen(await findOne(reader, object, id, options))
    },
    async aggregate(object: string, aggregation: Aggregation, options: AccessOptions = {}) {
      const reader = open(options, [])
      return seen(await aggregate(reader, object, aggregation, reader.tx.runtime.settings.limits.findRows))
    },
  } as DataReader
}

/** A policy's data access: read-only, with every field of the subject's rows, or of the whole tenant. */
export function policyAccess(tx: CallTransaction): DataReader {
  const open = (options: AccessOptions, known: readonly string[]): Reader => {
    checkOptions(tx, options, ['subject', 'all', ...known])
    return {
      tx,
      viewer: tx.runtime.viewers(tx.viewer.subject, options.all ? 'tenant' : 'policy'),
    }
  }
  return reads(open, (result) => result)
}

/** The subject's own way to a transaction's data: a handler's, or a hook's at some depth. */
export class SubjectAccess implements Writer {
  readonly tx: CallTransaction
  /** The masked values that were read, for the call's result to be checked against. */
  readonly maskedValues: unknown[] = []
  /** Undefined where the tool's own `requiredScope` stands in for the record scopes. */
  readonly #scopes: readonly string[] | undefined
  readonly #depth: number
  #writing: Promise<unknown> = Promise.resolve()

  constructor(tx: CallTransaction, scopes?: readonly string[], depth = 0) {
    this.tx = tx
    this.#scopes = scopes
    this.#depth = depth
  }

  holds(scope: string): boolean {
    return !this.#scopes || hasScope({ scopes: this.#scopes }, scope)
  }

  hookAccess(): DataAccess {
    if (this.#depth < MAX_HOOK_DEPTH)
      return new SubjectAccess(this.tx, undefined, this.#depth + 1).dataAccess()
    throw new EngineError('hook.failed', {
      message: `Hooks set each other off more than ${MAX_HOOK_DEPTH} levels deep.`,
      hint: 'An operator must break the loop between them.',
    })
  }

  reader(): Reader {
    if (!this.holds('records:read')) throw missingScope('records:read')
    const { tx } = this
    return { tx, viewer: tx.viewer, unprobed: tx.callerQueries ? tx.mask : undefined }
  }

  /** Writes run one at a time, so that none comes between another's lock and its statement. */
  write<T>(work: () => Promise<T>): Promise<T> {
    const { tx } = this
    const result = this.#writing.then(async () => {
      if (!this.holds('records:write')) throw missingScope('records:write')
      const changed = tx.changes.size
      try {
        return await work()
      } catch (error) {
        // Rows were written on the way, so the call must not commit even if the handler carries on.
        if (tx.changes.size > changed) tx.fail(explainFailure(error, tx.viewer))
        throw error
      }
    })
    this.#writing = result.catch(() => {})
    return result
  }

  /** Resolves once every write that was started has ended. */
  async settled(): Promise<void> {
    let last: Promise<unknown>
    do {
      last = this.#writing
      await last
    } while (last !== this.#writing)
  }

  /** `onWrite` hears of each write as it is asked for. */
  dataAccess(onWrite?: () => void): DataAccess {
    const { tx } = this
    const write = <T>(options: AccessOptions, known: readonly string[], work: () => Promise<T>) =>
      this.write(() => {
        checkOptions(tx, options, known)
        onWrite?.()
        return work()
      })
    const view = (object: string) => viewNamed(tx.viewer, object)
    const written = (object: string, [row = {}]: Row[]): Row =>
      this.holds('records:read')
        ? this.seen(row)
        : Object.fromEntries(view(object).object.key.map(({ name }) => [name, row[name]]))
    const open = (options: AccessOptions, known: readonly string[]) => {
      checkOptions(tx, options, ['subject', ...known])
      return this.reader()
    }
    return {
      ...reads(open, (result) => this.seen(result)),
      create: (object: string, data: unknown, options: AccessOptions = {}) =>
        write(options, ['subject'], async () =>
          written(object, await createRecords(this, view(object), [{ data }])),
        ),
      update: (
        object: string,
        id: unknown,
        changes: unknown,
        options: AccessOptions & { ifMatch?: Row } = {},
      ) =>
        write(options, ['subject', 'ifMatch'], async () => {
          const update = readUpdate(tx, view(object), id, changes, options.ifMatch)
          return written(object, await updateRecords(this, view(object), [update]))
        }),
      delete: (object: string, id: unknown, options: AccessOptions = {}) =>
        write(options, ['subject'], async () => {
          await deleteRecords(this, view(object), [{ key: keyOf(view(object).object, id) }])
          return { deleted: true as const }
        }),
    } as DataAccess
  }

  seen<T>(result: T): T {
    const { mask, answers, changes } = this.tx
    answers.push({ value: result, changesBefore: changes.size })
    if (mask) for (const [, value] of valuesUnder(result, mask)) this.maskedValues.push(value)
    return result
  }
}
