import type { PGlite } from '@electric-sql/pglite'

/** The exit status that PGlite uses to report an ordinary SQL error from WebAssembly. */
const SQL_ERROR = 100

/**
 * PGlite swallows any other exception, such as a JavaScript stack overflow or a fatal error. It then skips the
 * message and continues, or hangs, in an unknown state. This makes the round trip fail instead, before any COMMIT.
 */
export function failOnCrash({ Module: module }: PGlite, onCrash: () => void): void {
  const step = module._PostgresMainLoopOnce
  module._PostgresMainLoopOnce = () => {
    try {
      step()
    } catch (cause) {
      if ((cause as { status?: number }).status === SQL_ERROR) throw cause
      onCrash()
      // PGlite calls this recovery function outside its own catch block, so an error thrown from it reaches us.
      module._PostgresMainLongJmp = () => {
        throw new Error('The embedded database crashed.', { cause })
      }
      throw Object.assign(new Error('crashed'), { status: SQL_ERROR })
    }
  }
}
