import type { Report } from '../contract/problems.ts'
import { isObject } from './json.ts'
import type * as z from './zod.ts'

type Path = readonly PropertyKey[]

/** A wrong or missing value with what was expected, or an unknown key with a suggestion. */
type Mistake = { path: Path; value: unknown; expected: string } | { path: Path; suggestion: string }

interface Options {
  /** Where the input lies in its file, such as `fields[2]`. */
  readonly at?: string
  /** Never quote a string or an odd key, since it may be a password in the wrong place. */
  readonly hasSecrets?: boolean
}

/**
 * Reports every mistake in `input`, and gives the rest of it, parsed, so that later checks can find their own
 * problems. An object that lacks a required value is left out as a whole.
 */
export function validate<T>(schema: z.ZodMiniType<T>, input: unknown, report: Report, options: Options = {}) {
  for (let isFirst = true; isFirst || input !== undefined; isFirst = false) {
    const { data, error } = schema.safeParse(input, { reportInput: true })
    if (!error) return data
    for (const mistake of mistakesOf(error.issues)) {
      if (isFirst) report(...toProblem(mistake, options))
      const isMissing = 'expected' in mistake && mistake.value === undefined
      input = without(input, isMissing ? mistake.path.slice(0, -1) : mistake.path)
    }
  }
  return undefined
}

/** One sentence for each mistake in options that are given in code, for an error's message. */
export function optionMistakes(schema: z.ZodMiniType, options: unknown): string[] {
  return mistakesOf(schema.safeParse(options).error?.issues).map((mistake) => {
    const name = mistake.path.length > 0 ? `"${placeOf(mistake.path)}"` : 'The options'
    if ('expected' in mistake) return `${name} must be ${mistake.expected}.`
    return `${name} is not a known option. ${mistake.suggestion}`
  })
}

function mistakesOf(issues: readonly z.core.$ZodIssue[] = [], parent: Path = []): Mistake[] {
  const mistakes = issues.flatMap((issue): Mistake[] => {
    const path = [...parent, ...issue.path]
    if (issue.code === 'unrecognized_keys') {
      const suggestions = issue.message.split('\n')
      return issue.keys.map((key, index) => ({ path: [...path, key], suggestion: suggestions[index] ?? '' }))
    }
    // Of a union, the branch that the user meant is the one that fails only further in.
    const branches = issue.code === 'invalid_union' ? issue.errors.map((each) => mistakesOf(each, path)) : []
    const meant = branches.find((branch) => branch.every((mistake) => mistake.path.length > path.length))
    return meant ?? [{ path, value: issue.input, expected: issue.message }]
  })
  return [...new Map(mistakes.map((mistake) => [placeOf(mistake.path), mistake])).values()]
}

function toProblem(mistake: Mistake, { at, hasSecrets }: Options): Parameters<Report> {
  const key = mistake.path.at(-1)
  if ('suggestion' in mistake) {
    const shown =
      hasSecrets && !/^[A-Za-z_]{1,32}$/.test(String(key)) ? '<hidden, as it may be a secret>' : String(key)
    return [placeOf([...mistake.path.slice(0, -1), shown], at), `Unknown key "${shown}".`, mistake.suggestion]
  }
  const { path, value, expected } = mistake
  const [place, name] = [placeOf(path, at), typeof key === 'string' ? `"${key}"` : 'The value']
  if (value === undefined) return [place, `${name} is required.`, `Set it to ${expected}.`]
  return [place, `${name} cannot be ${describe(value, hasSecrets)}.`, `Write ${expected}.`]
}

function placeOf(path: Path, at = ''): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`))
  return `${at}${steps.join('')}`.replace(/^\./, '')
}

function describe(value: unknown, hasSecrets = false): string {
  if (typeof value === 'function') return 'a function'
  if (Array.isArray(value)) return value.length > 0 ? 'this list' : 'an empty list'
  if (isObject(value)) return 'this object'
  if (typeof value !== 'string') return String(value)
  return hasSecrets && value.trim() ? 'this string' : JSON.stringify(value).slice(0, 60)
}

/** A copy that lacks the value at `path`. One wrong item removes its whole list. */
function without(value: unknown, [key, ...rest]: Path): unknown {
  if (typeof key !== 'string' || !isObject(value)) return undefined
  const { [key]: inner, ...others } = value
  const kept = without(inner, rest)
  return kept === undefined ? others : { ...others, [key]: kept }
}
