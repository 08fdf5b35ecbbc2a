import type { Catalog } from '../catalog/model.ts'
import { isObject, type JsonObject } from '../contract/json.ts'
import { replaceUnder } from '../contract/keys-in.ts'
import type { RowChange } from '../data/images.ts'
import { omittedColumns } from '../data/row-events.ts'

const OMITTED = '[omitted]'

/** Keeps the values of fields marked `"audit": "omit"` out of the arguments and results that are stored. */
export class Omissions {
  readonly #catalog: Catalog
  readonly #byObject = new Map<string, JsonObject>()
  readonly #all: JsonObject | undefined

  constructor(catalog: Catalog) {
    this.#catalog = catalog
    for (const { name, table, fields } of catalog.objects.values()) {
      const columns = omittedColumns(catalog, table)
      const names = [...fields.values()]
        .filter(({ column }) => columns.includes(column.name))
        .map((field) => field.name)
      if (names.length > 0) this.#byObject.set(name, Object.fromEntries(names.map((key) => [key, OMITTED])))
    }
    if (this.#byObject.size > 0) this.#all = Object.assign({}, ...this.#byObject.values()) as JsonObject
  }

  /**
   * A built-in write names its object, so only that object's fields go. Elsewhere any such field's name does,
   * with each path that ends in one, and so does any text that `changes` wrote to one under another name.
   */
  scrub<T>(value: T, changes: readonly RowChange[] = [], object?: string): T {
    const names = object === undefined ? this.#all : this.#byObject.get(object)
    if (!names) return value
    const secrets = new Set(
      changes.flatMap(({ table, after, written }) =>
        omittedColumns(this.#catalog, table).flatMap(
          (name) => (written.includes(name) && after?.[name]) || [],
        ),
      ),
    )
    const visit = (inner: unknown): unknown => {
      if (Array.isArray(inner)) return inner.map(visit)
      if (!isObject(inner)) return secrets.size > 0 && secrets.has(String(inner)) ? OMITTED : inner
      const omits = (key: string) => Object.hasOwn(names, key.slice(key.lastIndexOf('.') + 1))
      return Object.fromEntries(
        Object.entries(inner).map(([key, item]) => [key, omits(key) ? OMITTED : visit(item)]),
      )
    }
    return visit(replaceUnder(value, names)) as T
  }
}
