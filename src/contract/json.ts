export type JsonObject = Record<string, unknown>

/** A JSON Schema, as plain data. */
export type JsonSchema = Readonly<Record<string, unknown>>

export type MaybePromise<T> = T | Promise<T>

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}
