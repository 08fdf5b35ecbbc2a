import pg from 'pg'
import { EngineError } from '../contract/errors.ts'

/** The error that PostgreSQL reported, if any. Such a statement certainly did not commit. */
export function sqlErrorOf(error: unknown): pg.DatabaseError | undefined {
  return error instanceof pg.DatabaseError ? error : undefined
}

export function unavailable(cause: unknown): EngineError {
  return new EngineError('engine.unavailable', {
    message: 'The database cannot be reached.',
    hint: 'Try again shortly.',
    cause,
  })
}

export function outcomeUnknown(cause: unknown): EngineError {
  return new EngineError('engine.outcomeUnknown', {
    message: 'The database did not confirm the commit, so the change may or may not have been stored.',
    hint: 'Repeat the call with the same idempotency key, or read the data before trying again.',
    cause,
  })
}

export function poolExhausted(waitedMs: number): EngineError {
  return new EngineError('engine.overloaded', {
    message: `No database connection came free within ${waitedMs} ms (database.poolSize).`,
    hint: 'Try again shortly.',
    details: { retryAfterMs: 1_000 },
  })
}

/** A prepared statement no longer fits the tables, or the server has forgotten it. */
export function isStaleStatement(error: pg.DatabaseError): boolean {
  return error.code === '26000' || (error.code === '0A000' && error.routine === 'RevalidateCachedQuery')
}
