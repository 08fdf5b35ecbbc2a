import { randomBytes } from 'node:crypto'
import { appendFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs'
import { basename, join, resolve, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import { CommandError, defineCommand } from '../command.ts'
import { findConfigFile } from '../../config/project-files.ts'
import { fromTemplate, writeFile } from '../write-files.ts'

const FILES = [
  'weavekit.config.ts',
  'objects/task/schema.json',
  'tools/complete_task.ts',
  'policies/approve-deletes.ts',
  'package.json',
  'tsconfig.json',
  'README.md',
]
const IGNORED = ['.env', '.weave/', 'dist/', 'node_modules/']
const KEYS = ['WEAVE_AGENT_KEY', 'WEAVE_ADMIN_KEY']

export const commands = [
  defineCommand({
    name: 'init',
    summary: 'Start a project with one object, one tool and one policy. No file is overwritten.',
    args: { folder: { help: 'where to put it (default: the current folder)', optional: true } },
    needs: 'nothing',
    run({ args, terminal }) {
      const root = resolve(args.folder ?? '.')
      const config = findConfigFile(root)
      if (config)
        throw new CommandError(`${config} exists, so this is a project already.`, 'Nothing was changed.')
      mkdirSync(root, { recursive: true })

      const values = {
        __PROJECT__: packageName(root),
        __TOOLWEAVE__: JSON.stringify(`file:${ownFolder()}`).slice(1, -1),
      }
      for (const name of FILES) {
        const exists = existsSync(join(root, name))
        if (!exists) writeFile(join(root, name), fromTemplate(`project/${name}`, values), { flag: 'wx' })
        terminal.print(`  ${exists ? 'kept   ' : 'created'}  ${name}`)
      }
      addMissingLines(join(root, '.gitignore'), IGNORED, 0o644)
      addMissingLines(
        join(root, '.env'),
        KEYS.map((name) => `${name}=sk-${randomBytes(24).toString('hex')}`),
        0o600,
      )
      terminal.print(`  The keys ${KEYS.join(' and ')} are in .env, which git ignores.`)
      terminal.print(`\nNext${args.folder ? `, in ${args.folder}` : ''}: weave dev`)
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

/** A line counts as present if the file has one with the same text before any `=`. */
function addMissingLines(file: string, lines: readonly string[], mode: number): void {
  const text = existsSync(file) ? readFileSync(file, 'utf8') : ''
  const nameOf = (line: string) =>
    line
      .replace(/^export |=.*/gs, '')
      .trim()
      .replace(/\/$/, '')
  const present = new Set(text.split('\n').map(nameOf))
  const missing = lines.filter((line) => !present.has(nameOf(line)))
  const lineEnd = text.includes('\r\n') ? '\r\n' : '\n'
  const start = text === '' || text.endsWith('\n') ? '' : lineEnd
  if (missing.length > 0) appendFileSync(file, start + missing.join(lineEnd) + lineEnd, { mode })
}
