import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { buildCatalog } from '../../catalog/catalog.ts'
import { readObjectFiles } from '../../catalog/object-files.ts'
import { declareTypes } from '../../catalog/typescript.ts'
import { type Problem, throwIfProblems } from '../../contract/problems.ts'
import { CommandError, defineCommand } from '../command.ts'

export const commands = [
  defineCommand({
    name: 'types',
    summary: 'Write TypeScript types, so that the compiler checks dataAccess calls',
    needs: 'database',
    options: {
      out: { value: 'file', default: 'weavekit-types.d.ts', help: 'where to write them' },
      check: { help: 'write nothing, and fail if the file is out of date' },
    },
    async run({ db, settings, project, options: { out, check }, terminal }) {
      const problems: Problem[] = []
      const catalog = await buildCatalog(db, await readObjectFiles(settings.schemaDir, problems), problems)
      throwIfProblems(problems)
      const file = resolve(project.root, out)
      const text = declareTypes(catalog)
      if (existsSync(file) && readFileSync(file, 'utf8').replaceAll('\r\n', '\n') === text) {
        return terminal.print(`${out} is up to date.`)
      }
      if (check) throw new CommandError(`${out} is out of date.`, 'Run `weave types`.')
      mkdirSync(dirname(file), { recursive: true })
      writeFileSync(file, text)
      terminal.print(`Wrote ${out}.`)
    },
  }),
]
