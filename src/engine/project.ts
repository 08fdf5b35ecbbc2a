import { distance } from 'fastest-levenshtein'
import { type ObjectFile, readObjectFiles } from '../catalog/object-files.ts'
import { CONFIG_SOURCE } from '../config/settings.ts'
import type { Settings } from '../contract/config.ts'
import type { Log } from '../contract/log.ts'
import type { Policy } from '../contract/policy.ts'
import type { Problem } from '../contract/problems.ts'
import type { HookRunner } from '../data/hooks/hook-runner.ts'
import { loadHooks } from '../data/hooks/load.ts'
import { checkPolicies, unknownMatches } from '../policies/policy-checks.ts'
import type { ToolSource } from '../tools/registry.ts'
import { suggestName } from '../util/suggest-name.ts'

/** All that a project's files declare. None of it needs the database. */
export interface Project {
  readonly objects: readonly ObjectFile[]
  readonly tools: readonly ToolSource[]
  readonly policies: readonly { readonly file: string; readonly policy: Policy }[]
  readonly hooks: HookRunner
}

export async function loadProject(settings: Settings, log: Log, problems: Problem[]): Promise<Project> {
  const { schemaDir, toolsDir, policies, script } = settings
  const objects = await readObjectFiles(schemaDir, problems)
  const loader = () => import('../tools/loader.ts')
  const tools = toolsDir ? await (await loader()).loadTools(toolsDir, problems) : []
  const sources =
    typeof policies === 'string'
      ? await (await loader()).loadPolicies(policies, problems)
      : policies.map((policy) => ({ file: CONFIG_SOURCE, policy }))
  const hooks = await loadHooks({ schemaDir, objects, script, log }, problems)
  return { objects, tools, policies: checkPolicies(sources, problems), hooks }
}

/** A host may still register the tool that a policy names, but a near miss of one that exists is a typing error. */
export function misspeltTools({ policies }: Project, known: readonly string[]): Problem[] {
  return unknownMatches(policies, 'tools', known).filter(({ name }) =>
    known.some((other) => distance(name, other) <= 2),
  )
}

/** Only a warning: such a grant allows less than was meant, and a host may run a tool that it never registers. */
export function unknownThrough({ objects }: Project, known: readonly string[]): Problem[] {
  return objects.flatMap(({ file, grants }) =>
    grants.flatMap(({ place, through = [] }) =>
      through
        .filter((name) => !known.includes(name))
        .map((name) => ({
          file,
          place: `${place}.through`,
          message: `There is no tool "${name}".`,
          fix: suggestName(name, known),
        })),
    ),
  )
}
