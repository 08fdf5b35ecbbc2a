import type { ValueType } from '../model.ts'
import { asIs, castToText } from './scalars.ts'

const WHOLE = /^[+-]?\d{1,40}$/
const NUMBER = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,6}))?$/i
const NOT_FINITE = new Set<unknown>(['NaN', 'Infinity', '-Infinity'])

/** A JS number holds any decimal of up to this many digits exactly. */
const SAFE_DIGITS = 15

interface Digits {
  /** Without leading or trailing zeros; empty for zero. */
  readonly significant: string
  /** The position of the decimal point in `significant`: 2 for 12.5, and -1 for 0.05. */
  readonly point: number
}

export function digitsOf(text: string): Digits | undefined {
  const match = NUMBER.exec(text)
  if (!match) return undefined
  const [, , whole = '', fraction = '', exponent = '0'] = match
  const all = whole + fraction
  const first = all.search(/[1-9]/)
  if (first < 0) return { significant: '', point: 0 }
  let end = all.length
  while (all[end - 1] === '0') end--
  return { significant: all.slice(first, end), point: whole.length - first + Number(exponent) }
}

export function integerType(sql: 'smallint' | 'integer'): ValueType {
  const maximum = sql === 'smallint' ? 2 ** 15 - 1 : 2 ** 31 - 1
  const minimum = -maximum - 1
  return {
    kind: 'integer',
    sql,
    ordered: true,
    jsonSchema: { type: 'integer', minimum, maximum },
    encode(value) {
      const exact = typeof value === 'bigint' || (typeof value === 'string' && WHOLE.test(value))
      const number = exact ? Number(value) : value
      if (typeof number !== 'number' || !Number.isInteger(number)) throw new TypeError('a whole number')
      if (number < minimum || number > maximum)
        throw new TypeError(`a whole number from ${minimum} to ${maximum}`)
      return String(number)
    },
    decode: Number,
    jsonSql: asIs,
  }
}

export const bigintType: ValueType = {
  kind: 'bigint',
  sql: 'bigint',
  ordered: true,
  jsonSchema: { type: 'string', pattern: '^-?\\d+$' },
  encode(value) {
    if (typeof value === 'number' && Number.isInteger(value)) {
      if (Number.isSafeInteger(value)) return String(value)
      throw new TypeError('a whole number as a string, since a JSON number this large loses digits')
    }
    const whole = typeof value === 'string' && WHOLE.test(value) ? BigInt(value) : value
    if (typeof whole !== 'bigint') throw new TypeError('a whole number')
    if (BigInt.asIntN(64, whole) !== whole) {
      throw new TypeError('a whole number from -9223372036854775808 to 9223372036854775807')
    }
    return String(whole)
  },
  decode: asIs,
  jsonSql: castToText,
}

interface DecimalSize {
  readonly precision: number
  readonly scale: number
}

/** What `numeric` holds when the column sets no size. */
const LARGEST_DECIMAL: DecimalSize = { precision: 131_072 + 16_383, scale: 16_383 }

export function decimalType(size?: DecimalSize): ValueType {
  const { precision, scale } = size ?? LARGEST_DECIMAL
  return {
    kind: 'decimal',
    sql: 'numeric',
    ordered: true,
    jsonSchema: { type: 'string', format: 'decimal' },
    ...(size && { operand: decimalType() }),
    encode(value) {
      if (value === 'NaN' || (!size && NOT_FINITE.has(value))) return String(value)
      const text = decimalText(value, size?.scale)
      const digits = digitsOf(text)
      if (!digits) throw new TypeError('a decimal number such as "12.50"')
      if (digits.significant === '') return text
      if (digits.significant.length - digits.point > scale) {
        throw new TypeError(
          scale < 0 ? `a multiple of ${10 ** -scale}` : `a number with at most ${scale} decimal places`,
        )
      }
      if (digits.point > precision - scale) {
        throw new TypeError(`a number with at most ${precision - scale} digits before the decimal point`)
      }
      return text
    },
    decode: asIs,
    jsonSql: castToText,
  }
}

function decimalText(value: unknown, scale: number | undefined): string {
  if (typeof value === 'string') return value
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return String(value)
  if (typeof value !== 'number' || !Number.isFinite(value)) return ''
  const text = String(withoutFloatError(value, scale))
  if (Number.isInteger(value) || countDigits(text) > SAFE_DIGITS) {
    throw new TypeError('a decimal number as a string, since a JSON number this long loses digits')
  }
  return text
}

const countDigits = (text: string): number => digitsOf(text)?.significant.length ?? 0

/** Rounds away floating-point error, so that 0.1 + 0.2 becomes 0.3. A larger difference is kept. */
function withoutFloatError(value: number, scale: number | undefined): number {
  if (scale !== undefined && scale >= 0 && scale <= SAFE_DIGITS) {
    const rounded = Number(value.toFixed(scale))
    if (Math.abs(rounded - value) < 10 ** -(scale + 6)) return rounded
  }
  const rounded = value.toPrecision(SAFE_DIGITS)
  return countDigits(rounded) <= SAFE_DIGITS - 3 && countDigits(String(value)) > SAFE_DIGITS
    ? Number(rounded)
    : value
}

export function floatType(sql: 'real' | 'double precision'): ValueType {
  const narrow = sql === 'real' ? Math.fround : Number
  return {
    kind: 'float',
    sql,
    ordered: true,
    jsonSchema: { anyOf: [{ type: 'number' }, { type: 'string', enum: [...NOT_FINITE, '-0'] }] },
    encode(value) {
      if (typeof value === 'string' && NOT_FINITE.has(value)) return value
      const given = typeof value === 'number' || typeof value === 'string' || typeof value === 'bigint'
      const text = Object.is(value, -0) ? '-0' : given ? String(value) : ''
      const digits = digitsOf(text)
      if (!digits) throw new TypeError('a number')
      const stored = narrow(Number(text))
      if (!Number.isFinite(stored) || (stored === 0 && digits.significant !== '')) {
        throw new TypeError(`a number within the range of ${sql}`)
      }
      return text
    },
    decode(text) {
      const number = Number(text)
      return Number.isFinite(number) && text !== '-0' ? number : text
    },
  }
}
