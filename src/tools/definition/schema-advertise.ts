import type { JsonObject, JsonSchema } from '../../contract/json.ts'
import {
  itemsOf,
  jsonTypeOf,
  literalsOf,
  objectOr,
  otherKeysOf,
  type Variant,
  variantsOf,
} from './schema-variants.ts'

const PROPERTY_NAME = /^[A-Za-z0-9_.-]{1,64}$/
const MAX_PARTS = 10_000
const ANNOTATIONS = ['title', 'description', 'default', 'examples', 'deprecated']
const BOUNDS = ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf']
const KEYWORDS_BY_TYPE: Readonly<Record<string, readonly string[]>> = {
  string: ['minLength', 'maxLength', 'pattern', 'format', 'contentEncoding', 'contentMediaType'],
  number: BOUNDS,
  integer: BOUNDS,
  array: ['minItems', 'maxItems', 'uniqueItems'],
  object: ['minProperties', 'maxProperties'],
  boolean: [],
  null: [],
}

interface Walk {
  readonly root: JsonSchema
  readonly io: 'input' | 'output'
  /** The schemas and property maps that enclose this one. Meeting one again means that the schema is recursive. */
  readonly above: readonly unknown[]
  readonly written: { parts: number }
}

/**
 * Rewrites a schema in the subset that MCP hosts and model providers accept. What the subset cannot say
 * (conditions, recursion, which root properties go together) is left out, and still validated.
 */
export function advertise(root: JsonSchema, io: 'input' | 'output'): JsonSchema {
  const written = { parts: 0 }
  const forms = variantsOf(root, root)
    .filter(({ type }) => type === undefined || type === 'object')
    .map((variant) =>
      describeVariant({ ...variant, type: 'object' }, { root, io, above: [variant.properties], written }),
    )
  const [first, ...others] = forms
  if (!first) throw new Error('It must describe an object, since MCP carries named values. Wrap it in one.')
  return { properties: {}, ...(others.length === 0 ? first : mergeForms(forms)), ...pick(root, ANNOTATIONS) }
}

/** Hosts refuse a union at the root, so it becomes one object with the properties of every form. */
function mergeForms(forms: readonly Variant[]): JsonSchema {
  const names = [...new Set(forms.flatMap((form) => Object.keys(form.properties ?? {})))]
  const required = names.filter((name) => forms.every((form) => form.required?.includes(name)))
  const choicesFor = (name: string) => forms.flatMap((form) => form.properties?.[name] ?? []).map(objectOr)
  return {
    type: 'object',
    properties: Object.fromEntries(names.map((name) => [name, anyOf(choicesFor(name))])),
    ...(required.length > 0 && { required }),
    additionalProperties: forms.some((form) => form.additionalProperties !== false),
  }
}

function describe(schema: unknown, walk: Walk): JsonSchema {
  const variants = variantsOf(schema, walk.root)
  const annotations = pick(objectOr(schema), ANNOTATIONS)
  if (++walk.written.parts > MAX_PARTS) {
    throw new Error(`With its references written out, it has over ${MAX_PARTS} parts. Split the tool.`)
  }
  const forms = variants.map((variant) => {
    const part = variant.properties ?? schema
    const form = walk.above.includes(part)
      ? outline(variant)
      : describeVariant(variant, { ...walk, above: [...walk.above, part] })
    return Object.fromEntries(Object.entries(form).filter(([keyword]) => !(keyword in annotations)))
  })
  return { ...anyOf(forms), ...annotations }
}

function outline({ type }: Variant): JsonSchema {
  return {
    ...(type && { type }),
    ...(type === 'array' && { items: {} }),
    ...(type === 'object' && { additionalProperties: true }),
  }
}

