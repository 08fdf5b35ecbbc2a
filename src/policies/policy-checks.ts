import type { Policy } from '../contract/policy.ts'
import type { Problem } from '../contract/problems.ts'
import { isObject } from '../util/json.ts'
import { suggestName } from '../util/suggest-name.ts'

export interface PolicySource {
  readonly file: string
  readonly policy: unknown
}

const KEYS = ['name', 'description', 'match', 'decide', 'review']
const MATCH_KEYS = ['tools', 'objects', 'operations']
const OPERATIONS = ['create', 'update', 'delete']

type Report = (place: string, message: string, fix: string) => void

function checkMatch(match: unknown, reviews: boolean, report: Report): void {
  if (!isObject(match)) return report('match', 'It is not an object.', 'Write match: { tools: ["name"] }.')
  for (const [key, names] of Object.entries(match)) {
    const place = `match.${key}`
    if (!MATCH_KEYS.includes(key)) report(place, 'There is no such key.', suggestName(key, MATCH_KEYS))
    else if (!Array.isArray(names) || names.length === 0 || names.some((name) => typeof name !== 'string')) {
      report(place, 'It is not a list of names.', 'List at least one, or leave the key out to match all.')
    } else if (key !== 'tools' && !reviews) {
      report(place, 'It selects real changes, which only `review` sees.', 'Write the rule as review(ctx).')
    } else if (key === 'operations') {
      for (const name of names.filter((known: string) => !OPERATIONS.includes(known))) {
        report(place, `"${name}" is not an operation.`, suggestName(name, OPERATIONS))
      }
    }
  }
}

/** Gives the policies that are well formed, and reports the rest. */
export function checkPolicies(sources: readonly PolicySource[], problems: Problem[]) {
  const checked: { file: string; policy: Policy }[] = []
  for (const [index, { file, policy }] of sources.entries()) {
    const known = problems.length
    const label =
      isObject(policy) && typeof policy.name === 'string' ? `policy "${policy.name}"` : `policy ${index + 1}`
    const report: Report = (key, message, fix) =>
      void problems.push({ file, place: key ? `${label}, ${key}` : label, message, fix })
    if (!isObject(policy)) {
      report('', 'It is not an object.', 'Write { name, decide }.')
      continue
    }
    for (const key of Object.keys(policy)) {
      if (!KEYS.includes(key)) report(key, 'There is no such key.', suggestName(key, KEYS))
    }
    if (typeof policy.name !== 'string' || !policy.name) report('name', 'It has no name.', 'Give it one.')
    const twin = checked.find((other) => other.policy.name === policy.name)
    if (twin) report('name', `${twin.file} has a policy of the same name.`, 'Rename one of them.')
    const hooks = [policy.decide, policy.review].filter((hook) => hook !== undefined)
    if (hooks.length === 0 || hooks.some((hook) => typeof hook !== 'function')) {
      report('', 'It needs a function `decide` or `review`.', 'Add decide: (ctx) => ({ allow: true }).')
    }
    if (policy.match !== undefined) checkMatch(policy.match, policy.review !== undefined, report)
    if (problems.length === known) checked.push({ file, policy: policy as unknown as Policy })
  }
  return checked
}

/** A name that matches nothing would leave its rule silently off. */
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
