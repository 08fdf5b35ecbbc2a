import type { PGlite } from '@electric-sql/pglite'

/** The exit status by which PGlite carries an ordinary SQL error out of WebAssembly. */
const SQL_ERROR = 100

/**
 * PGlite swallows every other exception (the host's stack overflowing, a fatal error), skips the message
 * and carries on, or spins, in an unknown state. This makes the round fail instead, before any later COMMIT.
 */
export function failOnCrash({ Module: module }: PGlite, onCrash: () => void): void {
  const step = module._PostgresMainLoopOnce
  module._PostgresMainLoopOnce = () => {
    try {
      step()
    } catch (cause) {
      if ((cause as { status?: number }).status === SQL_ERROR) throw cause
      onCrash()
      // Its recovery from SQL errors is the one call that it makes outside its own catch.
      module._PostgresMainLongJmp = () => {
        throw new Error('The embedded database crashed.', { cause })
      }
      throw Object.assign(new Error('crashed'), { status: SQL_ERROR })
    }
  }
}
