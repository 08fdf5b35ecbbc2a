import { isUtf8 } from 'node:buffer'
import { EngineError, invalidRequest, messageOf } from '../../contract/errors.ts'

const QUOTE = 0x22
const BACKSLASH = 0x5c
const OPEN_BRACKET = 0x5b
const CLOSE_BRACKET = 0x5d
const OPEN_BRACE = 0x7b
const CLOSE_BRACE = 0x7d
const BYTE_ORDER_MARK = 0xfeff

/** Parses JSON from a caller. `what` is its name in error messages, such as "The body". */
export function parseRequestJson(text: string, maxDepth: number, what: string): unknown {
  if (nestsDeeper(text, maxDepth)) {
    throw new EngineError('limit.exceeded', {
      message: `${what} nests too deeply; the JSON depth limit is ${maxDepth} (limits.jsonDepth).`,
      hint: 'Send a flatter value.',
      details: { limit: 'jsonDepth' },
    })
  }
  try {
    return JSON.parse(text.charCodeAt(0) === BYTE_ORDER_MARK ? text.slice(1) : text)
  } catch (cause) {
    // The parser's own message quotes the text, which may hold a secret.
    const position = /at position \d+/.exec(messageOf(cause))
    throw new EngineError('request.invalid', {
      message: `${what} is not valid JSON${position ? ` (${position[0]})` : ''}.`,
    })
  }
}

export function parseJsonBody(body: Buffer, maxDepth: number): unknown {
  // Many clients name a content type on every request, with or without a body.
  if (body.length === 0) return undefined
  // Decoding would put U+FFFD in place of the bad bytes, and store that.
  if (!isUtf8(body)) throw invalidRequest('The body is not valid UTF-8.')
  return parseRequestJson(body.toString(), maxDepth, 'The body')
}

/** Checks the depth on the raw text, so that input which is too deep is never parsed. */
function nestsDeeper(text: string, maxDepth: number): boolean {
  let depth = 0
  let inString = false
  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at)
    if (inString) {
      if (char === BACKSLASH) at++
      else if (char === QUOTE) inString = false
    } else if (char === QUOTE) inString = true
    else if (char === OPEN_BRACE || char === OPEN_BRACKET) {
      if (++depth > maxDepth) return true
    } else if (char === CLOSE_BRACE || char === CLOSE_BRACKET) depth--
  }
  return false
}
