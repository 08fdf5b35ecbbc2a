import { DEFAULT_LIMITS } from '../../contract/limits.ts'
import { parseJson } from '../../util/json.ts'
import { jsonTypeOf } from './schema-variants.ts'

const INTEGER = /^(0|-?[1-9]\d*)$/
const DECIMAL = /^-?(0|[1-9]\d*)(\.\d+)?$/
/** A double keeps any decimal of this many digits. */
const EXACT_DIGITS = 15

/** Converts text such as "5" or "true" to one of `types` if nothing is lost. Otherwise gives the text. */
export function convertText(text: string, types: ReadonlySet<string | undefined>): unknown {
  if (DECIMAL.test(text)) {
    const number = Number(text)
    if (INTEGER.test(text)) {
      return (types.has('integer') || types.has('number')) && Number.isSafeInteger(number) ? number : text
    }
    const exact = text.replace(/\D/g, '').length <= EXACT_DIGITS || String(number) === text
    return types.has('number') && exact ? number : text
  }
  const value = parseJson(text)
  const fits = typeof value !== 'number' && types.has(jsonTypeOf(value))
  // The transport measured the depth of the request, but not of JSON inside its strings.
  return fits && !isDeeperThan(value, DEFAULT_LIMITS.jsonDepth) ? value : text
}

export function isDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false
  return levels === 0 || Object.values(value).some((member) => isDeeperThan(member, levels - 1))
}
