import { isDeepStrictEqual } from 'node:util'
import { isObject } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { convertText } from './exact-conversion.ts'
import type { JsonObject, JsonSchema } from '../../contract/json.ts'
import { itemsOf, literalsOf, objectOr, otherKeysOf, type Variant, variantsOf } from './schema-variants.ts'

export interface Issue {
  readonly path: readonly PropertyKey[]
  readonly message: string
}

/** What a schema says of a value's structure: enough to convert text and to find unknown keys. */
export interface Shape {
  /** Whether the schema leaves the type open. */
  readonly anything: boolean
  readonly types: ReadonlySet<string | undefined>
  readonly literals: readonly unknown[] | undefined
  readonly objects: readonly ObjectForm[]
  readonly arrays: readonly ArrayForm[]
}

// Members are built on first use, since a schema may contain itself.
type Member = () => Shape

export interface ObjectForm {
  readonly properties: ReadonlyMap<string, Member>
  readonly required: readonly string[]
  readonly patterns: readonly (readonly [RegExp, Member])[]
  readonly others: Member | undefined
  /** The object accepts any key with any value, so it needs no checking. */
  readonly free: boolean
}

interface ArrayForm {
  readonly leading: readonly Member[]
  readonly rest: Member
}

export function shapeOf(root: JsonSchema): Shape {
  const shapes = new Map<unknown, Shape>()

  function member(schema: unknown): Member {
    let shape: Shape | undefined
    return () => (shape ??= shapes.get(schema) ?? build(schema))
  }

  function build(schema: unknown): Shape {
    const variants = variantsOf(schema, root)
    const types = new Set(variants.map(({ type }) => type))
    const literals = variants.map(literalsOf)
    const shape = {
      anything: types.has(undefined),
      types,
      literals: literals.includes(undefined) ? undefined : literals.flat(),
      objects: variants.filter(({ type }) => type === 'object' || type === undefined).map(objectForm),
      arrays: variants.filter(({ type }) => type === 'array').map(arrayForm),
    }
    shapes.set(schema, shape)
    return shape
  }

  function objectForm(variant: Variant): ObjectForm {
    const others = otherKeysOf(variant)
    const required = variant.required ?? []
    const named = {
      ...Object.fromEntries(required.map((key) => [key, others || true])),
      ...variant.properties,
    }
    return {
      properties: new Map(Object.entries(named).map(([key, schema]) => [key, member(schema)])),
      required,
      patterns: Object.entries(objectOr(variant.patternProperties)).map(([pattern, schema]) => [
        new RegExp(pattern, 'u'),
        member(schema),
      ]),
      others: others === false ? undefined : member(others),
      free: others === true && !variant.properties && !variant.patternProperties,
    }
  }

  function arrayForm(variant: Variant): ArrayForm {
    const { leading, rest } = itemsOf(variant)
    return { leading: leading.map(member), rest: member(rest) }
  }

  return build(root)
}

/** Converts text to the types that `shape` expects, and reports unknown keys. Copies only what it changes. */
function conform(sent: unknown, shape: Shape, issues: Issue[]): unknown {
  if (shape.anything) return sent
  const value = typeof sent === 'string' && !shape.types.has('string') ? convertText(sent, shape.types) : sent
  if (typeof value === 'number') {
    if (
      Math.abs(value) > Number.MAX_SAFE_INTEGER &&
      shape.types.has('integer') &&
      !shape.types.has('number')
    ) {
      issues.push({ path: [], message: 'is too large for a JSON number to carry exactly' })
    }
    return value
  }
  if (Array.isArray(value)) return bestOf(value, shape.arrays, issues, conformArray)
  return isObject(value) ? bestOf(value, shape.objects, issues, conformObject) : value
}

export function conformObject(
  value: JsonObject,
  form: ObjectForm,
  issues: Issue[],
  inUnion: boolean,
): JsonObject {
  const mismatch = inUnion && mismatchOf(value, form)
  if (mismatch) issues.push(mismatch)
  if (mismatch || form.free) return value
  let result = value
  for (const key of Object.keys(value)) {
    const sent = value[key]
    if (sent === undefined) continue
    const member = form.properties.get(key) ?? form.patterns.find(([it]) => it.test(key))?.[1] ?? form.others
    if (!member) {
      issues.push(unknownKey(key, form))
      return value
    }
    const conformed = conformMember(key, sent, member, issues)
    if (conformed === sent) continue
    if (result === value) result = { ...value }
    result[key] = conformed
  }
  return result
}

function conformArray(value: unknown[], form: ArrayForm, issues: Issue[]): unknown[] {
  let result = value
  for (let index = 0; index < value.length && issues.length === 0; index++) {
    const conformed = conformMember(index, value[index], form.leading[index] ?? form.rest, issues)
    if (conformed === value[index]) continue
    if (result === value) result = [...value]
    result[index] = conformed
  }
  return result
}

function conformMember(key: PropertyKey, sent: unknown, member: Member, issues: Issue[]): unknown {
  const known = issues.length
  const conformed = conform(sent, member(), issues)
  if (issues.length > known) {
    issues.push(...issues.splice(known).map(({ path, message }) => ({ path: [key, ...path], message })))
  }
  return conformed
}

const OTHER_FORM: Issue = { path: [], message: 'matches none of the allowed forms' }

/** Takes the form that fits as it is, or else the first that fits once converted. */
export function bestOf<Value, Form>(
  value: Value,
  forms: readonly Form[],
  issues: Issue[],
  attempt: (value: Value, form: Form, issues: Issue[], inUnion: boolean) => Value,
): Value {
  const [only] = forms
  if (only === undefined) return value
  if (forms.length === 1) return attempt(value, only, issues, false)
  const attempts = forms.map((form) => {
    const found: Issue[] = []
    return { result: attempt(value, form, found, true), found }
  })
  const fitting = attempts.filter(({ found }) => found.length === 0)
  const best =
    fitting.find(({ result }) => result === value) ??
    fitting[0] ??
    attempts.find(({ found }) => !found.includes(OTHER_FORM))
  issues.push(...(best?.found ?? [OTHER_FORM]))
  return best ? best.result : value
}

/** Why `value` is not this member of a union: its tag differs, or a required key is missing. */
function mismatchOf(value: JsonObject, form: ObjectForm): Issue | undefined {
  for (const key of form.required) {
    const shape = form.properties.get(key)?.()
    if (
      shape?.literals &&
      !shape.literals.some((tag) => isDeepStrictEqual(tag, conform(value[key], shape, [])))
    ) {
      return OTHER_FORM
    }
  }
  const missing = form.required.find((key) => value[key] === undefined)
  return missing === undefined ? undefined : { path: [missing], message: 'is required' }
}

function unknownKey(key: string, form: ObjectForm): Issue {
  const advice = form.properties.size > 0 ? suggestName(key, form.properties.keys()) : 'Leave it out.'
  return { path: [key], message: `is not a known key. ${advice}` }
}
