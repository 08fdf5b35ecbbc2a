import type { Catalog, Column } from '../catalog/model.ts'
import { keyColumns, type RowChange } from '../data/images.ts'
import { changesOf, isIgnored, namingColumns, type Preview, UUID, wordsOf } from './preview.ts'

const TIME = String.raw`\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?`
const IS_TIME = new RegExp(`^${TIME}$`)

/** How far a clock may disagree with ours, or a run may have lasted. */
const SLACK_MS = 60_000

function timeOf(text: string): number {
  const zoned = /(Z|[+-]\d\d:?\d\d)$/.test(text)
    ? text
    : /:\d\d(\.\d+)?[+-]\d\d$/.test(text)
      ? `${text}:00`
      : `${text}Z`
  return Date.parse(zoned.replace(' ', 'T'))
}

/** Whether a number is the time `atMs`, in seconds or milliseconds since 1970. */
function isClock(text: string, atMs: number): boolean {
  return /^\d+$/.test(text) && [1, 1_000].some((unitMs) => Math.abs(Number(text) * unitMs - atMs) <= SLACK_MS)
}

/** Compares two runs of one call, allowing only for the keys that each made and for the passing of time. */
class Comparison {
  /** From each key that the first run made to the one that the second made in its place. */
  readonly #newKeys = new Map<string, Set<string>>()
  readonly #shownAtMs: number
  readonly #nowAtMs: number
  readonly #borrowed: ReadonlySet<string>

  constructor(shown: Preview, now: Preview) {
    this.#shownAtMs = shown.atMs
    this.#nowAtMs = now.atMs
    this.#borrowed = new Set([...shown.borrowed, ...now.borrowed])
    this.pairKeys(shown.callId, now.callId)
  }

  /** Whether two keys that a handler gave differ only in what it made up. A name that it looked up is no new key. */
  madeUp(shown: string, now: string): boolean {
    const [first, second] = [wordsOf(shown), wordsOf(now)]
    return [...first, ...second].every(
      (word) => !this.#borrowed.has(word) || (first.includes(word) && second.includes(word)),
    )
  }

  pairKeys(shown: string, now: string): void {
    this.#newKeys.set(shown, (this.#newKeys.get(shown) ?? new Set<string>()).add(now))
  }

  /** Where `mayHoldKey` is false, a value that happens to equal a new key (an amount, say) is not taken for one. */
  alike(shown: string | null | undefined, now: string | null | undefined, mayHoldKey: boolean): boolean {
    if (shown === now) return true
    if (typeof shown !== 'string' || typeof now !== 'string') return false
    if (mayHoldKey && this.#newKeys.get(shown)?.has(now)) return true
    // Whole keys such as `R-17` are tried first, then their parts, as in `refund-17`.
    return [String.raw`[\w-]+`, String.raw`\w+`].some((word) => {
      const tokens = new RegExp(`(${TIME}|${UUID}|${word})`)
      const [first, second] = [shown.split(tokens), now.split(tokens)]
      return (
        first.length === second.length &&
        first.every((token, at) => this.#sameToken(token, second[at] ?? '', mayHoldKey))
      )
    })
  }

  #sameToken(shown: string, now: string, mayHoldKey: boolean): boolean {
    if (shown === now || (mayHoldKey && this.#newKeys.get(shown)?.has(now))) return true
    if (isClock(shown, this.#shownAtMs) && isClock(now, this.#nowAtMs)) return true
    if (!IS_TIME.test(shown) || !IS_TIME.test(now)) return false
    return Math.abs(timeOf(now) - timeOf(shown) - (this.#nowAtMs - this.#shownAtMs)) <= SLACK_MS
  }
}

function isReference({ table, object }: RowChange, column: Column): boolean {
  return (
    table.references.some(({ columns }) => columns.includes(column)) ||
    [...(object?.fields.values() ?? [])].some((field) => field.column === column && field.relation)
  )
}

/** The columns of a created row whose values are new each time: what names it, and what the database fills in. */
function madeColumns(change: RowChange): Column[] {
  if (change.operation !== 'create') return []
  const naming = namingColumns(change)
  return change.table.columns.filter((column) => {
    if (isReference(change, column)) return false
    const filled = !change.written.includes(column.name) && (column.hasDefault || column.generated)
    return filled || naming.includes(column)
  })
}

/** `again` says that the call has written this row before, so that its earlier state was already compared. */
function sameChange(
  comparison: Comparison,
  ignoreFields: readonly string[],
  shown: RowChange,
  now: RowChange,
  again: boolean,
) {
  const { table, object, operation } = now
  if (shown.table !== table || shown.operation !== operation) return false
  const ignored = [...(object?.fields.values() ?? [])].filter(
    (field) => object && isIgnored(ignoreFields, object, field),
  )
  const made = madeColumns(now)
  return table.columns.every((column) => {
    const { name, type } = column
    if (ignored.some((field) => field.column === column)) return true
    if (shown.written.includes(name) !== now.written.includes(name)) return false
    if (!again && shown.before?.[name] !== now.before?.[name]) return false
    const kept = [shown, now].every(({ before, after }) => before?.[name] === after?.[name])
    const counted = ['integer', 'bigint', 'decimal', 'float'].includes(type.kind)
    const mayHoldKey = !counted || isReference(now, column) || /(^|_)id$|Id$/.test(name)
    return (
      kept || made.includes(column) || comparison.alike(shown.after?.[name], now.after?.[name], mayHoldKey)
    )
  })
}

/** Whether a run did what an earlier one showed. */
export function matchesPreview(
  catalog: Catalog,
  ignoreFields: readonly string[],
  shown: Preview,
  now: Preview,
) {
  const [first, second] = [changesOf(catalog, shown), changesOf(catalog, now)]
  if (
    shown.fetched !== now.fetched ||
    first.length !== shown.changes.length ||
    first.length !== second.length
  )
    return false
  const comparison = new Comparison(shown, now)
  const pairs = first.map((change, index) => [change, second[index] as RowChange] as const)
  for (const [a, b] of pairs) {
    for (const { name } of madeColumns(b)) {
      const [was, is] = [a.after?.[name], b.after?.[name]]
      if (!was || !is) continue
      if (b.written.includes(name) && !comparison.madeUp(was, is)) return false
      comparison.pairKeys(was, is)
    }
  }
  const written = new Set<string>()
  const sameChanges = pairs.every(([a, b]) => {
    const row = JSON.stringify([
      b.table.label,
      keyColumns(b).map(({ name }) => (b.before ?? b.after)?.[name]),
    ])
    const again = written.has(row)
    written.add(row)
    return sameChange(comparison, ignoreFields, a, b, again)
  })
  return sameChanges && comparison.alike(JSON.stringify(shown.jobs), JSON.stringify(now.jobs), true)
}
