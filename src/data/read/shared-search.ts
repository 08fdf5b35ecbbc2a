import type { View } from '../../grants/view.ts'
import type { Query } from '../../contract/data.ts'
import { Coalescer } from '../../db/coalescer.ts'
import type { Database, Text } from '../../db/database.ts'
import { type Reader, ReadStatement } from './reader.ts'
import { planCache } from '../../grants/statements.ts'

// Concurrent searches of one shape share a statement. A search has no effects, so whenever that statement fails or
// is slow it is dropped, each search runs alone, and the shape is not shared again for a while.

const PATIENCE_MS = 100
const REST_MS = 2_000
const MAX_GROUP = 16
const MAX_SHARED_ROWS = 200

interface Planned {
  readonly sql: string
  readonly values: readonly Text[]
}

/** A search whose values are columns of the request `r`. */
class SharedSearchStatement extends ReadStatement {
  readonly types: string[] = []

  override bind(value: Text, sqlType: string): string {
    this.types.push(sqlType)
    return `r.p${this.values.push(value)}`
  }
}

class SharedSearch {
  restsUntilMs = 0
  readonly searches = new Coalescer<readonly Text[], string[] | undefined>(
    (group) => this.#run(group),
    MAX_GROUP,
  )
  readonly #db: Database
  readonly #sql: string

  constructor(db: Database, page: string, types: readonly string[]) {
    const values = types.map((type, index) => `, (v->>${index})::${type} AS p${index + 1}`)
    this.#db = db
    // JSON has no line breaks of its own.
    this.#sql = `SELECT (SELECT string_agg(json::text, E'\\n') FROM (${page}) page) AS rows
      FROM (SELECT n${values.join('')} FROM jsonb_array_elements($1::jsonb) WITH ORDINALITY r(v, n) ORDER BY n) r`
  }

  async #run(group: readonly (readonly Text[])[]): Promise<(string[] | undefined)[]> {
    if (performance.now() < this.restsUntilMs) return []
    const controller = new AbortController()
    const timer = setTimeout(() => controller.abort(), PATIENCE_MS)
    try {
      const pages = await this.#db.query(this.#sql, [JSON.stringify(group)], controller)
      return pages.map(({ rows }) => rows?.split('\n') ?? [])
    } catch {
      this.restsUntilMs = performance.now() + REST_MS
      return []
    } finally {
      clearTimeout(timer)
    }
  }
}

const sharedByShape = planCache<SharedSearch>()
const running = new WeakMap<View, { count: number }>()

/** A shared plan cannot see each search's values, which matters least where they are only tested for equality. */
function isPlain({ filter, offset, limit }: Query): boolean {
  if (offset !== undefined || limit === undefined || limit > MAX_SHARED_ROWS) return false
  for (const name in filter) if (typeof filter[name] === 'object' && filter[name] !== null) return false
  return true
}

/** Runs the statement that `plan` makes, and gives each row's JSON. */
export async function fetchPage<Page extends Planned>(
  reader: Reader,
  view: View,
  query: Query,
  plan: (statement: ReadStatement) => Page,
): Promise<{ page: Page; found: string[] }> {
  const { tx } = reader
  const searches = running.getOrInsert(view, { count: 0 })
  try {
    // A search with no company has nothing to gain, and keeps a plan of its own.
    if (++searches.count > 1 && tx.standalone && isPlain(query)) {
      const statement = new SharedSearchStatement(reader)
      const page = plan(statement)
      const shared = sharedByShape(
        view,
        `${statement.types.join()} ${page.sql}`,
        () => new SharedSearch(tx.runtime.db, page.sql, statement.types),
      )
      const found = await shared.searches.submit(page.values)
      if (found) return { page, found }
    }
    const page = plan(new ReadStatement(reader))
    const rows = await tx.run<{ json: string }>(view, page.sql, page.values)
    return { page, found: rows.map(({ json }) => json) }
  } finally {
    searches.count--
  }
}
