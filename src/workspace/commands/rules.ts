import { z } from 'zod'
import { quoted, refusal } from '../refusal.ts'
import type { Workspace } from '../tool.ts'
import { checkOperand, checkOperands } from './operands.ts'
import { type CommandOutput, runProgram } from './run-program.ts'
import type { Word } from './words.ts'

/** Checks a command's arguments and, if they pass, runs it. */
export type CommandHandler = (args: readonly Word[], workspace: Workspace) => Promise<CommandOutput>

/** What a command with ordinary (getopt) arguments may be given. Any flag that is not listed is refused. */
export interface CommandRules {
  readonly name: string
  /** An absolute path. By default, `name` is looked up on the fixed PATH. */
  readonly program?: string
  /** Flags that take no value: `-l`, `--all`. */
  readonly flags?: readonly string[]
  /** Flags whose value is plain text, never a file to open or a program to run. */
  readonly valueFlags?: readonly string[]
  /** Flags whose value is a file to read, which must be in the workspace. */
  readonly pathFlags?: readonly string[]
  /** How many leading operands are plain text, such as a pattern. The rest are paths. */
  readonly textOperands?: number
  readonly minPaths?: number
  readonly maxPaths?: number
  /** Arguments that are always passed first. */
  readonly always?: readonly string[]
}

export interface BuiltInRules extends CommandRules {
  /** The flag that `-5` is short for. */
  readonly numberFlag?: string
  /** Flags that supply the pattern, such as grep's `-e`, so that no text operand is expected. */
  readonly patternFlags?: readonly string[]
  /** Flags with which the command needs no path. */
  readonly recursiveFlags?: readonly string[]
}

const flagList = z.array(z.string().regex(/^(-[^-]|--[^=]+)$/, 'Write a flag as -x or --name')).optional()
const count = z.int().min(0).optional()

export const commandRulesSchema = z.strictObject({
  name: z.string().regex(/^[\w.+-]+$/, 'Give a bare name, and any path as `program`'),
  program: z.string().startsWith('/').optional(),
  flags: flagList,
  valueFlags: flagList,
  pathFlags: flagList,
  textOperands: count,
  minPaths: count,
  maxPaths: count,
  always: z.array(z.string()).optional(),
})

interface Flag {
  readonly name: string
  readonly value?: string
}

export function commandFrom(rules: BuiltInRules): CommandHandler {
  return async (args, workspace) => {
    const { argv } = await checkArguments(rules, args, workspace.root)
    return runProgram(rules.program ?? rules.name, argv, workspace)
  }
}

/**
 * Rebuilds the arguments from their parsed form: each flag separately, then `--`, then the operands. The program
 * therefore cannot interpret them differently from this check.
 */
export async function checkArguments(rules: BuiltInRules, args: readonly Word[], root: string) {
  const { flags, operands } = parseArguments(rules, args)
  const uses = (names: readonly string[] = []) => flags.some(({ name }) => names.includes(name))

  const argv = [...(rules.always ?? [])]
  for (const { name, value } of flags) {
    if (value === undefined) {
      argv.push(name)
      continue
    }
    const checked = rules.pathFlags?.includes(name) ? await checkOperand(root, value) : value
    argv.push(...(name.startsWith('--') ? [`${name}=${checked}`] : [name, checked]))
  }

  const textCount = uses(rules.patternFlags) ? 0 : (rules.textOperands ?? 0)
  const texts = operands.slice(0, textCount).map(({ text }) => text)
  const paths = await checkOperands(root, operands.slice(textCount))
  checkPathCount(rules, paths.length, uses(rules.recursiveFlags) ? 0 : (rules.minPaths ?? 0))
  if (operands.length > 0) argv.push('--', ...texts, ...paths)
  return { argv, uses }
}

export function flagNotAllowed(command: string, flag: string, allowed: readonly string[]): Error {
  return refusal(
    'command',
    `The flag ${quoted(flag)} is not allowed for ${command}: only listed, read-only flags are, spelt in full.`,
    `Allowed: ${allowed.join(' ') || 'none'}`,
  )
}

export function missingValue(command: string, flag: string): Error {
  return refusal('command', `The flag ${flag} of ${command} needs a value.`)
}

function parseArguments(rules: BuiltInRules, args: readonly Word[]): { flags: Flag[]; operands: Word[] } {
  const { flags: switches = [], valueFlags = [], pathFlags = [] } = rules
  const withValue = [...valueFlags, ...pathFlags]
  const flags: Flag[] = []
  const operands: Word[] = []
  const rest = [...args]

  /** Gives whether the flag took a value. */
  function addFlag(name: string, attached: string | undefined): boolean {
    // A long flag in both lists has an optional value, which counts only after "=".
    if (switches.includes(name) && !(attached !== undefined && withValue.includes(name))) {
      flags.push({ name })
      return false
    }
    if (!withValue.includes(name)) throw flagNotAllowed(rules.name, name, [...switches, ...withValue])
    const value = attached ?? rest.shift()?.text
    if (value === undefined) throw missingValue(rules.name, name)
    flags.push({ name, value })
    return true
  }

  for (let word = rest.shift(); word; word = rest.shift()) {
    const { text } = word
    if (text === '--') {
      operands.push(...rest.splice(0))
    } else if (text === '-' || !text.startsWith('-')) {
      operands.push(word)
    } else if (rules.numberFlag && /^-\d+$/.test(text)) {
      addFlag(rules.numberFlag, text.slice(1))
    } else if (text.startsWith('--')) {
      const [name = text, attached] = text.split(/=(.*)/s)
      if (!addFlag(name, attached) && attached !== undefined) {
        throw refusal('command', `The flag ${name} of ${rules.name} takes no value.`)
      }
    } else {
      for (let at = 1; at < text.length; at++) {
        if (addFlag(`-${text[at]}`, text.slice(at + 1) || undefined)) break
      }
    }
  }
  return { flags, operands }
}

function checkPathCount({ name, maxPaths = Infinity }: CommandRules, given: number, minPaths: number): void {
  if (given < minPaths) {
    throw refusal(
      'command',
      `${name} needs at least ${minPaths} path(s): there is no standard input to read.`,
    )
  }
  if (given > maxPaths) {
    throw refusal('command', `${name} takes at most ${maxPaths} path(s): a further operand is not allowed.`)
  }
}
