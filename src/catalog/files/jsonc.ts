import { type JSONVisitor, printParseErrorCode, visit } from 'jsonc-parser'
import type { JsonObject } from '../../contract/json.ts'
import type { Report } from '../../contract/problems.ts'

/** Decodes a file as editors save it: UTF-8 with or without a BOM, or UTF-16 with one. Throws on other bytes. */
export function decodeFile(bytes: Uint8Array): string {
  const encoding = bytes[0] === 0xff ? 'utf-16le' : bytes[0] === 0xfe ? 'utf-16be' : 'utf-8'
  return new TextDecoder(encoding, { fatal: true }).decode(bytes)
}

/**
 * Parses JSON with comments and trailing commas. Gives `undefined` after a syntax error.
 * The library's own `parse` would silently drop a repeated key, and its `parseTree` is slow.
 */
export function parseJsonc(text: string, report: Report): unknown {
  const document: unknown[] = []
  const open: (JsonObject | unknown[])[] = []
  let key = ''
  let isValid = true

  function add(value: unknown): void {
    const parent = open.at(-1) ?? document
    if (Array.isArray(parent)) parent.push(value)
    // Assigning to this one name would set the prototype.
    else if (key === '__proto__')
      Object.defineProperty(parent, key, { value, enumerable: true, configurable: true })
    else parent[key] = value
  }

  function begin(container: JsonObject | unknown[]): void {
    add(container)
    open.push(container)
  }

  const visitor: JSONVisitor = {
    onLiteralValue: add,
    onObjectBegin: () => begin({}),
    onArrayBegin: () => begin([]),
    onObjectEnd: () => void open.pop(),
    onArrayEnd: () => void open.pop(),
    onObjectProperty(name, _offset, _length, line, column) {
      key = name
      if (isValid && Object.hasOwn(open.at(-1) ?? {}, name))
        report(positionOf(line, column), `The key "${name}" appears twice.`, 'Keep one of them.')
    },
    onError(code, offset, length, line, column) {
      const name = printParseErrorCode(code)
      const symbol = name === 'InvalidSymbol' ? ` ${text.slice(offset, offset + Math.min(length, 30))}` : ''
      const cause = name.replace(/\B[A-Z]/g, ' $&').toLowerCase() + symbol
      // Later errors mostly follow from the first.
      if (isValid)
        report(positionOf(line, column), `This is not valid JSON: ${cause}.`, 'Correct the syntax there.')
      isValid = false
    },
  }
  visit(text, visitor, { allowTrailingComma: true })
  return isValid ? document[0] : undefined
}

const positionOf = (line: number, column: number) => `line ${line + 1}, column ${column + 1}`
