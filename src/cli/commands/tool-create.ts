import { CommandError } from '../command-error.ts'
import { existsSync } from 'node:fs'
import { join, relative, sep } from 'node:path'
import { resolveSettings } from '../../config/settings.ts'
import type { Problem } from '../../contract/problems.ts'
import { loadTools } from '../../tools/loader.ts'
import { Registry } from '../../tools/registry.ts'
import { BUILT } from '../build/build-record.ts'
import { defineCommand } from '../command.ts'
import { loadProject } from '../project.ts'
import { fromTemplate, writeFile } from '../build/write-files.ts'

export const commands = [
  defineCommand({
    name: 'tool:create',
    summary:
      'Write a tool with a strict schema and a typed handler, with a test of each and a test of its wiring',
    args: { name: { help: 'such as refund_order' } },
    needs: 'nothing',
    async run({ args: { name }, terminal }) {
      checkName(name)
      const { root, config } = await loadProject({ ignoreBuild: true, requireUrl: true })
      const { schemaDir, toolsDir } = resolveSettings(config, [])
      const folder = toolsDir && toolsDir !== join(root, BUILT.tools) ? toolsDir : join(schemaDir, 'tools')
      const files = {
        'tool.ts.txt': join(folder, `${name}.ts`),
        'service.test.ts.txt': join(folder, `${name}.test.ts`),
        'wiring.test.ts.txt': join(folder, `${name}.wiring.test.ts`),
      }
      const taken =
        Object.values(files).find((file) => existsSync(file)) ??
        (await loadTools(folder, [])).find(({ definition }) => definition.name === name)?.file
      if (taken)
        throw new CommandError(
          `${relative(root, taken)} already has the name "${name}".`,
          'Nothing was written.',
        )

      const camel = name.replace(/_+(.?)/g, (_, letter: string) => letter.toUpperCase())
      const values = {
        __NAME__: name,
        __CAMEL__: camel,
        __PASCAL__: camel.replace(/^./, (letter) => letter.toUpperCase()),
        __TO_ROOT__: relative(folder, root).replaceAll(sep, '/') || '.',
      }
      for (const [template, file] of Object.entries(files)) {
        writeFile(file, fromTemplate(`tool/${template}`, values), { flag: 'wx' })
        terminal.print(`  created  ${relative(root, file)}`)
      }
      if (!toolsDir) terminal.warn("Set tools.toolsDir to 'tools' in the config, or the tool is not loaded.")
      terminal.print('Run its tests with `npx vitest run`, and update the reference with `weave docs`.')
    },
  }),
]

function checkName(name: string): void {
  const problems: Problem[] = []
  const definition = { name, description: 'A new tool', inputSchema: { type: 'object' }, handler() {} }
  new Registry().add([{ file: name, definition }], problems)
  if (problems[0]) throw new CommandError(problems[0].message, 'Name it for its purpose, as in refund_order.')
}
