import type { JsonObject } from '../contract/json.ts'

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** Like `Object.fromEntries`, which is several times slower. A key whose value is undefined is left out. */
export function recordOf<Item, Value>(
  items: Iterable<Item>,
  keyOf: (item: Item) => string,
  valueOf: (item: Item) => Value | undefined,
): Record<string, Value> {
  let record: Record<string, Value> = {}
  for (const item of items) {
    const [key, value] = [keyOf(item), valueOf(item)]
    if (value === undefined) continue
    // Assigning to this one name would set the prototype.
    if (key === '__proto__') record = { ...record, [key]: value }
    else record[key] = value
  }
  return record
}

/** JSON for any return value: `undefined` is null, and a BigInt is its digits in a string. */
export function jsonText(value: unknown): string {
  try {
    return JSON.stringify(value) ?? 'null'
  } catch {
    // A replacer is several times slower, so only values that need it pay for it.
    return JSON.stringify(value, (_, item: unknown) => (typeof item === 'bigint' ? String(item) : item))
  }
}

/** The value of a JSON text, or `undefined` when it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/** An object, or its JSON text, as the object. */
export function asObject(raw: unknown): JsonObject | undefined {
  const value = typeof raw === 'string' ? parseJson(raw) : raw
  return isObject(value) ? value : undefined
}
