export type JsonObject = Record<string, unknown>

/** A JSON Schema, as plain data. */
export type JsonSchema = Readonly<Record<string, unknown>>

export type MaybePromise<T> = T | Promise<T>
