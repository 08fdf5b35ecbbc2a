import { CommandError } from '../command-error.ts'
import { randomBytes } from 'node:crypto'
import { appendFileSync, existsSync, mkdirSync } from 'node:fs'
import { basename, join, resolve } from 'node:path'
import { readObjectFiles } from '../../catalog/object-files.ts'
import { defineCommand } from '../command.ts'
import { findConfigFile, readEnvFile, readUserFile } from '../../config/project-files.ts'
import { fromTemplate, writeFile } from '../build/write-files.ts'
import { setUpPackage } from '../init/package-json.ts'

// The object is written last. If init fails earlier, the next run finds no objects and writes the rest of the sample.
const SAMPLE = ['README.md', 'tools/complete_task.ts', 'objects/task/schema.json']
const FILES = [
  'policies/approve-deletes.ts',
  'tsconfig.json',
  // Written last, because init refuses a folder that has a config, and a failed run must be repeatable.
  'weavekit.config.ts',
]
const IGNORED = ['.env', '.weave/', 'dist/', 'node_modules/']
const KEYS = ['WEAVE_AGENT_KEY', 'WEAVE_ADMIN_KEY']

export const commands = [
  defineCommand({
    name: 'init',
    summary: 'Start a project with one object, one tool and one policy. Existing files are kept.',
    args: { folder: { help: 'where to put it (default: the current folder)', optional: true } },
    needs: 'nothing',
    async run({ args, terminal }) {
      const root = resolve(args.folder ?? '.')
      const config = findConfigFile(root)
      if (config)
        throw new CommandError(`${config} exists, so this is a project already.`, 'Nothing was changed.')
      mkdirSync(root, { recursive: true })
      const project = packageName(root)
      const { action, tarball, install } = setUpPackage(root, project)
      // Many .gitignore files list *.tgz, and a clone cannot be installed without the tarball.
      addIgnored(root, tarball && action !== 'kept' ? [...IGNORED, '!toolweave-*.tgz'] : IGNORED)
      addKeys(root)

      terminal.print(`  ${action.padEnd(7)}  package.json`)
      // A project with its own objects gets no sample, which would need a new table in the user's database.
      const hasObjects = (await readObjectFiles(root, [])).length > 0
      if (hasObjects) writeFile(join(root, 'tools/.gitkeep'), '', { flag: 'a' })
      for (const name of hasObjects ? FILES : [...SAMPLE, ...FILES]) {
        const exists = existsSync(join(root, name))
        if (!exists)
          writeFile(join(root, name), fromTemplate(`project/${name}`, { __PROJECT__: project }), {
            flag: 'wx',
          })
        terminal.print(`  ${exists ? 'kept   ' : 'created'}  ${name}`)
      }
      terminal.print(`  The keys ${KEYS.join(' and ')} are in .env, which git ignores.`)
      if (tarball) terminal.print(`  ${tarball} is this copy of toolweave. Commit it with the project.`)
      const url = process.env.DATABASE_URL ?? readEnvFile(root).DATABASE_URL
      const lacksTable = !hasObjects && url?.startsWith('postgres')
      const next = lacksTable ? "weave migrate, which adds the sample's table to DATABASE_URL, then " : ''
      terminal.print(`\nNext${args.folder ? `, in ${args.folder}` : ''}: ${next}weave dev`)
      terminal.print(`Before you type-check, test or deploy: ${install}`)
    },
  }),
]

function packageName(root: string): string {
  return (
    basename(root)
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-')
      .replace(/^-|-$/g, '') || 'weave-project'
  )
}

function addIgnored(root: string, patterns: readonly string[]): void {
  const file = join(root, '.gitignore')
  const nameOf = (line: string) => line.trim().replace(/\/$/, '')
  const present = readUserFile(file, { optional: true }).text.split('\n').map(nameOf)
  appendLines(
    file,
    patterns.filter((line) => !present.includes(nameOf(line))),
    0o644,
  )
}

/** An empty key, as copied from a .env.example, counts as missing. The appended line wins because it comes later. */
function addKeys(root: string): void {
  const present = readEnvFile(root)
  const missing = KEYS.filter((name) => !present[name]?.trim())
  appendLines(
    join(root, '.env'),
    missing.map((name) => `${name}=sk-${randomBytes(24).toString('hex')}`),
    0o600,
  )
}

function appendLines(file: string, lines: readonly string[], mode: number): void {
  const { text, encoding } = readUserFile(file, { optional: true })
  const lineEnd = text.includes('\r\n') ? '\r\n' : '\n'
  const start = text === '' || text.endsWith('\n') ? '' : lineEnd
  if (lines.length > 0) appendFileSync(file, start + lines.join(lineEnd) + lineEnd, { mode, encoding })
}
