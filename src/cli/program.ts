import { CommandError } from './command-error.ts'
import { InvalidArgumentError, Option, Command as Program } from 'commander'
import { readUserFile } from '../config/project-files.ts'
import { VERSION } from '../util/version.ts'
import type { Command, CommandInput, OptionSpec } from './command.ts'
import { COMMAND_GROUPS } from './command-list.ts'

type CommandRunner = (command: Command, input: CommandInput) => Promise<void>

/** The parser for `weave`. Groups whose commands are not given appear only in the help. */
export function createProgram(commands: readonly Command[], run: CommandRunner): Program {
  const program = new Program('weave')
    .description('Governed tools for AI agents on PostgreSQL')
    .version(VERSION)
    .option('-C, --project <folder>', 'run in this project folder')
    .showHelpAfterError('Add --help to see the usage.')
    .hook('preAction', () => {
      const { project } = program.opts<{ project?: string }>()
      if (project) process.chdir(project)
    })
  for (const [name, { summary }] of Object.entries(COMMAND_GROUPS)) program.command(name).summary(summary)
  for (const command of commands) addCommand(program, command, run)
  return program
}

function addCommand(program: Program, command: Command, run: CommandRunner): void {
  const parser = command.name
    .split(' ')
    .reduce(
      (parent, word) => parent.commands.find((child) => child.name() === word) ?? parent.command(word),
      program,
    )
    .description(command.summary)
  const args = Object.entries(command.args ?? {})
  const options = Object.entries(command.options ?? {}).map(([name, spec]) => ({
    name,
    spec,
    option: optionFor(name, spec),
  }))
  for (const [name, { help, optional, many }] of args) {
    const label = many ? `${name}...` : name
    parser.argument(optional ? `[${label}]` : `<${label}>`, help)
  }
  for (const { option } of options) parser.addOption(option)
  parser.action(() =>
    run(command, {
      args: Object.fromEntries(args.map(([name], index) => [name, parser.processedArgs[index]])),
      options: Object.fromEntries(
        options.map(({ name, spec, option }) => [
          name,
          valueOf(spec, option, parser.getOptionValue(option.attributeName())),
        ]),
      ),
    }),
  )
}

function valueOf(spec: OptionSpec, option: Option, parsed: unknown): unknown {
  if (!spec.value) return parsed === !option.negate
  // An empty value usually comes from an unset shell variable. Ignoring it would drop a restriction such as --as.
  const isEmpty = parsed === '' || (Array.isArray(parsed) && parsed.length === 0)
  if (isEmpty && spec.value !== 'text' && !spec.required)
    throw new CommandError(`${option.long} is empty.`, 'Give it a value, or leave it out.')
  if (spec.type === 'file' && typeof parsed === 'string') return readUserFile(parsed).text
  return spec.type === 'list' ? (parsed ?? []) : parsed
}

function optionFor(name: string, spec: OptionSpec): Option {
  const flag = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`
  const option = new Option(spec.value ? `${flag} <${spec.value}>` : flag, spec.help)
  if (spec.choices) option.choices(spec.choices)
  if (spec.type === 'integer') option.argParser(parseInteger)
  if (spec.type === 'list') option.argParser(appendToList)
  if (spec.default !== undefined) option.default(spec.default)
  return option.makeOptionMandatory(spec.required === true)
}

function parseInteger(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.')
  return Number(text)
}

function appendToList(text: string, list: string[] = []): string[] {
  return [
    ...list,
    ...text
      .split(',')
      .map((item) => item.trim())
      .filter(Boolean),
  ]
}
