import { IS_ROW_SQL } from '../../audit/classify.ts'
import type { Selection } from '../../audit/selection.ts'
import { targetOf } from '../../changes/change.ts'
import { hasIdSql } from '../../changes/row-key-sql.ts'
import { keyColumns } from '../../changes/row-key.ts'
import { quoteText } from '../../db/sql.ts'
import { linkSql } from '../../filter/links.ts'
import { anyOf } from '../../filter/query-scope.ts'
import { readScopeSql } from '../../grants/scope.ts'
import { SingleStatement } from '../../grants/statements.ts'
import type { View } from '../../grants/view.ts'
import type { Viewer } from '../../grants/viewer.ts'

/**
 * Adds SQL that skips the row events of `views` that are certainly out of the viewer's scope. This only saves
 * work: `judgeRows` still decides on each event that is left.
 */
export function prefilter(viewer: Viewer, selection: Selection, views: readonly View[]): Selection {
  if (views.length === 0) return selection
  const statement = new SingleStatement(viewer)
  statement.values.push(...selection.values)
  const from: string[] = []
  const cases = views.map(
    (view) => `WHEN e.object = ${quoteText(view.object.name)} THEN ${mayShowSql(statement, view, from)}`,
  )
  const where = `CASE WHEN NOT e.${IS_ROW_SQL} THEN true ${cases.join(' ')} ELSE true END`
  return { ...selection, prefilter: { from, where }, values: statement.values }
}

/** Adds the event's snapshots to `from` as rows. The planner inlines those, but would run a subquery for each event. */
function mayShowSql(statement: SingleStatement, view: View, from: string[]): string {
  const { table } = view.object
  const mayRead = (row: string) =>
    `((${readScopeSql(statement, view, row)}) OR ${deletedParentSql(statement, view, row)})`
  const inSnapshot = ['e.before', 'coalesce(e.after, e.changes)'].map((image) => {
    const row = statement.alias()
    const columns = table.columns.map(
      ({ name, sql, type }) => `(${image}->>${quoteText(name)})::${type.sql} AS ${sql}`,
    )
    from.push(`LATERAL (SELECT ${columns.join(', ')}) ${row}`)
    return `(${image} IS NOT NULL AND ${mayRead(row)})`
  })
  const key = keyColumns(targetOf(view.object))
  const outOfScopeNow = `EXISTS (SELECT FROM ${table.sql} t
    WHERE ${hasIdSql(key, 't', 'e.object_id')} AND ${mayRead('t')} IS NOT TRUE)`
  return `CASE WHEN e.before IS NOT NULL OR (e.action = 'create' AND e.changes IS NOT NULL) THEN ${anyOf(inSnapshot)}
    ELSE NOT ${outOfScopeNow} END`
}

/**
 * Whether a `via` scope leads to a deleted parent. SQL cannot judge that, since only the audit has the parent's
 * values.
 */
function deletedParentSql(
  statement: SingleStatement,
  view: View,
  alias: string,
  path: readonly View[] = [],
): string {
  if (path.includes(view)) return 'TRUE'
  const links = view.grants.flatMap(({ read }) => {
    if (read?.kind !== 'via' || !read.field.relation) return []
    const { object, field } = read.field.relation
    const parent = view.profile.view(object)
    if (!parent) return []
    const [link, to] = [`${alias}.${read.field.column.sql}`, statement.alias()]
    return `(${link} IS NOT NULL AND NOT EXISTS (SELECT FROM ${object.table.sql} ${to}
      WHERE ${linkSql(read.field, link, field, `${to}.${field.column.sql}`)}
        AND NOT ${deletedParentSql(statement, parent, to, [...path, view])}))`
  })
  return `(${anyOf(links)})`
}
