import { CommandError } from '../command-error.ts'
import { sep } from 'node:path'
import { CONFIG_SOURCE } from '../../config/settings.ts'
import { isEngineError, messageOf } from '../../contract/errors.ts'
import { StartupError } from '../../contract/problems.ts'
import { findConfigFile } from '../../config/project-files.ts'

/** Formats an error for the terminal. Only an unexpected error shows its stack. */
export function describeFailure(error: unknown): string {
  if (error instanceof StartupError) return describeProblems(error)
  if (error instanceof CommandError) return withHint(error.message, error.hint)
  if (isEngineError(error)) {
    const cause = error.cause === undefined ? '' : `\nCause: ${messageOf(error.cause)}`
    return withHint(`${error.message} (${error.code})${cause}`, error.hint)
  }
  const isFault = error instanceof TypeError || error instanceof ReferenceError
  return withHint((isFault && error.stack) || messageOf(error))
}

function withHint(message: string, hint?: string): string {
  return `Error: ${message}${hint ? `\n${hint}` : ''}`
}

function describeProblems({ problems }: StartupError): string {
  const root = process.cwd()
  const configFile = findConfigFile(root) ?? CONFIG_SOURCE
  const named = problems.map((problem) =>
    problem.file === CONFIG_SOURCE ? { ...problem, file: configFile } : problem,
  )
  return new StartupError(named).message.replaceAll(root.length > 1 ? root + sep : '\0', '')
}
