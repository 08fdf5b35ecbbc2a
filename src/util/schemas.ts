// Building blocks for the schemas of what users write. A schema's error text is a phrase for what it expects,
// such as "true or false". validate.ts puts that phrase into a sentence.
import type { JsonObject } from '../contract/json.ts'
import { isObject } from './json.ts'
import { suggestName } from './suggest-name.ts'
import * as z from './zod.ts'

/** Timers and PostgreSQL's settings both stop here. */
export const MAX_INT32 = 2 ** 31 - 1

/** A type of our own. `z.custom(test)` would not do in a union, where zod takes it for the branch that was meant. */
export const passing = <T>(test: (value: unknown) => boolean, expected: string) =>
  z.custom<T>().check(({ value, issues }) => {
    if (!test(value)) issues.push({ code: 'custom', message: expected, input: value })
  })

export const string = z.string('a string')
export const strings = z.array(string, 'a list of strings')
export const text = z.string('a string that is not empty').check(z.regex(/\S/))
export const flag = z.boolean('true or false')
export const func = passing<() => never>((value) => typeof value === 'function', 'a function')
export const anObject = (expected = 'an object') => passing<JsonObject>(isObject, expected)

export const matching = (pattern: RegExp, expected: string) => z.string(expected).check(z.regex(pattern))

export const wholeNumber = (min: number, max = MAX_INT32) =>
  z.int(`a whole number from ${min} to ${max}`).check(z.gte(min), z.lte(max))

export const oneOf = <const Choice extends string>(choices: readonly Choice[]) =>
  z.enum(choices, `one of ${choices.map((choice) => `"${choice}"`).join(', ')}`)

type Shape = Record<string, z.ZodMiniType>
type Optional<Keys extends Shape> = {
  [Key in keyof Keys]: Keys[Key]['def']['type'] extends 'default' | 'prefault'
    ? Keys[Key]
    : z.ZodMiniOptional<Keys[Key]>
}

interface SectionOptions<Required> {
  readonly required?: Required
  /** What to write in place of a value that is no object. The default lists the keys. */
  readonly expected?: string
  /** Names that people write from habit, each with the key to suggest. */
  readonly synonyms?: ReadonlyMap<string, string>
}

/** An object with known keys. */
export function section<Keys extends Shape, Required extends Shape = Record<never, never>>(
  optional: Keys,
  { required, expected, synonyms }: SectionOptions<Required> = {},
) {
  const entries = Object.entries(optional).map(([key, schema]) => [
    key,
    schema.def.type === 'default' ? schema : z.optional(schema),
  ])
  const shape: Required & Optional<Keys> = { ...required, ...Object.fromEntries(entries) }
  const keys = Object.keys(shape)
  return z.strictObject(shape, {
    // Zod puts all unknown keys in one issue, so its text has one line for each.
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys.map((key) => suggestName(synonyms?.get(key) ?? key, keys)).join('\n')
        : (expected ?? `an object { ${keys.join(', ')} }`),
  })
}

/** An object whose keys the user chooses. Unlike `z.record`, it is not copied, so a host may keep adding to it. */
export function mapOf<Value>(schema: z.ZodMiniType<Value>, expected = 'an object') {
  return passing<Record<string, Value>>(isObject, expected).check(
    z.superRefine((map, context) => {
      for (const [key, value] of Object.entries(map)) {
        for (const issue of schema.safeParse(value, { reportInput: true }).error?.issues ?? [])
          context.issues.push({ ...issue, path: [key, ...issue.path] } as z.core.$ZodRawIssue)
      }
    }),
  )
}
