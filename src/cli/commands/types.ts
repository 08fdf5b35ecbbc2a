import { CommandError } from '../command-error.ts'
import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { buildCatalog } from '../../catalog/catalog.ts'
import { readObjectFiles } from '../../catalog/object-files.ts'
import { declareTypes, TYPES_MARK } from '../../catalog/typescript.ts'
import { type Problem, throwIfProblems } from '../../contract/problems.ts'
import { defineCommand } from '../command.ts'
import { readGenerated, writeFile } from '../build/write-files.ts'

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
      const stored = existsSync(file) ? readGenerated(file) : ''
      if (stored === text) return terminal.print(`${out} is up to date.`)
      if (stored.trim() !== '' && !stored.startsWith(TYPES_MARK)) {
        throw new CommandError(
          `${out} was not written by \`weave types\`, so it is left as it is.`,
          'Move it, or choose another file with --out.',
        )
      }
      if (check) throw new CommandError(`${out} is out of date.`, 'Run `weave types`.')
      writeFile(file, text)
      terminal.print(`Wrote ${out}.`)
    },
  }),
]
