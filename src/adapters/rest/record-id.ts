import { invalidRequest } from '../../contract/errors.ts'
import type { ObjectDescription } from '../../contract/object-description.ts'
import { parseRequestJson } from '../http/json.ts'

/** In a path, a composite key is a JSON object, or its values in order separated by commas. */
export function readRecordId(text: string, { name, key }: ObjectDescription, maxDepth: number): unknown {
  if (key.length < 2) return text
  if (text.startsWith('{')) return parseRequestJson(text, maxDepth, 'The id')
  const parts = text.split(',')
  if (parts.length === key.length) return Object.fromEntries(key.map((field, at) => [field, parts[at]]))
  throw invalidRequest(
    `An id of "${name}" has ${key.length} parts: ${key.join(', ')}.`,
    'Give them in that order with commas between them, or as a JSON object.',
  )
}
