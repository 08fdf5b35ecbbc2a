import type { ObjectDescription, ObjectSurface } from '../../contract/object-description.ts'
import { parseJson } from '../http/json.ts'
import { invalidRequest } from './parameters.ts'

/**
 * An id from a path, in the form that it has over MCP, so that a policy sees the same arguments at every door.
 * A key of several fields is a JSON object, or its values in order with commas between them.
 */
export function readRecordId(text: string, object: ObjectSurface, maxDepth: number): unknown {
  const [first, second] = object.key
  if (first === undefined) return text
  if (second === undefined) return readKeyValue(text, object, first)
  if (text.startsWith('{')) return parseJson(text, maxDepth, 'The id')
  const parts = text.split(',')
  if (parts.length !== object.key.length) throw wrongParts(object)
  return Object.fromEntries(
    object.key.map((field, at) => [field, readKeyValue(parts[at] ?? '', object, field)]),
  )
}

function readKeyValue(text: string, object: ObjectSurface, field: string): unknown {
  const type = object.valueSchemas[field]?.type
  if (type === 'integer' && /^[+-]?\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text)
  if (type === 'number' && String(Number(text)) === text && Number.isFinite(Number(text))) return Number(text)
  if (type === 'boolean' && (text === 'true' || text === 'false')) return text === 'true'
  return text
}

function wrongParts({ name, key }: ObjectDescription): Error {
  return invalidRequest(
    `An id of "${name}" has ${key.length} parts: ${key.join(', ')}.`,
    'Give them in that order with commas between them, or as a JSON object.',
  )
}
