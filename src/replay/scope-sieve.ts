import { readScopeSql } from '../access/scope.ts'
import type { View } from '../access/view.ts'
import type { Viewer } from '../access/viewer.ts'
import { IS_ROW_SQL } from '../audit/classify.ts'
import type { Selection } from '../audit/selection.ts'
import type { Source } from '../audit/stored-event.ts'
import { keyColumns, targetOf } from '../data/images.ts'
import { keySql, SingleStatement } from '../data/statements.ts'
import { quoteText } from '../db/sql.ts'
import { anyOf } from '../filter/lens.ts'
import { linkSql } from '../filter/links.ts'
import { keyPartsSql } from './records.ts'

/**
 * Has the database drop the row events of `views` that are surely out of the viewer's scope. This only saves
 * work: `judgeRows` still decides on each event that is left.
 */
export function sieve(db: Source, viewer: Viewer, selection: Selection, views: readonly View[]): Selection {
  if (views.length === 0) return selection
  const statement = new SingleStatement(viewer)
  statement.values.push(...selection.values)
  const cases = views.map(
    (view) =>
      `WHEN object = ${quoteText(view.object.name)} THEN ${mayShowSql(statement, view, db.table('audit'))}`,
  )
  return {
    ...selection,
    where: `${selection.where} AND CASE WHEN NOT ${IS_ROW_SQL} THEN true ${cases.join(' ')} ELSE true END`,
    values: statement.values,
  }
}

function mayShowSql(statement: SingleStatement, view: View, event: string): string {
  const { table } = view.object
  const key = keyColumns(targetOf(view.object))
  const mayRead = `((${readScopeSql(statement, view, 't')}) OR ${lostParentSql(statement, view, 't')})`
  const columns = table.columns.map(
    ({ name, sql, type }) => `(image->>${quoteText(name)})::${type.sql} AS ${sql}`,
  )
  const inSnapshot = `EXISTS (SELECT FROM (
    SELECT ${columns.join(', ')} FROM (VALUES (before), (coalesce(after, changes))) sides (image)
    WHERE image IS NOT NULL) t WHERE ${mayRead})`
  const sameKey = keyPartsSql(key, `${event}.object_id`).map(
    (part, at) => `${keySql(key[at]!, 't')} = ${part}`,
  )
  const outOfScopeNow = `EXISTS (SELECT FROM ${table.sql} t
    WHERE ${sameKey.join(' AND ') || 'false'} AND ${mayRead} IS NOT TRUE)`
  return `CASE WHEN before IS NOT NULL OR (action = 'create' AND changes IS NOT NULL) THEN ${inSnapshot}
    ELSE NOT ${outOfScopeNow} END`
}

/** Whether a `via` may lead to a deleted row, which only the audit still knows. */
function lostParentSql(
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
        AND NOT ${lostParentSql(statement, parent, to, [...path, view])}))`
  })
  return `(${anyOf(links)})`
}
