import type { Preview } from './preview.ts'
import type { RowChange } from '../changes/change.ts'
import { UUID } from './preview.ts'
import { keyColumns } from '../changes/row-key.ts'
import type { Column } from '../catalog/model.ts'

/** The columns that a column of this row refers to, by a foreign key or a relation. */
function referencedColumns({ table, object }: RowChange, column: Column): Column[] {
  const byKey = table.references.flatMap(
    ({ columns, parentColumns }) => parentColumns[columns.indexOf(column)] ?? [],
  )
  const fields = [...(object?.fields.values() ?? [])].filter((field) => field.column === column)
  return [...byKey, ...fields.flatMap(({ relation }) => relation?.field.column ?? [])]
}

/** Whether a value can be recognised inside other text: `R-17` or a long random id can, but `17` or `red` cannot. */
function isDistinctive(text: string): boolean {
  return /\p{L}/u.test(text) && (/\d/.test(text) || text.length >= 20)
}

/**
 * The values that are new on every run of a call, each paired with the one that the second run made in its place. Most
 * keys are pinned and so are equal. These are the rest: what the database fills in on a new row, and what a handler
 * makes up to name one.
 */
export class NewValues {
  readonly #byColumn = new Map<Column, Map<string, string>>()
  readonly #distinctive = new Map<string, string>()
  readonly #paired = new Set<string>()
  readonly #borrowed: ReadonlySet<string>
  /** Whether both runs' searches gave the same rows. If so, a new key that differs was made up, not read. */
  readonly #sameSearches: boolean
  #pattern: RegExp | undefined

  constructor(shown: Preview, now: Preview) {
    this.#borrowed = new Set([...shown.borrowed, ...now.borrowed])
    this.#sameSearches = shown.searched === now.searched
    this.#pair(shown.callId, now.callId)
  }

  /** Takes a row as each run created it, and gives the columns in which it may differ. */
  admit(shown: RowChange, now: RowChange): Column[] {
    const key = keyColumns(now)
    return now.table.columns.filter((column) => {
      const { name, unique } = column
      const [was, is] = [shown.after?.[name], now.after?.[name]]
      if (was === is || referencedColumns(now, column).length > 0) return false
      const isKey = key.includes(column)
      const isNew = now.written.includes(name)
        ? (isKey || unique) && was && is && (this.#pairFreshUuids(was, is) || (isKey && this.#sameSearches))
        : column.defaultVaries || column.generated || isKey || (unique && now.table.hasTriggers)
      if (isNew && was && is) {
        this.follow(column, was, is)
        if (isDistinctive(was) && isDistinctive(is)) this.#pair(was, is)
      }
      return isNew
    })
  }

  /** Notes that what refers to `was` in this column must refer to `is` in the second run. */
  follow(column: Column, was: string, is: string): void {
    this.#byColumn.getOrInsert(column, new Map()).set(was, is)
  }

  /** What the second run should have written to a column where the first wrote `was`, if it refers to a new row. */
  referenceFor(change: RowChange, column: Column, was: string): string | undefined {
    const paired = referencedColumns(change, column).map((parent) => this.#byColumn.get(parent)?.get(was))
    return paired.find((text) => text !== undefined)
  }

  /** A text of the first run, with each distinctive new value replaced by its counterpart. */
  translate(text: string): string {
    const others = () => [...this.#distinctive.keys()].filter((value) => value.replace(UUID, '') !== '')
    this.#pattern ??= new RegExp(
      String.raw`(?<![\p{L}\p{N}])(?:${[
        ...others()
          .sort((a, b) => b.length - a.length)
          .map(RegExp.escape),
        UUID.source,
      ].join('|')})(?![\p{L}\p{N}])`,
      'giu',
    )
    return (
      this.#distinctive.get(text) ??
      text.replace(this.#pattern, (value) => this.#distinctive.get(value) ?? value)
    )
  }

  /** Pairs are one to one: answers false if either value already has another counterpart. */
  #pair(was: string, is: string): boolean {
    if (this.#distinctive.has(was) || this.#paired.has(is)) return this.#distinctive.get(was) === is
    this.#distinctive.set(was, is)
    this.#paired.add(is)
    return true
  }

  /** Whether two texts differ only in UUIDs that the handler made up. */
  #pairFreshUuids(was: string, is: string): boolean {
    const [first, second] = [was.match(UUID) ?? [], is.match(UUID) ?? []]
    const isFresh = (uuid: string) => !this.#borrowed.has(uuid.toLowerCase())
    const matches = (uuid: string, at: number, other = second[at] ?? '') =>
      uuid === other || (isFresh(uuid) && isFresh(other) && this.#pair(uuid, other))
    return was.replace(UUID, '\0') === is.replace(UUID, '\0') && first.every((uuid, at) => matches(uuid, at))
  }
}
