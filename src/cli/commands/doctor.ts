import { JSON_OPTION } from '../command.ts'
import { isAbsolute, relative } from 'node:path'
import type { Finding } from '../../catalog/doctor/finding.ts'
import { examineObjects } from '../../catalog/doctor/objects.ts'
import { examineServer } from '../../catalog/doctor/system.ts'
import { createLog } from '../../config/log.ts'
import type { Problem } from '../../contract/problems.ts'
import { unknownMatches } from '../../policies/policy-checks.ts'
import { readSchema } from '../../engine/catalog-state.ts'
import { loadProject, misspeltTools, type Project, unknownThrough } from '../../engine/project.ts'
import { Registry } from '../../tools/registry.ts'
import { defineCommand } from '../command.ts'

function describe({ level, file, place, message, fix }: Finding): string {
  return `${level}: ${file}${place ? ` (${place})` : ''}: ${message}\n  Fix: ${fix}`
}

/** A policy that names an undefined tool is only a warning, because a host program may register that tool. */
function examineTools(project: Project): Finding[] {
  const registry = new Registry()
  const errors: Problem[] = []
  // One by one, so that a bad tool does not make the good ones unknown.
  for (const tool of project.tools) registry.add([tool], errors)
  const known = registry.names()
  const misspelt = new Set(misspeltTools(project, known).map(({ message }) => message))
  return [
    ...errors.map((problem): Finding => ({ level: 'error', ...problem })),
    ...unknownMatches(project.policies, 'tools', known).map(
      ({ name: _name, ...problem }): Finding => ({
        level: misspelt.has(problem.message) ? 'error' : 'warning',
        ...problem,
      }),
    ),
    ...unknownThrough(project, known).map((problem): Finding => ({ level: 'warning', ...problem })),
  ]
}

export const commands = [
  defineCommand({
    name: 'doctor',
    summary: 'Check the connection, privileges, drift and the indexes that grants need',
    needs: 'database',
    options: { strict: { help: 'fail on warnings too' }, json: JSON_OPTION },
    async run({ db, settings, project: { root }, options, terminal }) {
      const server = await examineServer(db)
      const problems: Problem[] = []
      const project = await loadProject(settings, createLog(settings.log), problems)
      project.hooks.close()
      const { catalog } = await readSchema(db, project, problems)
      const findings = [
        ...server.findings,
        ...problems.map((problem): Finding => ({ level: 'error', ...problem })),
        ...examineTools(project),
        ...(await examineObjects(db, project.objects, catalog)),
      ].map((found) => ({ ...found, file: isAbsolute(found.file) ? relative(root, found.file) : found.file }))

      const errors = findings.filter(({ level }) => level === 'error').length
      const ok = (options.strict ? findings.length : errors) === 0
      if (options.json) terminal.json({ ok, connection: server.connection, findings })
      else {
        const counts = `Objects: ${catalog.objects.size}. Errors: ${errors}. Warnings: ${findings.length - errors}.`
        terminal.print([`Connected to ${server.connection}.`, ...findings.map(describe), counts].join('\n'))
      }
      return ok ? 0 : 1
    },
  }),
]
