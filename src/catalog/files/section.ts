import type { JsonObject } from '../../contract/json.ts'
import type { Problem } from '../../contract/problems.ts'
import { isObject } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { isStorable } from '../values/scalars.ts'

/** Notes a problem at a place in one file. */
export type Report = (place: string, message: string, fix: string) => void

export function reporter(file: string, problems: Problem[]): Report {
  return (place, message, fix) => problems.push({ file, ...(place && { place }), message, fix })
}

/** PostgreSQL cuts longer names silently. */
export const MAX_NAME_BYTES = 63

const isText = (value: unknown): value is string => typeof value === 'string'

/** One JSON object of a file. Each reader reports a value of the wrong shape, and then treats it as absent. */
export class Section {
  readonly values: JsonObject
  readonly place: string
  readonly report: Report

  private constructor(values: JsonObject, place: string, report: Report) {
    this.values = values
    this.place = place
    this.report = report
  }

  static open(value: unknown, place: string, keys: readonly string[], report: Report): Section | undefined {
    if (!isObject(value)) {
      report(place, 'This must be a JSON object.', `Write { … } with keys from: ${keys.join(', ')}.`)
      return undefined
    }
    const section = new Section(value, place, report)
    for (const key of Object.keys(value)) {
      if (!keys.includes(key)) section.problem(key, `Unknown key "${key}".`, suggestName(key, keys))
    }
    return section
  }

  placeOf(key: string): string {
    return this.place ? `${this.place}.${key}` : key
  }

  problem(key: string, message: string, fix: string): undefined {
    this.report(this.placeOf(key), message, fix)
    return undefined
  }

  has(key: string): boolean {
    return this.values[key] !== undefined
  }

  read<T>(key: string, fits: (value: unknown) => value is T, expected: string): T | undefined {
    const value = this.values[key]
    if (value === undefined || fits(value)) return value
    return this.problem(
      key,
      `"${key}" cannot be ${JSON.stringify(value).slice(0, 60)}.`,
      `Write ${expected}.`,
    )
  }

  text(key: string): string | undefined {
    return this.read(key, isText, 'a string')
  }

  flag(key: string): boolean | undefined {
    return this.read(key, (value) => typeof value === 'boolean', 'true or false')
  }

  /** A name that PostgreSQL can hold. */
  identifier(key: string): string | undefined {
    const fits = (value: unknown): value is string =>
      isText(value) && value !== '' && isStorable(value) && Buffer.byteLength(value) <= MAX_NAME_BYTES
    return this.read(key, fits, `a name of 1 to ${MAX_NAME_BYTES} bytes`)
  }

  list(key: string, expected = 'a list of strings'): readonly string[] | undefined {
    return this.read(key, (value) => Array.isArray(value) && value.every(isText), expected)
  }

  choice<Choice extends string>(key: string, choices: readonly Choice[]): Choice | undefined {
    const value = this.values[key]
    const choice = choices.find((each) => each === value)
    if (choice !== undefined || value === undefined) return choice
    const fix = `Write one of: ${choices.map((each) => `"${each}"`).join(', ')}.`
    return this.problem(key, `"${key}" cannot be ${JSON.stringify(value).slice(0, 60)}.`, fix)
  }
}
