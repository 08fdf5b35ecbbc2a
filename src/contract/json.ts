export type JsonObject = Record<string, unknown>

/** A JSON Schema, as plain data. */
export type JsonSchema = Readonly<Record<string, unknown>>

export type MaybePromise<T> = T | Promise<T>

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

/** Goes on at once with a value that is no promise. */
export function andThen<A, B>(value: MaybePromise<A>, next: (value: A) => MaybePromise<B>): MaybePromise<B> {
  return value instanceof Promise ? value.then(next) : next(value)
}
