import { isObject } from './json.ts'

/** Every value that stands under one of `keys`, at any depth of a JSON value. */
export function* valuesUnder(
  value: unknown,
  keys: Readonly<Record<string, unknown>>,
): Generator<[string, unknown]> {
  if (Array.isArray(value)) for (const item of value) yield* valuesUnder(item, keys)
  else if (isObject(value) && !ArrayBuffer.isView(value)) {
    for (const entry of Object.entries(value)) {
      if (Object.hasOwn(keys, entry[0])) yield entry
      else yield* valuesUnder(entry[1], keys)
    }
  }
}

/** A copy of a JSON value in which whatever stands under a key of `replacements`, at any depth, is replaced. */
export function replaceUnder<T>(value: T, replacements: Readonly<Record<string, unknown>>): T {
  if (Array.isArray(value)) return value.map((item: unknown) => replaceUnder(item, replacements)) as T
  if (!isObject(value) || Object.getPrototypeOf(value) !== Object.prototype) return value
  // A spread keeps an own `__proto__` key, and assigning to an own one is safe.
  const copy: Record<string, unknown> = { ...value }
  for (const key in copy) {
    if (Object.hasOwn(replacements, key)) copy[key] = replacements[key]
    else if (typeof copy[key] === 'object') copy[key] = replaceUnder(copy[key], replacements)
  }
  return copy as T
}
