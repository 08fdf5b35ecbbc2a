import type { Preview } from './preview.ts'

const ISO_TIME = String.raw`\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?`
/** Seconds or milliseconds since 1970. */
const EPOCH_TIME = String.raw`(?<!\d)\d{10}(?:\d{3})?(?:\.\d+)?(?!\d)`
const TIME = new RegExp(`(${ISO_TIME}|${EPOCH_TIME})`)

/** How far the clocks of two engines may disagree, with rounding to the second. */
const SKEW_MS = 2_000
const MINUTE_MS = 60_000

type Run = Pick<Preview, 'startedAtMs' | 'atMs'>

/** The earliest and the latest time that a clock can have shown during a run. */
function spanOf({ atMs, startedAtMs = atMs - MINUTE_MS }: Run): [number, number] {
  return [startedAtMs - SKEW_MS / 2, atMs + SKEW_MS / 2]
}

/** A time with no zone is read as UTC, which is right for the difference of two. */
function parseIso(text: string): number {
  const [, local = '', zone = 'Z'] = /^(.{16}[\d:.]*)(.+)?$/.exec(text) ?? []
  return Date.parse(local.replace(' ', 'T') + (zone.length === 3 ? `${zone}:00` : zone))
}

function movedWithClock(was: string, is: string, first: Run, second: Run): boolean {
  const [[firstStart, firstEnd], [secondStart, secondEnd]] = [spanOf(first), spanOf(second)]
  if (!was.includes('-') || !is.includes('-')) {
    // A bare number is taken for a time only if it is the present one.
    const isNow = (text: string, start: number, end: number) =>
      [1, 1_000].some((unitMs) => Number(text) * unitMs >= start && Number(text) * unitMs <= end)
    return isNow(was, firstStart, firstEnd) && isNow(is, secondStart, secondEnd)
  }
  const [wasMs, isMs] = [parseIso(was), parseIso(is)]
  const unitMs = wasMs % MINUTE_MS === 0 && isMs % MINUTE_MS === 0 ? MINUTE_MS : 1
  const floor = (ms: number) => ms - (ms % unitMs)
  return (
    isMs - wasMs >= floor(secondStart) - floor(firstEnd) &&
    isMs - wasMs <= floor(secondEnd) - floor(firstStart)
  )
}

/** Whether two texts are equal, except for times that moved by as much as the clock did between the two runs. */
export function equalButForClock(was: string, is: string, first: Run, second: Run): boolean {
  const [before, now] = [was.split(TIME), is.split(TIME)]
  // `split` puts the times at the odd positions.
  const matches = (part: string, at: number) =>
    part === now[at] || (at % 2 === 1 && movedWithClock(part, now[at] ?? '', first, second))
  return before.length === now.length && before.every(matches)
}
