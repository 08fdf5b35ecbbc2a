/** One mistake in a project's files. Loaders collect them, so that all are shown together. */
export interface Problem {
  readonly file: string
  /** Where in the file: a key path, a line, or an export. */
  readonly place?: string
  readonly message: string
  readonly fix: string
}

/** Notes a problem at a place in one file. */
export type Report = (place: string, message: string, fix: string) => void

export function reporter(file: string, problems: Problem[]): Report {
  return (place, message, fix) => problems.push({ file, ...(place && { place }), message, fix })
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

/** Runs a loader, and throws all the problems that it found. */
export async function withoutProblems<T>(load: (problems: Problem[]) => Promise<T>): Promise<T> {
  const problems: Problem[] = []
  const loaded = await load(problems)
  throwIfProblems(problems)
  return loaded
}
