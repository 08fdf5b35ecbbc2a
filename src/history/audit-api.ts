import { sourceIn } from '../audit/stored-event.ts'
import type { Viewers } from '../grants/viewer.ts'
import { checkpoint } from '../audit/seal.ts'
import { parseTime } from '../audit/time.ts'
import type { Catalog } from '../catalog/model.ts'
import type { AuditPage, AuditQuery } from '../contract/audit.ts'
import type { Settings } from '../contract/config.ts'
import { EngineError, type ErrorCode, invalidRequest, missingScope } from '../contract/errors.ts'
import type { AuditApi, AuditReader, ReadOptions, UndoResult } from '../contract/audit-api.ts'
import type { Executor } from '../contract/executor.ts'
import type { Caller } from '../contract/identity.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Database, Queryable } from '../db/database.ts'
import { hasScope } from '../util/identity.ts'
import { errorOf } from '../util/tool-result.ts'
import { AuditLogReader } from './query/audit-reader.ts'

export interface AuditDependencies {
  readonly db: Database
  readonly catalog: Catalog
  readonly viewers: Viewers
  readonly settings: Settings
  readonly executor: () => Executor
}

/** A call reads through its own transaction, since the embedded database has one connection. */
type InCallOptions = ReadOptions & { readonly db?: Queryable }

const UNDO_NAMES: Readonly<Record<string, string>> = { callId: 'call_id', runId: 'run_id', dryRun: 'dry_run' }

/** Unknown names are passed on, so that the tool refuses a misspelt `dryRun` instead of running a real undo. */
function undoArguments(request: Parameters<AuditApi['undo']>[0]): JsonObject {
  const given = Object.entries(typeof request === 'string' ? { callId: request } : (request ?? {}))
  return Object.fromEntries(
    given
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => [
        UNDO_NAMES[name] ?? name,
        value instanceof Date ? parseTime(value, name) : value,
      ]),
  )
}

/** `engine.audit`. Rarely used operations are imported on first use. */
export function createAuditApi(
  dependencies: AuditDependencies,
): AuditApi & { query(query: AuditQuery | undefined, options: InCallOptions): Promise<AuditPage> } {
  const { db, catalog, viewers, settings, executor } = dependencies

  function reader({ subject, db: tx }: InCallOptions = {}): AuditLogReader {
    const source = sourceIn(db, tx ?? db)
    return new AuditLogReader({ db: source, catalog, settings }, subject && viewers(subject))
  }

  function readerFor(caller: Caller): AuditLogReader {
    if (caller.actor.type === 'anonymous') {
      throw new EngineError('auth.unauthorized', { message: 'Reading the audit needs a credential.' })
    }
    if (!hasScope(caller, 'records:read')) throw missingScope('records:read')
    return reader({ subject: caller.subject })
  }

  return {
    query: (query?: AuditQuery, options?: InCallOptions) => reader(options).query(query),
    history: (object, id, options) => reader(options).history(object, id, options),
    asOf: (object, id, time, options) => reader(options).asOf(object, id, time),
    stats: (query) => reader().stats(query),
    sealStatus: () => reader().sealStatus(),
    as: (caller): AuditReader => ({
      query: async (...args) => readerFor(caller).query(...args),
      history: async (...args) => readerFor(caller).history(...args),
      asOf: async (...args) => readerFor(caller).asOf(...args),
      stats: async (...args) => readerFor(caller).stats(...args),
      sealStatus: async () => readerFor(caller).sealStatus(),
    }),

    async undo(request, options) {
      if (!options?.subject) {
        throw invalidRequest(
          'An undo runs under the grants of a subject.',
          'Call undo(request, { subject }).',
        )
      }
      const result = await executor().execute('undo_changes', undoArguments(request), options)
      const error = errorOf(result)
      if (error) {
        const { code, message, hint, ...details } = error
        throw new EngineError(code as ErrorCode, { message, hint, details })
      }
      const [{ text }] = result.content as [{ type: 'text'; text: string }]
      return { ...(JSON.parse(text) as Omit<UndoResult, 'callId'>), callId: result.callId }
    },

    checkpoint: () => checkpoint(db),
    verify: async (options) => (await import('../audit/verify.ts')).verify(db, options),
    prune: async (options) => (await import('../audit/prune.ts')).prune(db, options),
    async *export({ format, onProgress, ...filter } = {}) {
      const { exportEvents } = await import('./query/export.ts')
      yield* exportEvents(dependencies, await reader().eventFilter(filter), { format, onProgress })
    },
    redact: async (object, id, options) =>
      (await import('./erasure/redact.ts')).redact(dependencies, reader().target(object), id, options),
    backtest: async (policies, range) =>
      (await import('./backtest/backtest.ts')).backtest(dependencies, executor(), policies, range),
  }
}
