import { isObject } from '../util/json.ts'

const END_OF_KEY = /(?:"|u0022)[\s\\]*(?::|=>)/

/** Text less the escapes, doubled quotes and spacing that each level of nesting adds. */
function flatten(text: string): string {
  return text
    .replace(/\\+(?:u([0-9a-fA-F]{4}))?/g, (_, code?: string) =>
      code ? String.fromCharCode(Number.parseInt(code, 16)) : '',
    )
    .replace(/\s+/g, '')
    .replace(/"+/g, '"')
}

/** One of `keys` that stands as a key of JSON or `hstore` within a text, such as PostgreSQL's for an array or a row. */
function keyWithin(text: string, keys: Readonly<Record<string, unknown>>): string | undefined {
  if (!END_OF_KEY.test(text)) return undefined
  const flat = flatten(text)
  return Object.keys(keys).find((key) =>
    [':', '=>'].some((mark) => flat.includes(flatten(`"${key}"${mark}`))),
  )
}

/** What stands in for a text that holds a key. It holds that key too, so `valuesUnder` finds it if it comes back. */
export const withheldText = (key: string): string => `[Withheld, since it holds "${key}": a masked key.]`

/** Every value that stands under one of `keys`, at any depth of a JSON value. A text that holds one counts whole. */
export function* valuesUnder(
  value: unknown,
  keys: Readonly<Record<string, unknown>>,
): Generator<[string, unknown]> {
  if (typeof value === 'string') {
    const key = keyWithin(value, keys)
    if (key !== undefined) yield [key, value]
  } else if (Array.isArray(value)) for (const item of value) yield* valuesUnder(item, keys)
  else if (isObject(value) && !ArrayBuffer.isView(value)) {
    for (const entry of Object.entries(value)) {
      if (Object.hasOwn(keys, entry[0])) yield entry
      else yield* valuesUnder(entry[1], keys)
    }
  }
}

/** A copy of a JSON value in which whatever stands under a key of `replacements`, at any depth, is replaced. */
export function replaceUnder<T>(value: T, replacements: Readonly<Record<string, unknown>>): T {
  if (typeof value === 'string') {
    const key = keyWithin(value, replacements)
    return key === undefined ? value : (withheldText(key) as T)
  }
  if (Array.isArray(value)) return value.map((item: unknown) => replaceUnder(item, replacements)) as T
  if (!isObject(value) || Object.getPrototypeOf(value) !== Object.prototype) return value
  // A spread keeps an own `__proto__` key, and assigning to an own one is safe.
  const copy: Record<string, unknown> = { ...value }
  for (const key in copy)
    copy[key] = Object.hasOwn(replacements, key) ? replacements[key] : replaceUnder(copy[key], replacements)
  return copy as T
}
