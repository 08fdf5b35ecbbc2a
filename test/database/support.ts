import { DEFAULT_LIMITS } from '../../src/contract/limits.ts'
import { openDatabase } from '../../src/db/open.ts'

const ignore = () => {}

export const silentLog = { debug: ignore, info: ignore, warn: ignore, error: ignore }

export function open(databaseUrl: string, { database = {}, systemSchema, limits = {} }: any = {}) {
  return openDatabase(
    { databaseUrl, database, systemSchema, limits: { ...DEFAULT_LIMITS, ...limits } },
    silentLog,
  )
}

/** The SQLSTATE or engine code that a promise rejects with. */
export const codeOf = (promise: Promise<unknown>) =>
  promise.then(
    () => 'no error',
    (error) => error.code ?? error,
  )
