import { targetOf } from '../../changes/change.ts'
import { keyColumns } from '../../changes/row-key.ts'
import type { Query, Row } from '../../contract/data.ts'
import { allOf } from '../../filter/query-scope.ts'
import { readScopeSql } from '../../grants/scope.ts'
import { planCache, type SetPlan, setPlan, type SetStatement } from '../../grants/statements.ts'
import { keyOf } from '../record-id.ts'
import { attachIncludes, linkFields, resolveIncludes } from './includes.ts'
import { dropHelpers, parseRow, project, type Projection, selectSql } from './projection.ts'
import { readableView, type Reader } from './reader.ts'

const plans = planCache<SetPlan>()

/** The common table expression `found`, with `n`, `v` and `json` for each request whose row shows. */
export function fetchSql(set: SetStatement, projection: Projection): string {
  const { view } = projection
  const condition = allOf([
    set.keyMatch(keyColumns(targetOf(view.object)), 't'),
    readScopeSql(set, view, 't'),
  ])
  return `found AS (SELECT r.n, r.v, row_to_json(picked.*) AS json FROM ${set.requests()}, LATERAL (
    SELECT ${selectSql(set, projection)} FROM ${view.object.table.sql} t WHERE ${condition} LIMIT 1) picked)`
}

export async function findOne(
  reader: Reader,
  name: string,
  id: unknown,
  { fields, include }: Pick<Query, 'fields' | 'include'>,
): Promise<Row | null> {
  const { tx, viewer } = reader
  const view = readableView(viewer, name)
  const key = keyOf(view.object, id)
  const inclusions = resolveIncludes(reader, view, include)
  const projection = project(view, fields, linkFields(inclusions))
  const plan = plans(projection, '', () =>
    setPlan((set) => `WITH ${fetchSql(set, projection)} SELECT json FROM found`),
  )
  const [found] = await tx.run<{ json: string }>(view, ...plan([{ viewer, key, values: [] }]))
  tx.fetched.push({ view, key, json: found?.json ?? null, changesBefore: tx.changes.size })
  if (!found) return null
  const row = parseRow(projection, found.json)
  if (inclusions.length > 0) await attachIncludes(reader, inclusions, [row])
  dropHelpers(projection, [row])
  return row
}
