import { createRedactor } from './redactor.ts'
import type { Redactor } from './redactor.ts'
import { textsIn } from './redactor.ts'
import type { Catalog } from '../catalog/model.ts'
import type { RowChange } from '../changes/change.ts'
import { omittedColumns } from '../changes/events.ts'
import { isObject } from '../util/json.ts'

const OMITTED = '[omitted]'

/** What a call was sent, read and wrote. */
interface Handled {
  readonly args: unknown
  readonly answers: readonly unknown[]
  readonly changes: readonly RowChange[]
}

function isNamed(names: ReadonlySet<string>, key: string): boolean {
  return names.has(key.toLowerCase()) || names.has(key.slice(key.lastIndexOf('.') + 1).toLowerCase())
}

/** Replaces what stands under one of `names`, and any value that equals one of `secrets`. */
function replaced<T>(value: T, names: ReadonlySet<string>, secrets: ReadonlySet<string>): T {
  const visit = (inner: unknown): unknown => {
    if (Array.isArray(inner)) return inner.map(visit)
    if (!isObject(inner)) return secrets.size > 0 && secrets.has(String(inner)) ? OMITTED : inner
    if (inner instanceof Date || ArrayBuffer.isView(inner)) return inner
    return Object.fromEntries(
      Object.entries(inner).map(([key, item]) => [key, isNamed(names, key) ? OMITTED : visit(item)]),
    )
  }
  return visit(value) as T
}

/** Keeps the values of fields marked `"audit": "omit"` out of the arguments and results that are stored. */
export class Omissions {
  readonly #catalog: Catalog
  /** Names are in lower case, since a key that is refused for its case still holds the secret. */
  readonly #byObject = new Map<string, ReadonlySet<string>>()
  readonly #all = new Set<string>()

  constructor(catalog: Catalog) {
    this.#catalog = catalog
    for (const { name, table, fields } of catalog.objects.values()) {
      const columns = omittedColumns(catalog, table)
      const names = [...fields.values()]
        .filter(({ column }) => columns.includes(column.name))
        .map((field) => field.name.toLowerCase())
      this.#byObject.set(name, new Set(names))
      for (const omitted of names) this.#all.add(omitted)
    }
  }

  /** Whether text of unknown shape names such a field, and so may hold its value. */
  namedIn(text: string): boolean {
    const lower = text.toLowerCase()
    return [...this.#all].some((name) => lower.includes(name))
  }

  /**
   * A built-in write names its object, so only that object's fields go. Elsewhere any such field's name does,
   * with each path that ends in one, and so does any text that `changes` wrote to one under another name.
   */
  scrub<T>(value: T, changes: readonly RowChange[] = [], object?: unknown): T {
    const names = this.#byObject.get(object as string) ?? this.#all
    return names.size === 0 ? value : replaced(value, names, this.#writtenBy(changes))
  }

  /**
   * For text that a handler or a policy worded, which may also quote a value in the middle of a sentence. Not for the
   * arguments that an approver reads: a caller could hide any part of those, by also sending it as an omitted field.
   */
  redactor({ args, answers, changes }: Handled): Redactor {
    if (this.#all.size === 0) return (value) => value
    const written = this.#writtenBy(changes)
    const stored = changes.flatMap(({ table, before }) =>
      omittedColumns(this.#catalog, table).flatMap((name) => before?.[name] ?? []),
    )
    const redact = createRedactor([...written, ...stored, ...this.#valuesIn([args, answers])], OMITTED)
    return (value) => (value === undefined ? value : replaced(redact(value), this.#all, written))
  }

  /** Strikes only the values that `changes` put in omitted fields, and that `isFresh` accepts, given its change's position. */
  withoutWritten<T>(
    value: T,
    changes: readonly RowChange[],
    isFresh: (text: string, at: number) => boolean,
  ): T {
    const fresh = new Set(
      changes.flatMap((change, at) => [...this.#writtenBy([change])].filter((text) => isFresh(text, at))),
    )
    return replaced(createRedactor(fresh, OMITTED)(value), new Set(), fresh)
  }

  /** Values that a default or a trigger gave count too. */
  #writtenBy(changes: readonly RowChange[]): Set<string> {
    return new Set(
      changes.flatMap(({ table, before, after, written }) =>
        omittedColumns(this.#catalog, table).flatMap(
          (name) => ((written.includes(name) || after?.[name] !== before?.[name]) && after?.[name]) || [],
        ),
      ),
    )
  }

  #valuesIn(value: unknown): string[] {
    if (!Array.isArray(value) && !isObject(value)) return []
    return Object.entries(value).flatMap(([key, item]) =>
      isNamed(this.#all, key) ? textsIn(item) : this.#valuesIn(item),
    )
  }
}
