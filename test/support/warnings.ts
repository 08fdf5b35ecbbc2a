import { expect } from 'vitest'
import { onPostgres } from './database.ts'

/** Matches the standard error of a command that used the test database and had nothing to warn about. */
export const NO_WARNINGS = onPostgres ? '' : expect.stringMatching(/^Using the embedded database .*\n$/)
