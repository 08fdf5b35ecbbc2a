import { messageOf } from '../../contract/errors.ts'
import type { ValueType } from '../model.ts'
import { encodeText } from './scalars.ts'

type Nested = (string | null | Nested)[]

const MAX_DIMENSIONS = 6
const BOUNDS = /^(?:\[-?\d+:-?\d+\])+=/

/** Reads an array as PostgreSQL writes it, and gives `undefined` for any other text. */
function parseArray(text: string, delimiter: string): Nested | undefined {
  let at = 0

  function item(): string | null {
    const start = at
    if (text[at] === '"') {
      for (at++; at < text.length && text[at] !== '"'; at++) if (text[at] === '\\') at++
      return text.slice(start + 1, at++).replace(/\\(.)/gs, '$1')
    }
    while (at < text.length && text[at] !== delimiter && text[at] !== '}') at++
    const bare = text.slice(start, at)
    return bare === 'NULL' ? null : bare
  }

  function list(depth: number): Nested | undefined {
    if (text[at++] !== '{' || depth > MAX_DIMENSIONS) return undefined
    const items: Nested = []
    if (text[at] === '}') at++
    else {
      do {
        const next = text[at] === '{' ? list(depth + 1) : item()
        if (next === undefined) return undefined
        items.push(next)
      } while (text[at++] === delimiter)
    }
    return text[at - 1] === '}' ? items : undefined
  }

  const items = list(1)
  return at === text.length ? items : undefined
}

/** The length of each dimension, going by the first items. */
function shapeOf(items: readonly unknown[]): number[] {
  const shape: number[] = []
  for (let level: unknown = items; Array.isArray(level) && shape.length <= MAX_DIMENSIONS; level = level[0]) {
    shape.push(level.length)
  }
  return shape
}

export function arrayType(element: ValueType, sql = `${element.sql}[]`, delimiter = ','): ValueType {
  // In an array of JSON an inner list is an item, never a dimension.
  const holdsJson = element.kind === 'json'

  function encodeItem(item: unknown): string {
    if (item === null) return 'NULL'
    try {
      return `"${element.encode(item).replace(/["\\]/g, '\\$&')}"`
    } catch (error) {
      throw new TypeError(`a list in which each item is ${messageOf(error)}`, { cause: error })
    }
  }

  function encodeList(items: unknown, shape: readonly number[], depth: number): string {
    if (!Array.isArray(items) || items.length !== shape[depth] || (depth > 0 && items.length === 0)) {
      throw new TypeError('a list whose inner lists have one length and are not empty')
    }
    const innermost = depth === shape.length - 1
    const texts = Array.from(items, (item) =>
      innermost ? encodeItem(item) : encodeList(item, shape, depth + 1),
    )
    return `{${texts.join(delimiter)}}`
  }

  function checkText(text: string): string {
    const items = parseArray(encodeText(text).replace(BOUNDS, ''), delimiter)
    if (!items) throw new TypeError('a list')
    // PostgreSQL checks everything else about the items, but knows nothing of declared options.
    if (element.options) (items as unknown[]).flat(MAX_DIMENSIONS).forEach(encodeItem)
    return text
  }

  function decodeList(items: Nested): unknown[] {
    return items.map((item) => (typeof item === 'string' ? element.decode(item) : item && decodeList(item)))
  }

  return {
    kind: 'array',
    sql,
    element,
    ordered: element.ordered,
    mayHoldKeys: element.mayHoldKeys ?? false,
    jsonSchema: { type: 'array', items: element.jsonSchema },
    encode(value) {
      if (typeof value === 'string') return checkText(value)
      if (!Array.isArray(value)) throw new TypeError('a list')
      const shape = holdsJson ? [value.length] : shapeOf(value)
      if (shape.length > MAX_DIMENSIONS) throw new TypeError(`a list nested at most ${MAX_DIMENSIONS} deep`)
      return encodeList(value, shape, 0)
    },
    // Gives the raw text if a list would lose something: custom bounds, or a JSON item that is null or a list.
    decode(text) {
      const items = parseArray(text, delimiter)
      if (!items) return text
      if (holdsJson && items.some((item) => Array.isArray(item) || item?.trim() === 'null')) return text
      return decodeList(items)
    },
  }
}
