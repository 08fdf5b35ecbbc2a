import { CommandError } from '../command-error.ts'
import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs'
import { extname, join, relative, sep } from 'node:path'
import { resolveSettings } from '../../config/settings.ts'
import { type Problem, throwIfProblems } from '../../contract/problems.ts'
import { listPolicyFiles, listToolFiles } from '../../tools/loader.ts'
import { BUILT, type BuildRecord, hashFile } from '../build/build-record.ts'
import { defineCommand } from '../command.ts'
import { compile } from '../build/compile.ts'
import { loadProject } from '../project.ts'
import { writeFile } from '../build/write-files.ts'

export const commands = [
  defineCommand({
    name: 'build',
    summary: 'Compile the config, tools and policies to dist/',
    needs: 'nothing',
    async run({ terminal }) {
      const { root, configFile, config } = await loadProject({ ignoreBuild: true, requireUrl: true })
      // The config is validated at start-up, not here: its keys and database URL are often unset during a build.
      const settings = resolveSettings(config, [])
      const sourceOf = (configured: unknown, name: 'tools' | 'policies') => {
        if (typeof configured === 'string' && configured !== join(root, BUILT[name])) return configured
        const usual = join(root, name)
        return configured !== undefined || existsSync(usual) ? usual : undefined
      }
      const toolsDir = sourceOf(settings.toolsDir, 'tools')
      const policiesDir =
        typeof settings.policies === 'string' ? sourceOf(settings.policies, 'policies') : undefined

      const problems: Problem[] = []
      const tools = toolsDir ? entries(listToolFiles(toolsDir, problems), toolsDir, BUILT.tools) : []
      const policies = policiesDir
        ? entries(listPolicyFiles(policiesDir, problems), policiesDir, BUILT.policies)
        : []
      throwIfProblems(problems)
      const configEntry = configFile ? [{ in: configFile, out: withoutExtension(BUILT.config) }] : []
      const { outputs, inputs } = await compile(root, [...configEntry, ...tools, ...policies], BUILT.shared)

      const folders = [
        BUILT.shared,
        ...(toolsDir ? [BUILT.tools] : []),
        ...(policiesDir ? [BUILT.policies] : []),
      ]
      const doomed = inputs.find((path) => folders.some((folder) => path.startsWith(join(folder, sep))))
      if (doomed) {
        throw new CommandError(
          `${doomed} is a source of this build, but lies in a folder that the build empties.`,
          'Move it out of dist/. Nothing was changed.',
        )
      }
      clearOutput(root, folders)
      for (const [path, text] of outputs) writeFile(path, text)
      const record: BuildRecord = {
        toolsDir: toolsDir && relative(root, toolsDir),
        policiesDir: policiesDir && relative(root, policiesDir),
        hashes: Object.fromEntries(inputs.map((path) => [path, hashFile(join(root, path))])),
      }
      // Written last, so that an interrupted build is never used.
      writeFile(join(root, BUILT.record), JSON.stringify(record, null, 2))
      terminal.print(`Built dist/ from the config, ${tools.length} tool and ${policies.length} policy files.`)
    },
  }),
]

const withoutExtension = (path: string) => path.slice(0, -extname(path).length)

function entries(files: readonly string[], folder: string, outFolder: string) {
  return files.map((file) => ({ in: file, out: join(outFolder, withoutExtension(relative(folder, file))) }))
}

/** The rest of dist/ may be the project's own, so only these folders are emptied and marked as ES modules. */
function clearOutput(root: string, folders: readonly string[]): void {
  const manifest = join(root, 'package.json')
  const isModule = existsSync(manifest) && /"type"\s*:\s*"module"/.test(readFileSync(manifest, 'utf8'))
  rmSync(join(root, BUILT.record), { force: true })
  for (const folder of folders) {
    rmSync(join(root, folder), { recursive: true, force: true })
    mkdirSync(join(root, folder), { recursive: true })
    if (!isModule) writeFile(join(root, folder, 'package.json'), '{ "type": "module" }\n')
  }
}
