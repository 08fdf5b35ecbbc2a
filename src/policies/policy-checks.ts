import type { Policy } from '../contract/policy.ts'
import type { Problem, Report } from '../contract/problems.ts'
import { isObject } from '../util/json.ts'
import { func, matching, oneOf, section, string } from '../util/schemas.ts'
import { suggestName } from '../util/suggest-name.ts'
import { validate } from '../util/validate.ts'
import * as z from '../util/zod.ts'

export interface PolicySource {
  readonly file: string
  readonly policy: unknown
}

const listOf = (name: z.ZodMiniType) =>
  z.array(name, 'a list of at least one name, or leave the key out to match all').check(z.minLength(1))

const policySchema = section(
  {
    description: z.unknown(),
    match: section({
      tools: listOf(string),
      objects: listOf(string),
      operations: listOf(oneOf(['create', 'update', 'delete'])),
    }),
    decide: func,
    review: func,
  },
  { required: { name: matching(/./s, 'a name for the policy') } },
)

/** Gives the policies that are well formed, and reports the rest. */
export function checkPolicies(sources: readonly PolicySource[], problems: Problem[]) {
  const checked: { file: string; policy: Policy }[] = []
  for (const [index, { file, policy }] of sources.entries()) {
    const known = problems.length
    const label =
      isObject(policy) && typeof policy.name === 'string' ? `policy "${policy.name}"` : `policy ${index + 1}`
    const report: Report = (key, message, fix) =>
      void problems.push({ file, place: key ? `${label}, ${key}` : label, message, fix })
    validate(policySchema, policy, report)
    if (!isObject(policy)) continue
    const { name, match, decide, review } = policy
    const twin = checked.find((other) => other.policy.name === name)
    if (twin) report('name', `${twin.file} has a policy of the same name.`, 'Rename one of them.')
    if (decide === undefined && review === undefined)
      report('', 'It needs a function `decide` or `review`.', 'Add decide: (ctx) => ({ allow: true }).')
    for (const key of ['objects', 'operations']) {
      if (review === undefined && isObject(match) && match[key])
        report(
          `match.${key}`,
          'It selects real changes, which only `review` sees.',
          'Write the rule as review(ctx).',
        )
    }
    if (problems.length === known) checked.push({ file, policy: policy as unknown as Policy })
  }
  return checked
}

/** Finds names in `match` that do not exist. A misspelt name would silently turn its policy off. */
export function unknownMatches(
  sources: readonly { file: string; policy: Policy }[],
  key: 'tools' | 'objects',
  known: readonly string[],
): (Problem & { readonly name: string })[] {
  return sources.flatMap(({ file, policy }) =>
    (policy.match?.[key] ?? [])
      .filter((name) => !known.includes(name))
      .map((name) => ({
        name,
        file,
        place: `policy "${policy.name}", match.${key}`,
        message: `There is no ${key === 'tools' ? 'tool' : 'object'} "${name}".`,
        fix: suggestName(name, known),
      })),
  )
}
