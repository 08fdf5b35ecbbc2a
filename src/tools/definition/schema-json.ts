import { createRequire } from 'node:module'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Ajv, ErrorObject, Options, ValidateFunction } from 'ajv'
import type { JsonSchema } from '../../contract/json.ts'

// Ajv is slow to load, so it is loaded on first use, and with `require` because validation is synchronous.
const require = createRequire(import.meta.url)

const OPTIONS: Options = {
  strict: false,
  logger: false,
  validateSchema: false,
  addUsedSchema: false,
  ownProperties: true,
  useDefaults: true,
  multipleOfPrecision: 9,
  // The optimiser adds much to start-up, and V8 does the same work anyway.
  code: { optimize: false },
}

const instances = new Map<string, Ajv>()

function ajvFor({ $schema }: JsonSchema): Ajv {
  const dialect = typeof $schema === 'string' && $schema.includes('/draft-0') ? 'ajv' : 'ajv/dist/2020.js'
  return instances.getOrInsertComputed(dialect, () => {
    const Dialect: typeof Ajv = require(dialect)
    const addFormats: (ajv: Ajv) => Ajv = require('ajv-formats')
    return addFormats(new Dialect(OPTIONS))
  })
}

function compile(schema: JsonSchema): ValidateFunction {
  const ajv = ajvFor(schema)
  const validate = ajv.compile(schema)
  ajv.removeSchema(schema)
  return validate
}

/** Throws, with the reason, unless `schema` is a JSON Schema that can be compiled. */
export function checkJsonSchema(schema: JsonSchema): void {
  const ajv = ajvFor(schema)
  const { $schema, ...body } = schema
  if (!ajv.validateSchema(body)) throw new Error(`${ajv.errorsText(ajv.errors, { dataVar: '#' })}.`)
  compile(schema)
}

/** Validates as a Standard Schema does. Compiles on first use, and fills in defaults on a copy. */
export function jsonSchemaValidator(
  schema: JsonSchema,
): (value: unknown) => StandardSchemaV1.Result<unknown> {
  let validate: ValidateFunction | undefined
  const hasDefaults = JSON.stringify(schema).includes('"default":')
  return (sent) => {
    validate ??= compile(schema)
    const value = hasDefaults ? structuredClone(sent) : sent
    return validate(value) ? { value } : { issues: (validate.errors ?? []).map(toIssue) }
  }
}

function toIssue({
  instancePath,
  keyword,
  params,
  message = 'is not valid',
}: ErrorObject): StandardSchemaV1.Issue {
  const path = instancePath.split('/').slice(1)
  if (keyword === 'required') return { path: [...path, params.missingProperty], message: 'is required' }
  if (keyword === 'enum') return { path, message: `must be one of ${JSON.stringify(params.allowedValues)}` }
  if (keyword === 'const') return { path, message: `must be ${JSON.stringify(params.allowedValue)}` }
  return { path, message }
}
