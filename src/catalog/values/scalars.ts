import type { ValueType } from '../model.ts'

export const asIs = (text: string): string => text
export const castToText = (column: string): string => `${column}::text`

export function encodeText(value: unknown): string {
  if (typeof value !== 'string') throw new TypeError('a string')
  if (!isStorable(value)) throw new TypeError(STORABLE_TEXT)
  return value
}

export const STORABLE_TEXT = 'text without NUL characters or unpaired surrogates'

export function isStorable(text: string): boolean {
  return !text.includes('\0') && text.isWellFormed()
}

/** PostgreSQL counts code points, where `length` counts UTF-16 units. */
function countCharacters(text: string): number {
  return text.length - (text.match(/[\ud800-\udbff]/g)?.length ?? 0)
}

export function stringType(sql: string, maxLength?: number): ValueType {
  const unbounded: ValueType = {
    kind: 'string',
    sql,
    ordered: true,
    jsonSchema: { type: 'string' },
    encode: encodeText,
    decode: asIs,
    jsonSql: asIs,
  }
  // The cast to text drops trailing spaces, which a `bpchar` with no length stores as they were given.
  if (maxLength === undefined)
    return sql === 'bpchar'
      ? { ...unbounded, textSql: (column) => `textin(bpcharout(${column}))` }
      : unbounded
  return {
    ...unbounded,
    operand: unbounded,
    jsonSchema: { type: 'string', maxLength },
    encode(value) {
      const text = encodeText(value)
      if (text.length > maxLength && countCharacters(text) > maxLength) {
        throw new TypeError(`a string of at most ${maxLength} characters`)
      }
      return text
    },
    // The cast to text drops the padding of char(n), which a plain SELECT shows.
    decode:
      sql === 'bpchar' ? (text) => text + ' '.repeat(Math.max(0, maxLength - countCharacters(text))) : asIs,
  }
}

/** Limits a type that travels as text to a list of options. */
export function enumType(base: ValueType, options: readonly string[]): ValueType {
  const allowed = new Set<unknown>(options)
  const shown = options.slice(0, 50).map((option) => JSON.stringify(option))
  const expected = `one of ${shown.join(', ')}${options.length > shown.length ? ', …' : ''}`
  return {
    kind: 'enum',
    sql: base.sql,
    options,
    ordered: base.ordered,
    ...(base.offPath && { offPath: base.offPath }),
    jsonSchema: { type: 'string', enum: options },
    encode(value) {
      if (typeof value === 'string' && allowed.has(value)) return value
      throw new TypeError(expected)
    },
    decode: asIs,
    jsonSql: castToText,
  }
}

export const booleanType: ValueType = {
  kind: 'boolean',
  sql: 'boolean',
  ordered: true,
  jsonSchema: { type: 'boolean' },
  encode(value) {
    if (value === true || value === 'true') return 'true'
    if (value === false || value === 'false') return 'false'
    throw new TypeError('true or false')
  },
  // A cast writes `true`, and an array `t`.
  decode: (text) => text.startsWith('t'),
  jsonSql: asIs,
}

const UUID = /^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$/i

export const uuidType: ValueType = {
  kind: 'uuid',
  sql: 'uuid',
  ordered: true,
  jsonSchema: { type: 'string', format: 'uuid' },
  encode(value) {
    if (typeof value === 'string' && UUID.test(value)) return value.toLowerCase()
    throw new TypeError('a UUID such as "123e4567-e89b-12d3-a456-426614174000"')
  },
  decode: asIs,
  jsonSql: asIs,
}

export const binaryType: ValueType = {
  kind: 'binary',
  sql: 'bytea',
  ordered: true,
  jsonSchema: { type: 'string', contentEncoding: 'base64' },
  encode(value) {
    if (value instanceof Uint8Array) return `\\x${Buffer.from(value).toString('hex')}`
    if (typeof value === 'string') {
      // Node ignores characters that are not base64, so the text is accepted only if encoding the bytes reproduces
      // it.
      const given = value.replace(/\r?\n/g, '')
      const bytes = Buffer.from(given, 'base64')
      const canonical = bytes.toString('base64')
      if (given === canonical || given === canonical.replace(/=?=$/, '')) return `\\x${bytes.toString('hex')}`
    }
    throw new TypeError('bytes as base64')
  },
  decode: (text) => Buffer.from(text.slice(2), 'hex').toString('base64'),
}

/** A type that only PostgreSQL can check. */
export function otherType(sql: string, ordered: boolean): ValueType {
  return {
    kind: 'other',
    sql,
    ordered,
    jsonSchema: { type: 'string', description: `PostgreSQL's text for ${sql}` },
    encode(value) {
      if (typeof value !== 'string') throw new TypeError(`a string with PostgreSQL's text for ${sql}`)
      return encodeText(value)
    },
    decode: asIs,
    jsonSql: castToText,
  }
}

export const inetType: ValueType = {
  ...otherType('inet', true),
  // The cast to text adds a single host's netmask, which a plain SELECT leaves out.
  decode: (text) => text.replace(text.includes(':') ? /\/128$/ : /\/32$/, ''),
  jsonSql: asIs,
}
