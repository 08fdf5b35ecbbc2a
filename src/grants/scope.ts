import type { DataObject, Field, Grant } from '../catalog/model.ts'
import { allOf, anyOf } from '../filter/query-scope.ts'
import { convertSql, linkSql } from '../filter/links.ts'
import { keyEqualsSql } from '../filter/values.ts'
import type { SqlBuilder } from './rules.ts'
import type { View } from './view.ts'

/** The condition under which the row `alias` is in the scope of at least one of `grants`. */
export function scopeSql(statement: SqlBuilder, view: View, alias: string, grants: readonly Grant[]): string {
  if (grants.length === 0) return 'FALSE'
  if (grants.some(({ read }) => read?.kind === 'all')) return tenantSql(statement, view, alias)
  return allOf([
    tenantSql(statement, view, alias),
    anyOf(grants.map((grant) => grantSql(statement, view, alias, grant))),
  ])
}

export function readScopeSql(statement: SqlBuilder, view: View | undefined, alias: string): string {
  return view ? scopeSql(statement, view, alias, readersOf(view)) : 'FALSE'
}

/** SQL for one digit per grant: `1` if the row is in that grant's scope, else `0`. `matchedGrants` reads it. */
export function matchesSql(statement: SqlBuilder, view: View, alias: string): string {
  const flags = view.grants.map(
    (grant) => `CASE WHEN ${scopeSql(statement, view, alias, [grant])} THEN '1' ELSE '0' END`,
  )
  return flags.join(' || ') || "''"
}

export function matchedGrants(view: View, flags: string): Grant[] {
  return view.grants.filter((_, index) => flags[index] === '1')
}

function readersOf(view: View): Grant[] {
  return view.grants.filter((grant) => grant.read)
}

function markerSql(statement: SqlBuilder, view: View, alias: string, field: Field): string {
  return `${alias}.${field.column.sql} ${keyEqualsSql(field.column)} ${statement.subjectValue(view.profile.rules.marker(field))}`
}

function tenantSql(statement: SqlBuilder, view: View, alias: string): string {
  return view.object.tenant ? markerSql(statement, view, alias, view.object.tenant) : 'TRUE'
}

function grantSql(statement: SqlBuilder, view: View, alias: string, { read }: Grant): string {
  if (!read || read.kind === 'all') return 'TRUE'
  if (read.kind === 'where') return view.profile.rules.whereSql(statement, view.object, alias, read.filter)
  if (read.kind !== 'via') return markerSql(statement, view, alias, read.field)
  const { field } = read
  if (!field.relation) return 'FALSE'
  const { object: parent, field: target } = field.relation
  if (parent === view.object) return ancestorSql(statement, view, alias, field, target)
  const to = statement.alias()
  const condition = allOf([
    linkSql(field, `${alias}.${field.column.sql}`, target, `${to}.${target.column.sql}`),
    readScopeSql(statement, view.profile.view(parent), to),
  ])
  return `EXISTS (SELECT FROM ${statement.source(parent)} ${to} WHERE ${condition})`
}

function selfLink(object: DataObject, { read }: Grant): Field | undefined {
  return read?.kind === 'via' && read.field.relation?.object === object ? read.field : undefined
}

/** For a `via` to the same object, as in a tree: a row is visible if another grant shows one of its ancestors. */
function ancestorSql(statement: SqlBuilder, view: View, alias: string, field: Field, target: Field): string {
  const readers = readersOf(view)
  const links = readers.flatMap((grant) => selfLink(view.object, grant) ?? [])
  const others = readers.filter((grant) => !selfLink(view.object, grant))
  const [chain, step, top] = [statement.alias(), statement.alias(), statement.alias()]
  const source = statement.source(view.object)
  const link = (row: string, { column }: Field) =>
    convertSql(`${row}.${column.sql}`, column.type, target.column.type)
  const equals = keyEqualsSql(target.column)
  if (statement.scans) {
    // Walk down once from the visible rows. GROUP BY lowers the row estimate, so the planner hashes the result.
    const below = anyOf(links.map((next) => `${link(step, next)} ${equals} ${chain}.link`))
    return `coalesce(${link(alias, field)} ${equals} ANY (WITH RECURSIVE ${chain}(link) AS (
        SELECT ${link(top, target)} FROM ${source} ${top} WHERE ${scopeSql(statement, view, top, others)}
        UNION SELECT ${link(step, target)} FROM ${chain} JOIN ${source} ${step} ON ${allOf([below, tenantSql(statement, view, step)])})
      SELECT link FROM ${chain} GROUP BY link), FALSE)`
  }
  // Walk up from this row. OFFSET 0 keeps each step an index look-up; a plain join would scan the table for each
  // row.
  const joined = (row: string) =>
    `${chain}, LATERAL (SELECT * FROM ${source} ${row} WHERE ${row}.${target.column.sql} ${equals} ${chain}.link OFFSET 0) ${row}`
  return `EXISTS (WITH RECURSIVE ${chain}(link) AS (
      SELECT ${link(alias, field)}
      UNION SELECT unnest(ARRAY[${links.map((next) => link(step, next)).join(', ')}])
      FROM ${joined(step)} WHERE ${tenantSql(statement, view, step)})
    SELECT FROM ${joined(top)} WHERE ${scopeSql(statement, view, top, others)})`
}
