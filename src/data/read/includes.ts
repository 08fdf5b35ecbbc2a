import type { View } from '../../grants/view.ts'
import type { Relation } from '../../catalog/model.ts'
import type { Include, IncludeOptions, Row } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import { arrayText } from '../../db/sql.ts'
import { filterSql } from '../../filter/filter.ts'
import { allOf, invalidQuery, relationOf } from '../../filter/query-scope.ts'
import { linkSql } from '../../filter/links.ts'
import { isObject } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { orderBy } from './ordering.ts'
import { dropHelpers, parseRow, project, selectSql } from './projection.ts'
import { checkCount, checkKeys } from './query-checks.ts'
import { type Reader, ReadStatement, readableView, refuseProbe } from './reader.ts'

export interface Inclusion extends Omit<IncludeOptions, 'include'> {
  readonly relation: Relation
  readonly view: View
  readonly nested: readonly Inclusion[]
}

const MAX_DEPTH = 5
const OPTIONS = ['filter', 'sort', 'fields', 'include', 'limit']
const USAGE =
  'Use ["relation", "relation.nested"], or { "relation": { "fields", "filter", "sort", "limit", "include" } }.'

/** Turns `['a.b', 'a.c']` into `{ a: { include: ['b', 'c'] } }`. */
function asMap(include: Include): Iterable<[string, unknown]> {
  if (!Array.isArray(include)) return Object.entries(include)
  const nested = new Map<string, { include: string[] }>()
  for (const path of include) {
    const [name = '', ...rest] = String(path).split('.')
    const options = nested.getOrInsert(name, { include: [] })
    if (rest.length > 0) options.include.push(rest.join('.'))
  }
  return nested
}

export function resolveIncludes(
  reader: Reader,
  view: View,
  include: Include | undefined,
  depth = 1,
): Inclusion[] {
  if (include === undefined) return []
  if (typeof include !== 'object' || include === null) throw invalidQuery('"include" is not valid.', USAGE)
  const { profile } = view
  return [...asMap(include)].map(([name, given]) => {
    if (depth > MAX_DEPTH)
      throw invalidQuery(`"include" may nest ${MAX_DEPTH} levels.`, 'Fetch the rest separately.')
    const relation = relationOf(profile, view.object, name)
    if (!relation) {
      throw new EngineError('data.unknownField', {
        message: `${view.object.name} has no relation "${name.slice(0, 200)}".`,
        hint: suggestName(name, profile.relations(view.object).keys()),
      })
    }
    if (given !== true && !isObject(given))
      throw invalidQuery(`The options for "${name}" are not valid.`, USAGE)
    const options: IncludeOptions = given === true ? {} : given
    checkKeys(options, OPTIONS, `The include "${name}"`)
    checkCount('limit', options.limit, 1, reader.tx.runtime.settings.limits.maxPageRows)
    refuseProbe(reader.unprobed, relation.own)
    refuseProbe(reader.unprobed, relation.other)
    const related = readableView(reader.viewer, relation.object.name)
    return {
      ...options,
      relation,
      view: related,
      nested: resolveIncludes(reader, related, options.include, depth + 1),
    }
  })
}

export function linkFields(inclusions: readonly Inclusion[]) {
  return inclusions.map(({ relation }) => relation.own)
}

/** Adds related rows to `rows`, with one query for each relation. */
export async function attachIncludes(reader: Reader, inclusions: readonly Inclusion[], rows: readonly Row[]) {
  const { limits } = reader.tx.runtime.settings
  let room = limits.findRows

  /** `copies` is how often each row will appear in the answer: a shared parent repeats all that is under it. */
  async function attach(inclusion: Inclusion, parents: ReadonlyMap<Row, number>): Promise<void> {
    const { relation, view, nested, limit } = inclusion
    const { own, other, many, name } = relation
    const links = new Map<string, { rows: Row[]; parents: Row[]; copies: number }>()
    for (const [parent, copies] of parents) {
      parent[name] = many ? [] : null
      const value = parent[own.name]
      if (value === null || value === undefined) continue
      const text = own.column.type.encode(value)
      const link = links.getOrInsert(text, { rows: [], parents: [], copies: 0 })
      link.parents.push(parent)
      link.copies += copies
    }

    const statement = new ReadStatement(reader)
    const ordering = orderBy(statement, view, inclusion.sort, reader.unprobed)
    const projection = project(view, inclusion.fields, linkFields(nested))
    const condition = allOf([
      linkSql(own, `links.value::${own.column.type.sql}`, other, `t.${other.column.sql}`),
      statement.shown(view.object, other, 't'),
      statement.rows(view.object, 't'),
      filterSql(statement, view.object, 't', inclusion.filter, limits.filterConditions),
    ])
    const values = statement.bind(arrayText([...links.keys()]), 'text[]')
    const [parentKeys, source] = [
      `unnest(${values}) WITH ORDINALITY links(value, n)`,
      statement.source(view.object),
    ]
    // With an index, each parent's first rows are read on their own. Without one, the table is scanned once for all.
    const related =
      limit && other.column.leadsIndex && ordering.keyed
        ? `${parentKeys}, LATERAL (SELECT * FROM ${source} t WHERE ${condition} ${ordering.sql} LIMIT ${limit}) t`
        : `${parentKeys} JOIN ${source} t ON ${condition}`
    const rank = `row_number() OVER (PARTITION BY links.n ${ordering.sql})`
    const sql = `SELECT t."$link" AS link, row_to_json(picked.*) AS json FROM (
        SELECT * FROM (SELECT t.*, links.n AS "$link", ${rank} AS "$rank" FROM ${related}) t
        ${limit ? `WHERE t."$rank" <= ${limit}` : ''} LIMIT ${limits.findRows + 1}
      ) t, LATERAL (SELECT ${selectSql(statement, projection)}) picked ORDER BY t."$link", t."$rank"`
    const found = await reader.tx.run<{ link: string; json: string }>(view, sql, statement.values)

    const inOrder = [...links.values()]
    const children = new Map<Row, number>()
    for (const { link, json } of found) {
      const owner = inOrder[Number(link) - 1]
      if (!owner) continue
      const row = parseRow(projection, json)
      owner.rows.push(row)
      children.set(row, owner.copies)
      room -= owner.copies
    }
    if (room < 0) {
      throw new EngineError('data.tooManyRows', {
        message: `"include" would add more than ${limits.findRows} rows (limits.findRows).`,
        hint: `Ask for fewer rows, or bound the relation: { "${name}": { "limit": 10 } }.`,
      })
    }
    for (const link of inOrder)
      for (const parent of link.parents) parent[name] = many ? link.rows : (link.rows[0] ?? null)
    for (const next of nested) await attach(next, children)
    dropHelpers(projection, [...children.keys()])
  }

  const roots = new Map(rows.map((row) => [row, 1]))
  for (const inclusion of inclusions) await attach(inclusion, roots)
}
