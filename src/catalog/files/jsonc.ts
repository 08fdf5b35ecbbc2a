import { type Node, type ParseError, parseTree, printParseErrorCode } from 'jsonc-parser'
import type { Report } from './section.ts'

/** Decodes a file as editors save it: UTF-8 with or without a BOM, or UTF-16 with one. Throws on other bytes. */
export function decodeFile(bytes: Uint8Array): string {
  const encoding = bytes[0] === 0xff ? 'utf-16le' : bytes[0] === 0xfe ? 'utf-16be' : 'utf-8'
  return new TextDecoder(encoding, { fatal: true }).decode(bytes)
}

/** Parses JSON with comments and trailing commas. Gives `undefined` after a syntax error. */
export function parseJsonc(text: string, report: Report): unknown {
  const errors: ParseError[] = []
  const tree = parseTree(text, errors, { allowTrailingComma: true })
  const [first] = errors
  if (!first) return tree && valueOf(tree)
  // Later errors mostly follow from the first.
  const cause = printParseErrorCode(first.error).replace(/\B[A-Z]/g, (letter) => ` ${letter}`)
  report(
    positionOf(first.offset),
    `This is not valid JSON: ${cause.toLowerCase()}.`,
    'Correct the syntax there.',
  )
  return undefined

  function positionOf(offset: number): string {
    const lines = text.slice(0, offset).split(/\r\n?|\n/)
    return `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`
  }

  function valueOf(node: Node): unknown {
    if (node.type === 'array') return node.children?.map(valueOf)
    if (node.type !== 'object') return node.value
    const members = new Map<string, unknown>()
    for (const { children: [key, value] = [], offset } of node.children ?? []) {
      const name = String(key?.value)
      if (members.has(name))
        report(positionOf(offset), `The key "${name}" appears twice.`, 'Keep one of them.')
      members.set(name, value && valueOf(value))
    }
    return Object.fromEntries(members)
  }
}
