import type { RecordId } from '../../src/contract/data.ts'

const UNITS = [
  ['year', 31_536_000],
  ['month', 2_592_000],
  ['day', 86_400],
  ['hour', 3_600],
  ['minute', 60],
] as const

const relative = new Intl.RelativeTimeFormat('en')

export function relativeTime(iso: string): string {
  const seconds = (Date.parse(iso) - Date.now()) / 1000
  const unit = UNITS.find(([, size]) => Math.abs(seconds) >= size)
  if (unit) return relative.format(Math.round(seconds / unit[1]), unit[0])
  return seconds > 5 ? 'in under a minute' : 'just now'
}

export function fullTime(iso: string): string {
  return new Date(iso).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' })
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`
}

/** Enough of some arguments to tell one row of a list from the next. The row's own page has them all. */
export function gistOf(args: object): string {
  const text = ([name, value]: [string, unknown]) =>
    typeof value === 'string' ? value : `${name}: ${JSON.stringify(value)}`
  return Object.entries(args).map(text).join(' · ').slice(0, 160).trim()
}

/** An id as routes take it: its text, or JSON for a key of several fields. */
export function idText(id: RecordId): string {
  return typeof id === 'object' ? JSON.stringify(id) : String(id)
}

/** The values of a form's fields, by name. */
export function readForm(event: Event): Record<string, string | undefined> {
  event.preventDefault()
  const entries = [...new FormData(event.currentTarget as HTMLFormElement)]
  return Object.fromEntries(
    entries.filter((entry): entry is [string, string] => typeof entry[1] === 'string'),
  )
}

/** Without a `max`, browsers take years of six digits, which are no date to `Date` or the API. */
export const TIME_INPUT = { type: 'datetime-local', max: '9999-12-31T23:59' } as const

/** An instant as a `datetime-local` input holds it: the reader's wall-clock time, to the second. */
export function toLocalInput(iso: string | undefined): string | undefined {
  const time = new Date(iso ?? '')
  if (Number.isNaN(time.getTime())) return undefined
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19)
}

export function fromLocalInput(local: string | undefined): string | undefined {
  return local ? new Date(local).toISOString() : undefined
}
