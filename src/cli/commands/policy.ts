import { JSON_OPTION } from '../command.ts'
import { CommandError } from '../command-error.ts'
import { resolve } from 'node:path'
import type { Backtest } from '../../contract/audit-api.ts'
import type { Policy } from '../../contract/policy.ts'
import { type Problem, throwIfProblems } from '../../contract/problems.ts'
import type { Tool } from '../../contract/tool.ts'
import { checkPolicies, unknownMatches } from '../../policies/policy-checks.ts'
import { loadPolicies } from '../../tools/loader.ts'
import { defineCommand } from '../command.ts'
import { renderTable } from '../output/render.ts'
import { CALL_FILTERS, callFilter, counted, progressOn } from './audit-options.ts'

export const commands = [
  defineCommand({
    name: 'policy test',
    summary: 'Judge recorded calls by the policies on disk, with rows as they were; nothing executes',
    options: {
      policies: { value: 'folder', help: 'draft policies to try, in place of those in the config' },
      ...CALL_FILTERS,
      check: { help: 'exit with 1 if any call would be treated differently' },
      json: JSON_OPTION,
    },
    needs: 'engine',
    async run({ engine, project, settings, options, terminal }) {
      const source = options.policies ? resolve(project.root, options.policies) : settings.policies
      const policies = typeof source === 'string' ? await policiesIn(source, engine.tools.list()) : source
      if (policies.length === 0) {
        throw new CommandError(
          'There is no policy to test.',
          'Set tools.guardrails.policies, or give --policies.',
        )
      }
      const onProgress = progressOn(terminal, 'Calls judged')
      const result = await engine.audit.backtest(policies, { ...callFilter(options), onProgress })
      if (options.json) terminal.json(result)
      else terminal.print(describeBacktest(result))
      return options.check && result.changed.length > 0 ? 1 : 0
    },
  }),
]

async function policiesIn(folder: string, tools: readonly Tool[]): Promise<Policy[]> {
  const problems: Problem[] = []
  const loaded = checkPolicies(await loadPolicies(folder, problems), problems)
  problems.push(
    ...unknownMatches(
      loaded,
      'tools',
      tools.map(({ name }) => name),
    ),
  )
  throwIfProblems(problems)
  return loaded.map(({ policy }) => policy)
}

function describeBacktest({ calls, unchanged, changed, unjudged }: Backtest): string {
  const changes = changed.map(({ ts, callId, subjectId, tool, was, now, verdicts }) => {
    const rules = verdicts.map(({ policy, reason }) => (reason ? `${policy}: ${reason}` : policy))
    return [`${ts.slice(0, 19)}Z`, callId, subjectId, tool, was, now, rules.join('; ') || null]
  })
  const open = unjudged.map(({ ts, callId, subjectId, tool, reason }) => [
    `${ts.slice(0, 19)}Z`,
    callId,
    subjectId,
    tool,
    reason,
  ])
  return [
    changed.length > 0 && renderTable(['TIME', 'CALL', 'SUBJECT', 'TOOL', 'WAS', 'NOW', 'WHY'], changes),
    open.length > 0 && `Not judged:\n${renderTable(['TIME', 'CALL', 'SUBJECT', 'TOOL', 'WHY'], open)}`,
    `${counted(calls, 'call')}: ${unchanged} as before, ${changed.length} treated differently, ${unjudged.length} not judged.`,
  ]
    .filter(Boolean)
    .join('\n\n')
}
