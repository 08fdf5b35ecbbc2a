import { z } from 'zod'
import { quoted, refusal } from '../refusal.ts'
import { READS, type WorkspaceSettings, workspaceTool } from '../tool.ts'
import { find } from './find.ts'
import { node } from './node.ts'
import { ripgrep } from './ripgrep.ts'
import { type CommandHandler, type CommandRules, commandFrom } from './rules.ts'
import { TEXT_COMMANDS } from './text-commands.ts'
import { splitWords } from './words.ts'

const BUILT_IN = new Map<string, CommandHandler>([
  ...TEXT_COMMANDS.map((rules) => [rules.name, commandFrom(rules)] as const),
  ['find', find],
  ['rg', ripgrep],
  ['node', node],
])

const schema = z.strictObject({
  command: z.string().max(16_384).describe(`One command, such as: rg -n 'TODO' src`),
})

export function bashCommandTool(
  settings: WorkspaceSettings,
  allowed: readonly (string | CommandRules)[] = [...BUILT_IN.keys()],
) {
  const commands = new Map(allowed.map(toCommand))
  const names = [...commands.keys()].join(', ') || 'none'
  const description =
    `Run one read-only command in the workspace root. Allowed: ${names}. There is no shell: no pipes, ` +
    'redirects, chaining or substitution. Quotes work, globs in paths are expanded, and paths must be relative.'

  return workspaceTool(
    settings,
    { name: 'bash_command', description, schema, ...READS },
    (args, workspace) => {
      const [first, ...words] = splitWords(args.command)
      if (!first) throw refusal('command', 'The command is empty.', `Allowed commands: ${names}.`)
      const command = commands.get(first.text)
      if (command) return command(words, workspace)
      throw refusal(
        'command',
        `The command ${quoted(first.text)} is not allowed. Only those on a read-only allowlist run: ` +
          'no interpreters, no network commands, and nothing that writes.',
        `Allowed commands: ${names}. Change files with write_file and edit_file.`,
      )
    },
  )
}

function toCommand(entry: string | CommandRules): [string, CommandHandler] {
  if (typeof entry !== 'string') return [entry.name, commandFrom(entry)]
  const command = BUILT_IN.get(entry)
  if (command) return [entry, command]
  throw new Error(
    `allowedBashCommands names ${quoted(entry)}, which has no built-in rules. Give its rules in place of the ` +
      `name, such as { name: ${quoted(entry)}, flags: ['-l'] }, or use: ${[...BUILT_IN.keys()].join(', ')}.`,
  )
}
