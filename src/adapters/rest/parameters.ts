import { type EngineError, invalidRequest } from '../../contract/errors.ts'
import type { JsonObject, JsonSchema } from '../../contract/json.ts'
import { isObject } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { parseRequestJson } from '../http/json.ts'

/** One query parameter: how its text is read, and how OpenAPI describes it. */
export interface Parameter<Value = unknown> {
  readonly description: string
  readonly schema: JsonSchema
  read(text: string, name: string, maxDepth: number): Value
}

export type Parameters = Readonly<Record<string, Parameter>>

export type QueryValues<Spec extends Parameters> = {
  -readonly [Name in keyof Spec]?: ReturnType<Spec[Name]['read']>
}

export function text(description: string): Parameter<string> {
  return { description, schema: { type: 'string' }, read: (value) => value }
}

export function count(description: string): Parameter<number> {
  return {
    description,
    schema: { type: 'integer', minimum: 0 },
    read(value, name) {
      if (!/^\d{1,15}$/.test(value)) throw invalidRequest(`The parameter "${name}" must be a whole number.`)
      return Number(value)
    },
  }
}

export function oneOf<const Option extends string>(
  options: readonly Option[],
  description: string,
): Parameter<Option> {
  return {
    description,
    schema: { type: 'string', enum: options },
    read(value, name) {
      const option = options.find((known) => known === value)
      if (option === undefined)
        throw invalidRequest(`The parameter "${name}" must be one of: ${options.join(', ')}.`)
      return option
    },
  }
}

/** A bare `?dry_run` means true. Reading it as false would turn an intended dry run into a real write. */
export function flag(description: string): Parameter<boolean> {
  return {
    description,
    schema: { type: 'boolean' },
    read(value, name) {
      if (value === 'true' || value === '1' || value === '') return true
      if (value === 'false' || value === '0') return false
      throw invalidRequest(`The parameter "${name}" must be true or false.`)
    },
  }
}

export function json(description: string): Parameter {
  return {
    description,
    schema: { type: 'string', contentMediaType: 'application/json' },
    read: (value, name, maxDepth) => parseRequestJson(value, maxDepth, `The parameter "${name}"`),
  }
}

/** A comma-separated list of names, or JSON for anything more complex. */
export function list(description: string, readItem = (item: string): unknown => item): Parameter {
  const asJson = json(description)
  return {
    description,
    schema: { type: 'string' },
    read: (value, name, maxDepth) =>
      /^\s*[[{]/.test(value)
        ? asJson.read(value, name, maxDepth)
        : value.split(',').map((item) => readItem(item.trim())),
  }
}

export const PAGING = {
  limit: count('How many rows to give.'),
  cursor: text('The `nextCursor` of the page before.'),
}

/** Refuses unknown parameters: ignoring a misspelt filter would return the wrong rows. */
export function readQuery(
  query: unknown,
  { method, query: spec = {} }: { readonly method: string; readonly query?: Parameters },
  maxDepth: number,
): JsonObject {
  const values: JsonObject = {}
  for (const [name, given] of Object.entries(query as JsonObject)) {
    const parameter = Object.hasOwn(spec, name) ? spec[name] : undefined
    if (!parameter) throw unknownName('query parameter', name, Object.keys(spec))
    if (typeof given !== 'string') throw invalidRequest(`The parameter "${name}" is given more than once.`)
    // HTML forms send blank fields, so a GET ignores them. A write must not: a blank `if_match` would skip the check.
    if (given === '' && method === 'GET' && parameter.schema.type !== 'boolean') continue
    values[name] = parameter.read(given, name, maxDepth)
  }
  return values
}

/** The body as an object. If `known` is given, other members are refused. A missing body counts as `{}`. */
export function readBody(body: unknown, known?: readonly string[]): JsonObject {
  if (body === undefined) return {}
  if (!isObject(body)) throw invalidRequest('The body must be a JSON object.')
  const stray = known && Object.keys(body).find((name) => !known.includes(name))
  if (known && stray !== undefined) throw unknownName('body member', stray, known)
  return body
}

export function required<Value>(value: Value | undefined, name: string): Value {
  if (value === undefined) throw invalidRequest(`The parameter "${name}" is required.`)
  return value
}

function unknownName(kind: string, name: string, known: readonly string[]): EngineError {
  const hint = known.length > 0 ? suggestName(name, known) : 'This route takes none.'
  return invalidRequest(`Unknown ${kind} ${JSON.stringify(name.slice(0, 100))}.`, hint)
}
