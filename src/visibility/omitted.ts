import type { Catalog } from '../catalog/model.ts'
import type { RowChange } from '../changes/change.ts'
import { omittedColumns } from '../changes/events.ts'
import { isObject } from '../util/json.ts'

const OMITTED = '[omitted]'
/** A shorter value would be found by chance in most text. */
const MIN_QUOTED_CHARS = 4

/** What a call was sent, read and wrote. */
interface Handled {
  readonly args: unknown
  readonly answers: readonly unknown[]
  readonly changes: readonly RowChange[]
}

function isNamed(names: ReadonlySet<string>, key: string): boolean {
  return names.has(key.toLowerCase()) || names.has(key.slice(key.lastIndexOf('.') + 1).toLowerCase())
}

function replaced<T>(
  value: T,
  names: ReadonlySet<string>,
  secrets: ReadonlySet<string>,
  strike: (text: string) => string,
): T {
  const visit = (inner: unknown): unknown => {
    if (Array.isArray(inner)) return inner.map(visit)
    if (!isObject(inner)) {
      if (secrets.size > 0 && secrets.has(String(inner))) return OMITTED
      return typeof inner === 'string' ? strike(inner) : inner
    }
    if (inner instanceof Date || ArrayBuffer.isView(inner)) return inner
    return Object.fromEntries(
      Object.entries(inner).map(([key, item]) => [key, isNamed(names, key) ? OMITTED : visit(item)]),
    )
  }
  return visit(value) as T
}

/** Strikes `secrets` from a text in one pass, since a call may have read thousands. */
function striker(secrets: readonly string[]): (text: string) => string {
  const byStart = new Map<string, string[]>()
  for (const secret of [...new Set(secrets)].sort((a, b) => b.length - a.length)) {
    const start = secret.slice(0, MIN_QUOTED_CHARS)
    if (start.length === MIN_QUOTED_CHARS && !byStart.get(start)?.push(secret)) byStart.set(start, [secret])
  }
  return (text) => {
    let [struck, from] = ['', 0]
    for (let at = 0; at < text.length && byStart.size > 0; at++) {
      const secret = byStart.get(text.slice(at, at + MIN_QUOTED_CHARS))?.find((it) => text.startsWith(it, at))
      if (!secret) continue
      if (at >= from) struck += text.slice(from, at) + OMITTED
      from = Math.max(from, at + secret.length)
    }
    return struck + text.slice(from)
  }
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
    return names.size === 0 ? value : replaced(value, names, this.#writtenBy(changes), (text) => text)
  }

  /**
   * For the words of a handler or a policy, which may also quote a value inside other text. Not for what is approved:
   * a caller could then hide any part of it, by sending that part as such a field.
   */
  scrubWords<T>(value: T, { args, answers, changes }: Handled): T {
    if (this.#all.size === 0 || value === undefined) return value
    const written = this.#writtenBy(changes)
    return replaced(value, this.#all, written, striker([...written, ...this.#valuesIn([args, answers])]))
  }

  #writtenBy(changes: readonly RowChange[]): Set<string> {
    return new Set(
      changes.flatMap(({ table, after, written }) =>
        omittedColumns(this.#catalog, table).flatMap(
          (name) => (written.includes(name) && after?.[name]) || [],
        ),
      ),
    )
  }

  #valuesIn(value: unknown, secret = false): string[] {
    if (Array.isArray(value)) return value.flatMap((item) => this.#valuesIn(item, secret))
    if (!isObject(value))
      return secret && (typeof value === 'string' || typeof value === 'number') ? [String(value)] : []
    return Object.entries(value).flatMap(([key, item]) =>
      this.#valuesIn(item, secret || isNamed(this.#all, key)),
    )
  }
}
