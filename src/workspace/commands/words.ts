import { quoted, refusal } from '../refusal.ts'

export interface Word {
  readonly text: string
  /** Set when the word has an unquoted wildcard: the same text, with every other symbol escaped. */
  readonly glob?: string
}

const PIECE = /(?<space>[ \t]+)|'(?<single>[^']*)'|"(?<double>(?:[^"\\]|\\.)*)"|\\(?<escaped>.)|(?<bare>.)/gsy
const SUBSTITUTION = /^(?:`|\$[\w({@*#?!$-])/

const ONE_COMMAND = 'Send one command a call, and put text that holds this character in single quotes.'
const SHELL_SYNTAX: Readonly<Record<string, string>> = {
  '|': 'Pipes',
  '<': 'Redirects',
  '>': 'Redirects',
  ';': 'Chained commands',
  '&': 'Chained and background commands',
  '\n': 'Several lines of commands',
  '\r': 'Several lines of commands',
  '(': 'Subshells and process substitution',
  ')': 'Subshells and process substitution',
}

/** Splits a command into words as a shell would. Refuses other shell syntax, such as pipes and substitutions. */
export function splitWords(command: string): Word[] {
  if (command.includes('\0')) throw refusal('command', 'A command cannot hold a NUL character.')
  const words: Word[] = []
  let word: { text: string; pattern: string; unquoted: string } | undefined

  function endWord(): void {
    if (!word) return
    if (/\{[^{}]*,[^{}]*\}/.test(word.unquoted)) {
      const hint = 'Write each alternative out, or put the text in single quotes.'
      throw refusal('command', `Brace expansion is not supported: ${quoted(word.text)}.`, hint)
    }
    words.push({ text: word.text, ...(/[*?[]/.test(word.unquoted) && { glob: word.pattern }) })
    word = undefined
  }

  const line = command.trim()
  for (const { groups = {}, index } of line.matchAll(PIECE)) {
    const { space, single, double, escaped, bare } = groups
    if (escaped === '\n') continue
    if (space) {
      endWord()
      continue
    }
    if (bare) checkBare(bare, line.slice(index, index + 2))
    const text = bare ?? single ?? escaped ?? readDoubleQuoted(double ?? '')
    word ??= { text: '', pattern: '', unquoted: '' }
    word.text += text
    word.pattern += bare ?? text.replace(/[\\*?[\]{}()!+@|^$]/g, '\\$&')
    word.unquoted += bare ?? ''
  }
  endWord()
  return words
}

function checkBare(character: string, withNext: string): void {
  if (character === '"' || character === "'" || character === '\\') {
    throw refusal('command', `The command has an unterminated quote or escape (${character}).`)
  }
  if (SUBSTITUTION.test(withNext) || /^\$['"]/.test(withNext)) throw substitution(withNext)
  const syntax = SHELL_SYNTAX[character]
  if (syntax) {
    throw refusal(
      'command',
      `${syntax} (${quoted(character)}) are not allowed: there is no shell.`,
      ONE_COMMAND,
    )
  }
}

function readDoubleQuoted(text: string): string {
  return text.replace(/\\([\\"$`\n])|[`$]/g, (symbol: string, escaped: string | undefined, index: number) => {
    if (escaped) return escaped === '\n' ? '' : escaped
    const withNext = text.slice(index, index + 2)
    if (SUBSTITUTION.test(withNext)) throw substitution(withNext)
    return symbol
  })
}

function substitution(start: string): Error {
  const message = `Command and variable substitution (${quoted(start)}) is not allowed: there is no shell.`
  return refusal('command', message, ONE_COMMAND)
}
