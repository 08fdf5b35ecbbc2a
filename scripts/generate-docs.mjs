// Writes docs/reference from the built engine. With --check it writes nothing, and fails if a page is stale.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { COMMAND_GROUPS, loadCommands } from '../dist/cli/command-list.js'
import { syncPages } from '../dist/cli/build/generated-pages.js'
import { createProgram } from '../dist/cli/program.js'
import { toolPages } from '../dist/cli/build/tool-pages.js'
import { createEngine } from '../dist/index.js'

const reference = fileURLToPath(new URL('../docs/reference', import.meta.url))
const write = !process.argv.includes('--check')

async function builtInTools() {
  const schemaDir = mkdtempSync(join(tmpdir(), 'toolweave-docs-'))
  const engine = await createEngine({
    databaseUrl: 'pglite:memory',
    schemaDir,
    subsystems: { audit: { replay: true } },
  })
  const tools = engine.tools.list()
  await engine.close()
  rmSync(schemaDir, { recursive: true })
  return tools
}

function helpSections(command, path) {
  if (command.commands.length > 0)
    return command.commands.flatMap((child) => helpSections(child, `${path} ${child.name()}`))
  command.configureHelp({ helpWidth: 110 })
  return [`## ${path}\n\n\`\`\`text\n${command.helpInformation()}\`\`\`\n`]
}

const commands = (await Promise.all(Object.keys(COMMAND_GROUPS).map(loadCommands))).flat()
const commandPage = ['# Commands\n', ...helpSections(createProgram(commands), 'weave')].join('\n')
const drift = [
  ...syncPages(reference, new Map([['cli.md', commandPage]]), { write }),
  ...syncPages(join(reference, 'tools'), toolPages(await builtInTools()), { write }),
]

for (const path of drift) console.log(`${write ? 'updated' : 'stale'}: ${path}`)
if (!write && drift.length > 0) {
  console.error('Run `npm run docs:generate`, and commit the result.')
  process.exitCode = 1
}
