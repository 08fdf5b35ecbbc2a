import type { View } from '../../grants/view.ts'
import type { Page, Query, Row } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import { filterSql } from '../../filter/filter.ts'
import { allOf } from '../../filter/query-scope.ts'
import { attachIncludes, type Inclusion, linkFields, resolveIncludes } from './includes.ts'
import { afterSql, cursorAfter, orderBy, readCursor } from './ordering.ts'
import { dropHelpers, parseRow, project, selectSql } from './projection.ts'
import { checkCount, checkKeys } from './query-checks.ts'
import { type Reader, ReadStatement, readableView } from './reader.ts'
import { fetchPage } from './shared-search.ts'

const OPTIONS = ['filter', 'sort', 'fields', 'include', 'limit', 'offset', 'cursor', 'total']

/** One page of a search, before it is shaped for code or for the wire. */
interface Found {
  /** Each row's JSON, where PostgreSQL's is already the answer. */
  readonly texts: readonly string[] | undefined
  readonly rows: () => Row[]
  readonly total: number | undefined
  /** The cursor for what follows the first `count` rows; undefined at the end. */
  cursor(count: number): string | undefined
}

/** One page's statement, and what is needed to read its rows. */
function planPage(
  reader: Reader,
  view: View,
  query: Query,
  inclusions: readonly Inclusion[],
  statement: ReadStatement,
) {
  const { tx } = reader
  const ordering = orderBy(statement, view, query.sort, tx.mask)
  const paged = ordering.keyed && query.limit !== undefined
  const needed = query.fields && [
    ...(paged ? ordering.terms.map(({ field }) => field) : []),
    ...linkFields(inclusions),
  ]
  const projection = project(view, query.fields, needed)
  // A cursor already stands past the offset of the first page.
  const resume = query.cursor === undefined ? (query.offset ?? 0) : readCursor(ordering, query.cursor)
  const skipped = typeof resume === 'number' ? resume : 0
  const limit = query.limit ?? tx.runtime.settings.limits.findRows

  const condition = matching(reader, view, query, statement)
  const offset = skipped > 0 ? ` OFFSET ${statement.bind(String(skipped), 'bigint')}` : ''
  const cut = (rows: string) => `(SELECT * FROM ${rows} ${ordering.sql} LIMIT ${limit + 1}${offset})`
  const ranges = (typeof resume === 'number' ? [undefined] : afterSql(statement, ordering, resume)).map(
    (range) => cut(`${view.object.table.sql} t WHERE ${allOf([condition, range])}`),
  )
  // The page is cut first, so that JSON is written only for its rows.
  const rows = ranges.length > 1 ? cut(`(${ranges.join(' UNION ALL ')}) t`) : ranges[0]
  const sql = `SELECT row_to_json(picked.*) AS json FROM (SELECT ${selectSql(statement, projection)} FROM ${rows} t) picked`
  return { sql, values: statement.values, ordering, projection, skipped, limit }
}

function matching({ tx }: Reader, { object }: View, { filter }: Query, statement: ReadStatement): string {
  const { filterConditions } = tx.runtime.settings.limits
  return allOf([statement.rows(object, 't'), filterSql(statement, object, 't', filter, filterConditions)])
}

async function search(reader: Reader, name: string, query: Query): Promise<Found> {
  const { tx } = reader
  const view = readableView(reader.viewer, name)
  checkKeys(query, OPTIONS, 'A query')
  checkCount('limit', query.limit, 1, tx.runtime.settings.limits.findRows)
  checkCount('offset', query.offset, 0)
  const inclusions = resolveIncludes(reader, view, query.include)
  const plan = (statement: ReadStatement) => planPage(reader, view, query, inclusions, statement)
  const { page, found } = await fetchPage(reader, view, query, plan)
  const { ordering, projection, skipped, limit } = page

  const more = found.length > limit
  if (more && query.limit === undefined) {
    throw new EngineError('data.tooManyRows', {
      message: `More than ${limit} rows of ${name} match (limits.findRows).`,
      hint: 'Give a limit and follow nextCursor, or use aggregate.',
    })
  }
  const texts = more ? found.slice(0, limit) : found
  let total: number | undefined
  if (query.total) {
    const counting = new ReadStatement(reader)
    const count = `SELECT count(*) FROM ${view.object.table.sql} t WHERE ${matching(reader, view, query, counting)}`
    total = Number((await tx.run(view, count, counting.values))[0]?.count)
  }
  const parse = () => texts.map((json) => parseRow(projection, json))
  const final = projection.final && inclusions.length === 0
  const parsed = final ? undefined : parse()
  if (parsed) {
    await attachIncludes(reader, inclusions, parsed)
    dropHelpers(projection, parsed)
  }
  return {
    texts: final ? texts : undefined,
    rows: () => parsed ?? parse(),
    total,
    cursor(count) {
      const last = texts[count - 1]
      if (last === undefined || (count === texts.length && !more)) return undefined
      return cursorAfter(ordering, ordering.keyed ? parseRow(projection, last) : skipped + count)
    },
  }
}

export async function find(reader: Reader, name: string, query: Query): Promise<Page> {
  const found = await search(reader, name, query)
  const rows = found.rows()
  const nextCursor = found.cursor(rows.length)
  return { rows, ...(nextCursor && { nextCursor }), ...(found.total !== undefined && { total: found.total }) }
}

/** A page as JSON text, which stops near `maxBytes` but always holds at least one whole row. */
export async function findJson(
  reader: Reader,
  name: string,
  query: Query,
  maxBytes: number,
): Promise<string> {
  const found = await search(reader, name, query)
  const texts = found.texts ?? found.rows().map((row) => JSON.stringify(row))
  let rows = texts.join(',')
  let count = texts.length
  // UTF-8 takes at most three bytes for each UTF-16 unit.
  if (rows.length * 3 > maxBytes) {
    let bytes = 0
    const over = texts.findIndex((text) => (bytes += Buffer.byteLength(text) + 1) > maxBytes)
    if (over >= 0) {
      count = Math.max(over, 1)
      rows = texts.slice(0, count).join(',')
    }
  }
  const cursor = found.cursor(count)
  const total = found.total === undefined ? '' : `,"total":${found.total}`
  return `{"rows":[${rows}]${cursor ? `,"nextCursor":"${cursor}"` : ''}${total}}`
}
