import { isObject } from '../util/json.ts'
import { suggestName } from '../util/suggest-name.ts'

export type Report = (place: string, message: string, fix: string) => void

/**
 * Gives the value, or reports it and gives `undefined`, so that start-up can go on and find further problems.
 * A report never quotes a string: any of them may be a secret in the wrong place.
 */
export type Check = (value: unknown, place: string, report: Report) => unknown

export function must(expected: string, holds: (value: unknown) => boolean): Check {
  return (value, place, report) => {
    if (holds(value)) return value
    report(place, `Expected ${expected}, but found ${describe(value)}.`, `Set it to ${expected}.`)
    return undefined
  }
}

function describe(value: unknown): string {
  if (typeof value === 'string') return value.trim() === '' ? 'an empty string' : 'a string that does not fit'
  if (typeof value === 'function') return 'a function'
  if (Array.isArray(value)) return 'a list that does not fit'
  return isObject(value) ? 'an object that does not fit' : String(value)
}

export const isText = (value: unknown): value is string => typeof value === 'string' && value.trim() !== ''
export const isFunction = (value: unknown) => typeof value === 'function'
export const isTextList = (value: unknown) => Array.isArray(value) && value.every(isText)

export const text = must('a string that is not empty', isText)
export const textList = must('a list of strings', isTextList)
export const flag = must('true or false', (value) => typeof value === 'boolean')
export const func = must('a function', isFunction)
export const anObject = must('an object', isObject)

export const webUrl = must(
  'an http:// or https:// URL',
  (value) => isText(value) && /^https?:\/\//i.test(value) && URL.canParse(value),
)

export function wholeNumber(min: number, max: number): Check {
  return must(
    `a whole number from ${min} to ${max}`,
    (value) => typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max,
  )
}

export function oneOf(choices: readonly string[]): Check {
  return must(`one of ${choices.map((choice) => `"${choice}"`).join(', ')}`, (value) =>
    choices.some((choice) => choice === value),
  )
}

export function withMethods(methods: readonly string[]): Check {
  return must(
    `an object with the methods ${methods.join(', ')}`,
    (value) => isObject(value) && methods.every((method) => isFunction(value[method])),
  )
}

/** Checks an object in one way, and any other value in another. */
export function objectOr(asObject: Check, otherwise: Check): Check {
  return (value, place, report) => (isObject(value) ? asObject : otherwise)(value, place, report)
}

/** An object with known keys. A key that is `undefined` counts as left out. */
export function section(keys: Readonly<Record<string, Check>>, required: readonly string[] = []): Check {
  return (value, place, report) => {
    if (!isObject(value))
      return must(`an object { ${Object.keys(keys).join(', ')} }`, isObject)(value, place, report)
    const at = (key: string) => (place ? `${place}.${key}` : key)
    const checked: Record<string, unknown> = {}
    for (const [key, given] of Object.entries(value)) {
      const check = Object.hasOwn(keys, key) ? keys[key] : undefined
      if (!check) {
        const shown = /^[A-Za-z_]{1,32}$/.test(key) ? key : '<hidden, as it may be a secret>'
        report(at(shown), `Unknown key "${shown}".`, suggestName(key, Object.keys(keys)))
      } else if (given !== undefined) {
        const kept = check(given, at(key), report)
        if (kept !== undefined) checked[key] = kept
      }
    }
    for (const key of required) {
      if (value[key] === undefined) report(at(key), 'This is required.', `Add "${key}".`)
    }
    return required.every((key) => key in checked) ? checked : undefined
  }
}

/** An object whose keys the user chooses. It is given back as it is, so that a host may keep adding to it. */
export function mapOf(check: Check): Check {
  return (value, place, report) => {
    if (!isObject(value)) return anObject(value, place, report)
    const kept = Object.entries(value).map(([key, entry]) => check(entry, `${place}.${key}`, report))
    return kept.includes(undefined) ? undefined : value
  }
}