function describeVariant(variant: Variant, walk: Walk): Variant {
  const { type } = variant
  if (type === undefined) return pick(variant, ANNOTATIONS)
  const keywords = KEYWORDS_BY_TYPE[type]
  if (!keywords) throw new Error(`"${type}" is not a type. Use ${Object.keys(KEYWORDS_BY_TYPE).join(', ')}.`)
  // Output strings lose their constraints: a client that checks a format more strictly would reject a committed
  // result.
  const anyText = walk.io === 'output' && type === 'string'
  const literals = literalsOf(variant)?.filter(
    (value) => jsonTypeOf(value) === type.replace('integer', 'number'),
  )
  return {
    type,
    ...pick(variant, anyText ? ANNOTATIONS : [...ANNOTATIONS, ...keywords]),
    ...(literals?.length && type !== 'null' && { enum: literals }),
    ...(type === 'array' && { items: describeItems(variant, walk) }),
    ...(type === 'object' && describeMembers(variant, walk)),
  }
}

function describeItems(variant: Variant, walk: Walk): JsonSchema {
  const { leading, rest } = itemsOf(variant)
  return anyOf([...leading, ...(rest ? [rest] : [])].map((item) => describe(item, walk)))
}

function describeMembers(variant: Variant, walk: Walk): Variant {
  const properties = Object.entries(variant.properties ?? {}).filter(([, schema]) => schema !== false)
  const unusable = walk.io === 'input' && properties.find(([name]) => !PROPERTY_NAME.test(name))
  if (unusable) {
    throw new Error(
      `Hosts reject the property name ${JSON.stringify(unusable[0])}. Use up to 64 letters, digits, "_", "." and "-".`,
    )
  }
  const others = walk.io === 'input' ? otherKeysOf(variant) : (variant.additionalProperties ?? true)
  const stated = typeof others === 'boolean' ? others : describe(others, walk)
  const open = variant.patternProperties !== undefined || (stated && Object.keys(stated).length === 0)
  const members = properties.map(([name, schema]) => {
    const member = describe(schema, walk)
    return [name, walk.io === 'input' && !variant.required?.includes(name) ? asPlainList(member) : member]
  })
  return {
    ...(variant.properties && { properties: Object.fromEntries(members) }),
    ...(variant.required?.length && { required: variant.required }),
    additionalProperties: open || stated,
  }
}

/** Some providers refuse "a list or null", and a list that may be left out has no need of the null. */
function asPlainList(schema: JsonSchema): JsonSchema {
  const { anyOf: forms, default: fallback, ...annotations } = schema
  const [list, ...others] = Array.isArray(forms) ? forms.filter(({ type }) => type !== 'null') : []
  if (list?.type !== 'array' || others.length > 0) return schema
  return { ...list, ...annotations, ...(fallback != null && { default: fallback }) }
}

function anyOf(choices: readonly JsonSchema[]): JsonSchema {
  const distinct = [...new Map(choices.map((choice) => [JSON.stringify(choice), choice])).values()]
  const [first = {}] = distinct
  if (distinct.length <= 1) return first
  const oneList = distinct.every((it) => it.type === first.type && it.enum && Object.keys(it).length === 2)
  return oneList ? { type: first.type, enum: distinct.flatMap((it) => it.enum) } : { anyOf: distinct }
}

function pick(schema: JsonSchema, keywords: readonly string[]): JsonObject {
  return Object.fromEntries(
    keywords.filter((key) => schema[key] !== undefined).map((key) => [key, schema[key]]),
  )
}

/** A one-line sketch of an advertised schema, such as `{ id: string, tags?: string[] }`. */
export function sketch(schema: Variant, depth = 0): string {
  if (Array.isArray(schema.anyOf))
    return schema.anyOf.map((form) => sketch(objectOr(form), depth)).join(' | ')
  if (Array.isArray(schema.enum) && schema.enum.length <= 12) {
    return schema.enum.map((value) => JSON.stringify(value)).join(' | ')
  }
  if (schema.type === 'array') {
    const item = sketch(objectOr(schema.items), depth)
    return item.includes(' | ') && !item.startsWith('{') ? `(${item})[]` : `${item}[]`
  }
  if (!schema.properties || depth > 2) return schema.type ?? 'any'
  const members = Object.entries(schema.properties).map(
    ([name, member]) =>
      `${name}${schema.required?.includes(name) ? '' : '?'}: ${sketch(objectOr(member), depth + 1)}`,
  )
  return members.length === 0 ? '{}' : `{ ${members.join(', ')} }`
}
