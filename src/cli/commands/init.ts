import { randomBytes } from 'node:crypto'
import { appendFileSync, existsSync, mkdirSync } from 'node:fs'
import { basename, join, resolve, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import { readObjectFiles } from '../../catalog/object-files.ts'
import { CommandError, defineCommand } from '../command.ts'
import { findConfigFile, readEnvFile, readUserFile } from '../../config/project-files.ts'
import { fromTemplate, writeFile } from '../build/write-files.ts'

// The object is last, so that a run which failed before it still counts as having none.
const SAMPLE = ['README.md', 'tools/complete_task.ts', 'objects/task/schema.json']
const FILES = [
  'policies/approve-deletes.ts',
  'package.json',
  'tsconfig.json',
  // Last, so that a run which failed can be repeated.
  'weavekit.config.ts',
]
const IGNORED = ['.env', '.weave/', 'dist/', 'node_modules/']
const KEYS = ['WEAVE_AGENT_KEY', 'WEAVE_ADMIN_KEY']

export const commands = [
  defineCommand({
    name: 'init',
    summary: 'Start a project with one object, one tool and one policy. No file is overwritten.',
    args: { folder: { help: 'where to put it (default: the current folder)', optional: true } },
    needs: 'nothing',
    async run({ args, terminal }) {
      const root = resolve(args.folder ?? '.')
      const config = findConfigFile(root)
      if (config)
        throw new CommandError(`${config} exists, so this is a project already.`, 'Nothing was changed.')
      mkdirSync(root, { recursive: true })
      addIgnored(root)
      addKeys(root)

      const values = {
        __PROJECT__: packageName(root),
        __TOOLWEAVE__: JSON.stringify(`file:${ownFolder()}`).slice(1, -1),
      }
      // Beside a user's own objects, the sample would ask for a table in their database.
      const hasObjects = (await readObjectFiles(root, [])).length > 0
      if (hasObjects) writeFile(join(root, 'tools/.gitkeep'), '', { flag: 'a' })
      for (const name of hasObjects ? FILES : [...SAMPLE, ...FILES]) {
        const exists = existsSync(join(root, name))
        if (!exists) writeFile(join(root, name), fromTemplate(`project/${name}`, values), { flag: 'wx' })
        terminal.print(`  ${exists ? 'kept   ' : 'created'}  ${name}`)
      }
      terminal.print(`  The keys ${KEYS.join(' and ')} are in .env, which git ignores.`)
      const url = process.env.DATABASE_URL ?? readEnvFile(root).DATABASE_URL
      const lacksTable = !hasObjects && url?.startsWith('postgres')
      const next = lacksTable ? "weave migrate, which adds the sample's table to DATABASE_URL, then " : ''
      terminal.print(`\nNext${args.folder ? `, in ${args.folder}` : ''}: ${next}weave dev`)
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

/** A new package.json depends on the very copy that wrote it, however that was installed. */
function ownFolder(): string {
  return resolve(fileURLToPath(new URL('../../..', import.meta.url))).replaceAll(sep, '/')
}

function addIgnored(root: string): void {
  const file = join(root, '.gitignore')
  const nameOf = (line: string) => line.trim().replace(/\/$/, '')
  const present = readUserFile(file, { optional: true }).text.split('\n').map(nameOf)
  appendLines(
    file,
    IGNORED.filter((line) => !present.includes(nameOf(line))),
    0o644,
  )
}

/** An empty key, as copied from a .env.example, is none. The line that is added outranks it. */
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
