import type { ErrorBody } from '../contract/errors.ts'
import type { ToolResult } from '../contract/tool.ts'
import { isObject, jsonText, parseJson } from './json.ts'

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

/** The error of an `isError` result. Text that is not a standard error body becomes `tool.refused`. */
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
