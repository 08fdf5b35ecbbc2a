import type { Limits } from '../contract/limits.ts'
import type { TransactionOptions } from './database.ts'
import { quoteText } from './sql.ts'

const FORMS = {
  DateStyle: 'ISO, YMD',
  IntervalStyle: 'postgres',
  TimeZone: 'UTC',
  extra_float_digits: '3',
  lc_monetary: 'C',
  bytea_output: 'hex',
  client_encoding: 'UTF8',
  standard_conforming_strings: 'on',
  array_nulls: 'on',
  jit: 'off',
}

function timeouts(limits: Limits) {
  return {
    statement_timeout: limits.statementTimeoutMs,
    lock_timeout: limits.lockTimeoutMs,
    // Frees the locks of an engine that froze or lost its network in the middle of a call.
    idle_in_transaction_session_timeout: Math.min(Math.max(2 * limits.callTimeoutMs, 60_000), 2 ** 31 - 1),
  }
}

/**
 * SQL that fixes the output formats and sets any timeouts. `local` is an SQL boolean: true limits them to one
 * transaction.
 */
export function pinSettingsSql(limits: Limits | undefined, local: string): string {
  const settings = { ...FORMS, ...(limits && timeouts(limits)) }
  return Object.entries(settings)
    .map(([name, value]) => `pg_catalog.set_config('${name}', ${quoteText(String(value))}, ${local})`)
    .join(', ')
}

export const LIFT_TIMEOUTS = ['statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout'].map(
  (name) => ({ sql: `SET LOCAL ${name} = 0` }),
)

const begin = (isolation: string) => ({
  write: { sql: `BEGIN ISOLATION LEVEL ${isolation}` },
  read: { sql: `BEGIN ISOLATION LEVEL ${isolation} READ ONLY` },
})

const BEGIN = {
  serializable: begin('SERIALIZABLE'),
  'repeatable read': begin('REPEATABLE READ'),
  'read committed': begin('READ COMMITTED'),
}

export function beginStatement({ isolation = 'serializable', readOnly }: TransactionOptions) {
  return BEGIN[isolation][readOnly ? 'read' : 'write']
}
