import type { JsonObject, JsonSchema } from '../../contract/json.ts'
import { isObject } from '../../util/json.ts'

/** One form that a value may take: a schema with at most one type, and no reference or combinator at its top. */
export interface Variant {
  readonly type?: string
  readonly properties?: Readonly<JsonObject>
  readonly required?: readonly string[]
  readonly [keyword: string]: unknown
}

const MAX_VARIANTS = 1_000

/** Lists the forms that `schema` allows. References are resolved in `root`. */
export function variantsOf(schema: unknown, root: JsonSchema, within: readonly unknown[] = []): Variant[] {
  if (schema === false || within.includes(schema)) return []
  if (!isObject(schema)) return [{}]
  const { $ref, allOf, anyOf, oneOf, type, nullable, ...own } = schema
  if (own.required !== undefined && !Array.isArray(own.required)) {
    throw new Error('"required" must be a list of property names, beside "properties".')
  }
  const expand = (part: unknown) => variantsOf(part, root, [...within, schema])

  const types = typesOf(schema)
  const factors: Variant[][] = [types ? types.map((one) => ({ ...own, type: one })) : [own]]
  if (typeof $ref === 'string') factors.push(expand(resolveReference($ref, root)))
  if (Array.isArray(allOf)) factors.push(...allOf.map(expand))
  for (const choices of [anyOf, oneOf]) if (Array.isArray(choices)) factors.push(choices.flatMap(expand))

  const variants = factors.reduce((left, right) => {
    if (left.length * right.length > MAX_VARIANTS) {
      throw new Error(`Its unions combine into more than ${MAX_VARIANTS} forms. Split the tool.`)
    }
    return left.flatMap((a) => right.flatMap((b) => intersect(a, b)))
  })

  // The validator evaluates conditions. Here, the properties that they mention only count as known keys.
  const conditional = [own.then, own.else, ...Object.values(objectOr(own.dependentSchemas))]
  const known = Object.fromEntries(
    conditional
      .flatMap(expand)
      .flatMap((variant) => Object.keys(variant.properties ?? {}).map((key) => [key, {}])),
  )
  if (Object.keys(known).length === 0) return variants
  return variants.map((variant) => ({ ...variant, properties: { ...known, ...variant.properties } }))
}

/**
 * The schema for keys that a variant does not list, or `false` if they are refused, which is the default once
 * it lists any.
 */
export function otherKeysOf(variant: Variant): unknown {
  const stated = variant.additionalProperties ?? variant.unevaluatedProperties
  return stated ?? (variant.properties === undefined && variant.patternProperties === undefined)
}

/** The schemas of an array's leading items and of the rest, in either dialect. */
export function itemsOf(variant: Variant): { leading: readonly unknown[]; rest: unknown } {
  if (Array.isArray(variant.items)) return { leading: variant.items, rest: variant.additionalItems }
  return { leading: Array.isArray(variant.prefixItems) ? variant.prefixItems : [], rest: variant.items }
}

/** The values that a variant is confined to, if it lists them. */
export function literalsOf(variant: JsonSchema): readonly unknown[] | undefined {
  if ('const' in variant) return [variant.const]
  return Array.isArray(variant.enum) ? variant.enum : undefined
}

export function jsonTypeOf(value: unknown): string {
  if (value === null) return 'null'
  return Array.isArray(value) ? 'array' : typeof value
}

export function objectOr(value: unknown): JsonObject {
  return isObject(value) ? value : {}
}

function typesOf(schema: JsonSchema): string[] | undefined {
  if (schema.type !== undefined) {
    return [...[schema.type].flat().map(String), ...(schema.nullable === true ? ['null'] : [])]
  }
  const literals = literalsOf(schema)
  if (literals) return [...new Set(literals.map(jsonTypeOf))]
  return schema.properties === undefined ? undefined : ['object']
}

function intersect(a: Variant, b: Variant): Variant[] {
  const types = new Set([a.type, b.type].filter((type) => type !== undefined))
  if (types.has('integer')) types.delete('number')
  if (types.size > 1) return []
  const [type] = types
  const merged: JsonObject = { ...b, ...a, ...(type && { type }) }
  if (a.required && b.required) merged.required = [...new Set([...a.required, ...b.required])]
  if (a.properties && b.properties) {
    const first = a.properties
    const second = Object.entries(b.properties).map(([key, schema]) => [
      key,
      Object.hasOwn(first, key) ? { allOf: [first[key], schema] } : schema,
    ])
    merged.properties = { ...first, ...Object.fromEntries(second) }
  }
  return [merged]
}

function resolveReference(reference: string, root: JsonSchema): unknown {
  let target: unknown = reference === '#' || reference.startsWith('#/') ? root : undefined
  for (const step of reference.split('/').slice(1)) {
    const key = decodeURIComponent(step).replaceAll('~1', '/').replaceAll('~0', '~')
    target = typeof target === 'object' && target !== null ? Reflect.get(target, key) : undefined
  }
  if (target === undefined) {
    throw new Error(`The reference "${reference}" does not point into the schema. Use "#/$defs/<name>".`)
  }
  return target
}
