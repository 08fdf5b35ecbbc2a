import type { Catalog } from '../catalog/model.ts'
import { isObject } from '../contract/json.ts'
import type { RowChange } from '../data/images.ts'
import { omittedColumns } from '../data/row-events.ts'

const OMITTED = '[omitted]'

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
    if (names.size === 0) return value
    const secrets = new Set(
      changes.flatMap(({ table, after, written }) =>
        omittedColumns(this.#catalog, table).flatMap(
          (name) => (written.includes(name) && after?.[name]) || [],
        ),
      ),
    )
    const omits = (key: string) =>
      names.has(key.toLowerCase()) || names.has(key.slice(key.lastIndexOf('.') + 1).toLowerCase())
    const visit = (inner: unknown): unknown => {
      if (Array.isArray(inner)) return inner.map(visit)
      if (!isObject(inner)) return secrets.size > 0 && secrets.has(String(inner)) ? OMITTED : inner
      if (inner instanceof Date || ArrayBuffer.isView(inner)) return inner
      return Object.fromEntries(
        Object.entries(inner).map(([key, item]) => [key, omits(key) ? OMITTED : visit(item)]),
      )
    }
    return visit(value) as T
  }
}
