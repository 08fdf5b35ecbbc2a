import type { Catalog, Column } from '../catalog/model.ts'
import { type RowChange, targetName } from '../changes/change.ts'
import { keyColumns } from '../changes/row-key.ts'
import { changesOf, isIgnored, namingColumns, type Preview, UUID, wordsOf } from './preview.ts'

const TIME = String.raw`\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?`
const IS_TIME = new RegExp(`^${TIME}$`)
const PADDING = /^0+/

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
    if (mayHoldKey && this.#isNewKey(shown, now)) return true
    // Whole keys such as `R-17` are tried first, then their parts, as in `refund-17`, then numbers, as in `INV0017`.
    return [String.raw`[\w-]+`, String.raw`\w+`, String.raw`\d+`].some((word) => {
      const tokens = new RegExp(`(${TIME}|${UUID}|${word})`)
      const [first, second] = [shown.split(tokens), now.split(tokens)]
      return (
        first.length === second.length &&
        first.every((token, at) => this.#sameToken(token, second[at] ?? '', mayHoldKey))
      )
    })
  }

  #isNewKey(shown: string, now: string): boolean {
    const paired = (was: string, is: string) => this.#newKeys.get(was)?.has(is) === true
    return paired(shown, now) || paired(shown.replace(PADDING, ''), now.replace(PADDING, ''))
  }

  #sameToken(shown: string, now: string, mayHoldKey: boolean): boolean {
    if (shown === now || (mayHoldKey && this.#isNewKey(shown, now))) return true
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

/** The columns of a created row whose values are new each time: what names it, and what the database makes up. */
function madeColumns(change: RowChange): Column[] {
  if (change.operation !== 'create') return []
  const naming = namingColumns(change)
  return change.table.columns.filter((column) => {
    if (isReference(change, column)) return false
    const filled = !change.written.includes(column.name) && (column.defaultVaries || column.generated)
    return filled || naming.includes(column)
  })
}

/** `again` says that the call has written this row before, so that its earlier state was already compared. */
function differingColumn(
  comparison: Comparison,
  ignoreFields: readonly string[],
  shown: RowChange,
  now: RowChange,
  again: boolean,
) {
  const { table, object } = now
  const ignored = [...(object?.fields.values() ?? [])].filter(
    (field) => object && isIgnored(ignoreFields, object, field),
  )
  const made = madeColumns(now)
  const isSame = (column: Column) => {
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
  }
  return table.columns.find((column) => !isSame(column))
}

function describeColumn(change: RowChange, column: Column): string {
  const field = [...(change.object?.fields.values() ?? [])].find((it) => it.column === column)
  const name = `${targetName(change)}.${(field ?? column).name}`
  return field
    ? `${name} differs. If it does on every run, and does not count, list it in tools.approvals.ignoreFields.`
    : `${name} differs. Only a column that is a field can be listed in tools.approvals.ignoreFields.`
}

/** The first way in which a run did not do what an earlier one showed, without any value; undefined if it did. */
export function differenceBetween(
  catalog: Catalog,
  ignoreFields: readonly string[],
  shown: Preview,
  now: Preview,
): string | undefined {
  const [first, second] = [changesOf(catalog, shown), changesOf(catalog, now)]
  const pairs = first.map((change, index) => [change, second[index] as RowChange] as const)
  if (
    first.length !== shown.changes.length ||
    first.length !== second.length ||
    pairs.some(([a, b]) => a.table !== b.table || a.operation !== b.operation)
  )
    return 'It changes other rows.'
  const comparison = new Comparison(shown, now)
  for (const [a, b] of pairs) {
    for (const column of madeColumns(b)) {
      const [was, is] = [a.after?.[column.name], b.after?.[column.name]]
      if (!was || !is) continue
      if (b.written.includes(column.name) && !comparison.madeUp(was, is))
        return `A new row of ${targetName(b)} is named after something else that the handler read.`
      comparison.pairKeys(was, is)
    }
  }
  const written = new Set<string>()
  for (const [a, b] of pairs) {
    const row = JSON.stringify([
      b.table.label,
      keyColumns(b).map(({ name }) => (b.before ?? b.after)?.[name]),
    ])
    const column = differingColumn(comparison, ignoreFields, a, b, written.has(row))
    if (column) return describeColumn(b, column)
    written.add(row)
  }
  if (shown.fetched !== now.fetched)
    return 'A row that was fetched by id has changed. List fields that do not count in tools.approvals.ignoreFields.'
  if (!comparison.alike(JSON.stringify(shown.jobs), JSON.stringify(now.jobs), true))
    return 'Its jobs differ. Make random values in the job, not in its payload.'
  return undefined
}
