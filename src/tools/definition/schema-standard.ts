import { createRequire } from 'node:module'
import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec'
import type { JsonObject, JsonSchema } from '../../contract/json.ts'

// Converters are loaded on first use, since only zod/mini and Zod 3 need one.
const require = createRequire(import.meta.url)

type Io = 'input' | 'output'

export function isStandardSchema(value: unknown): value is StandardSchemaV1 {
  if (Object(value) !== value || !('~standard' in Object(value))) return false
  // The plain JSON Schema from `z.toJSONSchema` carries a hidden `~standard` too.
  return Object.getPrototypeOf(value) !== Object.prototype || Object.keys(Object(value)).includes('~standard')
}

/** The JSON Schema of one side of a Standard Schema, or `undefined` if its library cannot give one. */
export function jsonSchemaOf(schema: StandardSchemaV1, io: Io): JsonSchema | undefined {
  const standard: StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props> = schema['~standard']
  const target = 'draft-2020-12'
  const isZod = standard.vendor === 'zod'
  const libraryOptions = isZod ? { unrepresentable: 'any', override: describeZodType(io) } : undefined
  if (standard.jsonSchema) return standard.jsonSchema[io]({ target, libraryOptions })
  if (!isZod) return undefined
  if ('_zod' in schema) return require('zod/v4/core').toJSONSchema(schema, { target, io, ...libraryOptions })
  return require('zod-to-json-schema').zodToJsonSchema(schema, { pipeStrategy: io })
}

interface ZodNode {
  readonly zodSchema: {
    readonly _zod: { readonly def: { readonly type: string; readonly coerce?: boolean } }
  }
  readonly jsonSchema: JsonObject
}

const AS_TEXT: Readonly<Record<string, JsonSchema>> = {
  date: { type: 'string' },
  bigint: { type: 'string', pattern: '^-?[0-9]+$' },
}
const NOT_JSON = new Set(['date', 'bigint', 'map', 'set', 'symbol', 'function', 'file'])

function describeZodType(io: Io): (node: ZodNode) => void {
  return ({ zodSchema, jsonSchema }) => {
    const { type, coerce } = zodSchema._zod.def
    const asText = AS_TEXT[type]
    if (asText && (coerce || io === 'output')) Object.assign(jsonSchema, asText)
    else if (io === 'input' && NOT_JSON.has(type)) {
      const fix = asText ? `z.coerce.${type}()` : 'a type that it has'
      throw new Error(`JSON has no ${type}, so no caller could send one. Use ${fix}.`)
    }
    // Zod bounds every integer by what a double can hold, which is only noise to a model.
    if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum
    if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum
  }
}
