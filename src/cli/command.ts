import type { Settings } from '../contract/config.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { Database } from '../db/database.ts'
import type { Engine } from '../engine.ts'
import type { CliProject } from './project.ts'
import type { Terminal } from './output/terminal.ts'

export interface OptionSpec {
  readonly help: string
  /** Names the option's value in the help. Without it the option is a switch. */
  readonly value?: string
  /**
   * `list` may be repeated, and is split at commas. `integer` must not be negative. `file` gives the named file's
   * text, read in the user's own process because the file may be a pipe. The default is one string.
   */
  readonly type?: 'integer' | 'list' | 'file'
  readonly choices?: readonly string[]
  readonly required?: true
  readonly default?: string | number
}

export interface ArgumentSpec {
  readonly help: string
  readonly optional?: true
  /** Takes all remaining words. */
  readonly many?: true
}

type OptionValue<Spec> = Spec extends { type: 'list' }
  ? string[]
  : Spec extends { value: string }
    ?
        | (Spec extends { type: 'integer' }
            ? number
            : Spec extends { choices: readonly (infer Choice)[] }
              ? Choice
              : string)
        | (Spec extends { required: true } | { default: unknown } ? never : undefined)
    : boolean

type ArgumentValue<Spec> = Spec extends { many: true }
  ? string[]
  : Spec extends { optional: true }
    ? string | undefined
    : string

export interface OpenProject {
  readonly project: CliProject
  readonly settings: Settings
}

export interface OpenDatabase extends OpenProject {
  readonly db: Database
}

export interface OpenEngine extends OpenDatabase {
  readonly engine: Engine
}

/** What is opened before a command runs, and closed after it. */
interface Opened {
  nothing: unknown
  project: OpenProject
  database: OpenDatabase
  engine: OpenEngine
}

interface CommandSpec<Needs extends keyof Opened, Args, Options> {
  /** As typed after `weave`: `migrate`, or `keys issue`. */
  readonly name: string
  readonly summary: string
  /** In the order in which they are typed. */
  readonly args?: Args
  /** By name in camel case: `dryRun` is `--dry-run`. */
  readonly options?: Options
  /**
   * A command that needs the database or the engine may run inside the server that holds the embedded database. It
   * must therefore use `terminal` for input and output, never `process` or `console`.
   */
  readonly needs: Needs
  /** The command reads standard input or runs until stopped. It must end when `terminal.signal` aborts. */
  readonly interactive?: true
  /** May return an exit code. A thrown error is printed, and the exit code is 1. */
  run(
    context: Opened[Needs] & {
      readonly args: { readonly [Name in keyof Args]: ArgumentValue<Args[Name]> }
      readonly options: { readonly [Name in keyof Options]: OptionValue<Options[Name]> }
      readonly terminal: Terminal
    },
  ): MaybePromise<number | void>
}

type ArgumentSpecs = Readonly<Record<string, ArgumentSpec>>
type OptionSpecs = Readonly<Record<string, OptionSpec>>

/** The parsed arguments and options, as plain JSON. */
export interface CommandInput {
  readonly args: Readonly<Record<string, unknown>>
  readonly options: Readonly<Record<string, unknown>>
}

export interface Command extends Omit<CommandSpec<keyof Opened, ArgumentSpecs, OptionSpecs>, 'run'> {
  run(
    context: CommandInput & Partial<OpenEngine> & { readonly terminal: Terminal },
  ): MaybePromise<number | void>
}

/** Each file in `commands/` exports a list of these as `commands`. */
export function defineCommand<
  Needs extends keyof Opened,
  const Args extends ArgumentSpecs,
  const Options extends OptionSpecs,
>(spec: CommandSpec<Needs, Args, Options>): Command {
  return spec as unknown as Command
}

export const JSON_OPTION = { help: 'print JSON' } as const
