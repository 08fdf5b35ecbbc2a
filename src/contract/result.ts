import type { ErrorBody } from './errors.ts'
import { isObject } from './json.ts'
import type { ToolResult } from './tool.ts'

const RESULT_KEYS = new Set(['content', 'structuredContent', 'isError', '_meta'])

export function textResult(text: string): ToolResult {
  return { content: [{ type: 'text', text }] }
}

export function jsonResult(value: unknown): ToolResult {
  return textResult(jsonText(value))
}

export function errorResult(error: ErrorBody): ToolResult {
  return { content: [{ type: 'text', text: jsonText({ error }) }], isError: true }
}

/** The error of an `isError` result. One that a handler worded in its own way counts as `tool.refused`. */
export function errorOf(result: ToolResult): ErrorBody | undefined {
  if (!result.isError) return undefined
  const text = result.content.find((block) => block.type === 'text')?.text ?? 'The tool refused the call.'
  const body = parseJson(text)
  const error = isObject(body) ? body.error : undefined
  if (!isObject(error) || typeof error.code !== 'string') return { code: 'tool.refused', message: text }
  return { ...error, code: error.code, message: typeof error.message === 'string' ? error.message : text }
}

/** Tells a finished result from a plain value, such as a row that has a `content` column. */
export function isToolResult(value: unknown): value is ToolResult {
  return (
    isObject(value) &&
    Array.isArray(value.content) &&
    value.content.every(isContentBlock) &&
    Object.keys(value).every((key) => RESULT_KEYS.has(key))
  )
}

function isContentBlock(block: unknown): boolean {
  if (!isObject(block)) return false
  switch (block.type) {
    case 'text':
      return typeof block.text === 'string'
    case 'image':
    case 'audio':
      return typeof block.data === 'string' && typeof block.mimeType === 'string'
    case 'resource_link':
      return typeof block.uri === 'string' && typeof block.name === 'string'
    case 'resource':
      return isObject(block.resource) && typeof block.resource.uri === 'string'
    default:
      return false
  }
}

/** JSON for any return value: `undefined` is null, and a BigInt is its digits in a string. */
export function jsonText(value: unknown): string {
  try {
    return JSON.stringify(value) ?? 'null'
  } catch {
    // A replacer is several times slower, so only values that need it pay for it.
    return JSON.stringify(value, (_, item: unknown) => (typeof item === 'bigint' ? String(item) : item))
  }
}

/** The value of a JSON text, or `undefined` when it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
