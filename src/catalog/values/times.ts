import type { ValueType } from '../model.ts'
import { asIs, castToText } from './scalars.ts'

const MOMENT =
  /^([+-]?\d{4,7})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(\.\d{1,9})?)? ?(Z|[+-](?:0\d|1[0-5])(?::?[0-5]\d){0,2})?)?( BC)?$/i

/** A checked date and time, in the pieces of PostgreSQL's own text. */
interface DateTimeParts {
  /** As ISO 8601 counts: 0 is 1 BC. */
  readonly year: number
  readonly day: string
  readonly time: string | undefined
  readonly offset: string | undefined
  readonly era: '' | ' BC'
}

const FIRST_YEAR = -4713
const LAST_DATE_YEAR = 5_874_897
const LAST_TIMESTAMP_YEAR = 294_276

function daysIn(year: number, month: number): number {
  if (month !== 2) return month === 4 || month === 6 || month === 9 || month === 11 ? 30 : 31
  return year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 29 : 28
}

function parseMoment(text: unknown, lastYear: number): DateTimeParts | undefined {
  const match = typeof text === 'string' ? MOMENT.exec(text) : null
  if (!match) return undefined
  const [, written = '', month = '', day = '', hour, minute, second = '00', fraction = '', offset, bc] = match
  // Only ISO 8601's signed years have a year 0, and they take no era.
  if (/^[+-]/.test(written) ? bc : Number(written) === 0) return undefined
  const year = bc ? 1 - Number(written) : Number(written)
  if (year < FIRST_YEAR || year > lastYear || (year === FIRST_YEAR && month + day < '1124')) return undefined
  if (month < '01' || month > '12' || day < '01' || Number(day) > daysIn(year, Number(month)))
    return undefined
  if (Number(hour) > 23 || Number(minute) > 59 || Number(second) > 59) return undefined
  return {
    year,
    day: `${String(year > 0 ? year : 1 - year).padStart(4, '0')}-${month}-${day}`,
    time: hour && `${hour}:${minute}:${second}${fraction.replace(/\.?0*$/, '')}`,
    offset,
    era: year > 0 ? '' : ' BC',
  }
}

const isInfinite = (value: unknown): value is string => value === 'infinity' || value === '-infinity'

/** A `Date` counts in UTC, so that the host's time zone never matters. */
function isoOf(date: Date): string {
  return Number.isNaN(date.getTime()) ? '' : date.toISOString()
}

export const dateType: ValueType = {
  kind: 'date',
  sql: 'date',
  ordered: true,
  jsonSchema: { type: 'string', format: 'date' },
  encode(value) {
    if (isInfinite(value)) return value
    const text = value instanceof Date ? isoOf(value).replace('T00:00:00.000Z', '') : value
    const moment = parseMoment(text, LAST_DATE_YEAR)
    if (!moment || moment.time) throw new TypeError('a date such as "2025-03-01", with no time of day')
    return moment.day + moment.era
  },
  decode: asIs,
  jsonSql: asIs,
}

export const timestampType: ValueType = {
  kind: 'timestamp',
  sql: 'timestamp without time zone',
  ordered: true,
  jsonSchema: { type: 'string', description: 'Date and time with no zone: 2025-03-01 14:30:00' },
  encode(value) {
    if (isInfinite(value)) return value
    const moment = parseMoment(value instanceof Date ? isoOf(value).slice(0, -1) : value, LAST_TIMESTAMP_YEAR)
    if (!moment || moment.offset) {
      throw new TypeError('a date and time such as "2025-03-01 14:30:00", with no "Z" or offset')
    }
    return `${moment.day} ${moment.time ?? '00:00:00'}${moment.era}`
  },
  decode: asIs,
  jsonSql: castToText,
}

export const timestamptzType: ValueType = {
  kind: 'timestamptz',
  sql: 'timestamp with time zone',
  ordered: true,
  jsonSchema: { type: 'string', format: 'date-time' },
  encode(value) {
    if (isInfinite(value)) return value
    const moment = parseMoment(value instanceof Date ? isoOf(value) : value, LAST_TIMESTAMP_YEAR)
    if (!moment) throw new TypeError('a time in ISO 8601, such as "2025-03-01T14:30:00Z"')
    const offset = moment.offset?.replace(/z/i, '+00') ?? '+00'
    return `${moment.day} ${moment.time ?? '00:00:00'}${offset}${moment.era}`
  },
  // Sessions run in UTC, so the text ends in +00.
  decode(text) {
    if (text[4] === '-' && text.endsWith('+00')) return `${text.slice(0, 10)}T${text.slice(11, -3)}Z`
    const moment = parseMoment(text, LAST_TIMESTAMP_YEAR)
    if (moment?.offset !== '+00') return text
    const year = (moment.year < 0 ? '-' : '+') + String(Math.abs(moment.year)).padStart(6, '0')
    return `${year}${moment.day.slice(-6)}T${moment.time}Z`
  },
  jsonSql: (column) =>
    `CASE WHEN ${column} >= '0001-01-01Z' AND ${column} < '10000-01-01Z'` +
    ` THEN replace(replace(${column}::text, ' ', 'T'), '+00', 'Z')` +
    ` WHEN isfinite(${column}) THEN to_char(extract(year FROM ${column}) + (${column} < '0001-01-01Z')::int, 'SG000000')` +
    ` || substring(${column}::text, '-..-..') || 'T' || substring(${column}::text, ' ([^+]+)') || 'Z'` +
    ` ELSE ${column}::text END`,
}
