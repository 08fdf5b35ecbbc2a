import { invalidRequest } from '../contract/errors.ts'

const ISO_TIME =
  /^(?!0000)(\d{4}-\d\d-\d\d)(?:[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,9}))?)?(Z|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)?)?$/i

/** Converts a caller's time to the format of an event's `ts`, keeping microseconds. No offset means UTC. */
export function parseTime(value: unknown, name: string): string {
  const text = value instanceof Date || typeof value === 'number' ? new Date(value).toJSON() : value
  const [, day, hour = '00', minute = '00', second = '00', fraction = '', zone = 'Z'] =
    (typeof text === 'string' && ISO_TIME.exec(text)) || []
  // `Date` would take 30 February for a day in March.
  if (day === undefined || new Date(day).toJSON()?.slice(0, 10) !== day) {
    throw invalidRequest(
      `"${name}" is not a time.`,
      'Use ISO 8601, such as 2026-03-01 or 2026-03-01T09:30:00Z.',
    )
  }
  const offset = zone.length === 3 ? `${zone}:00` : zone.toUpperCase()
  const utc = new Date(`${day}T${hour}:${minute}:${second}${offset}`).toISOString()
  return `${utc.slice(0, -5)}.${fraction.padEnd(6, '0').slice(0, 6)}Z`
}

/** The inclusive end of a range, where a day with no time means all of it. */
export function parseEnd(value: unknown): string {
  const wholeDay = typeof value === 'string' && /^\d{4}-\d\d-\d\d$/.test(value)
  return parseTime(wholeDay ? `${value}T23:59:59.999999` : value, 'to')
}

/** Formats a time as ISO 8601 in UTC, so that times can be compared as text. */
export function isoTimeSql(time: string): string {
  return `to_char(${time} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`
}
