import { closest, distance } from 'fastest-levenshtein'

/** One mistake in a project's files. Loaders collect them, so that all are shown together. */
export interface Problem {
  readonly file: string
  /** Where in the file: a key path, a line, or an export. */
  readonly place?: string
  readonly message: string
  readonly fix: string
}

export class StartupError extends Error {
  readonly problems: readonly Problem[]

  constructor(problems: readonly Problem[]) {
    const count = problems.length === 1 ? 'a problem' : `${problems.length} problems`
    super(`toolweave found ${count}:\n${problems.map(describeProblem).join('\n')}`)
    this.name = 'StartupError'
    this.problems = problems
  }
}

function describeProblem({ file, place, message, fix }: Problem): string {
  return `  ${file}${place ? ` (${place})` : ''}: ${message}\n    Fix: ${fix}`
}

export function throwIfProblems(problems: readonly Problem[]): void {
  if (problems.length > 0) throw new StartupError(problems)
}

/** Points from a name that does not exist to the nearest that does, or lists a few. */
export function suggestName(name: string, known: Iterable<string>): string {
  const names = [...new Set(known)]
  if (names.length === 0) return 'None is available.'
  const typed = name.slice(0, 100)
  const nearest = closest(typed, names)
  if (distance(typed, nearest) <= Math.max(2, typed.length / 2)) return `Did you mean "${nearest}"?`
  return `Use one of: ${names.slice(0, 30).join(', ')}${names.length > 30 ? ', …' : ''}.`
}
