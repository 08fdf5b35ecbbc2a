import type { ValueType } from '../model.ts'
import { digitsOf } from './numbers.ts'
import { isStorable, STORABLE_TEXT } from './scalars.ts'

// A number that a JS float cannot hold is sent as { "$number": "digits" }. A stored object of that same shape is
// escaped with one more `$` on reading, and unescaped on writing. Both are done on the text, so that JSON.parse can
// be used: unlike parsers written in JavaScript, it keeps `__proto__` and treats duplicate keys as PostgreSQL does.
const NUMBER = String.raw`-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?`
const TOKEN = new RegExp(
  String.raw`\{\s*"(\$+)number"\s*:\s*"(${NUMBER})"\s*\}|"[^"\\]*(?:\\.[^"\\]*)*"|(${NUMBER})`,
  'g',
)
const MAY_NEED_WRAPPING = /[\d.]{16}|\d[eE][+-]?\d+\s*(?:[,\]}]|$)|\$number"/

const isUnsafeInteger = (number: number): boolean => Math.abs(number) > Number.MAX_SAFE_INTEGER

function fitsFloat(text: string): boolean {
  const number = Number(text)
  return !isUnsafeInteger(number) && digitsOf(text)?.significant === digitsOf(String(number))?.significant
}

function wrap(token: string, dollars?: string, digits?: string, number?: string): string {
  if (dollars) return `{"$${dollars}number":"${digits}"}`
  return number && !fitsFloat(number) ? `{"$number":"${number}"}` : token
}

function unwrap(token: string, dollars?: string, digits = ''): string {
  if (!dollars) return token
  return dollars === '$' ? digits : `{"${dollars.slice(1)}number":"${digits}"}`
}

class NotJson extends TypeError {}

function checkMember(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return { $number: String(value) }
  if (typeof value === 'number') {
    if (!Number.isFinite(value)) throw new NotJson('JSON, which has no NaN or Infinity')
    if (isUnsafeInteger(value)) {
      throw new NotJson(
        'JSON with each number this large as {"$number": "digits"}, since it would lose digits',
      )
    }
  }
  if (typeof value === 'function' || value instanceof Map || value instanceof Set)
    throw new NotJson('plain JSON')
  return value
}

function checkBinaryMember(key: string, value: unknown): unknown {
  if (!isStorable(key) || (typeof value === 'string' && !isStorable(value))) {
    throw new NotJson(`JSON of ${STORABLE_TEXT}`)
  }
  return checkMember(key, value)
}

export function jsonType(sql: 'json' | 'jsonb'): ValueType {
  const check = sql === 'jsonb' ? checkBinaryMember : checkMember
  return {
    kind: 'json',
    sql,
    ordered: sql === 'jsonb',
    jsonSchema: {},
    encode(value) {
      let text: string | undefined
      try {
        text = JSON.stringify(value, check)
      } catch (error) {
        throw error instanceof NotJson ? error : new TypeError('JSON without cycles or endless nesting')
      }
      if (text === undefined) throw new TypeError('a JSON value')
      return text.includes('$number"') ? text.replace(TOKEN, unwrap) : text
    },
    decode: (text): unknown => JSON.parse(MAY_NEED_WRAPPING.test(text) ? text.replace(TOKEN, wrap) : text),
  }
}
