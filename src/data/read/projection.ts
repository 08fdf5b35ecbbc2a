import type { SqlBuilder } from '../../grants/rules.ts'
import type { View } from '../../grants/view.ts'
import type { Field } from '../../catalog/model.ts'
import type { Row } from '../../contract/data.ts'
import { quoteName, quoteText } from '../../db/sql.ts'
import { invalidQuery, unknownField } from '../../filter/query-scope.ts'
import { shownSql } from './reader.ts'
import { planCache } from '../../grants/statements.ts'

/** The fields of a row that a read fetches. PostgreSQL writes them as JSON. */
export interface Projection {
  readonly view: View
  readonly fields: readonly Field[]
  /** Fetched only to page or to join, and dropped before the caller sees the row. */
  readonly helpers: readonly Field[]
  /** Fields that arrive as text, for Node to decode. */
  readonly undecoded: readonly Field[]
  /** Whether PostgreSQL's JSON is already the answer. */
  readonly final: boolean
  /** The select list over the row `t`, for the fields that show on every row. */
  readonly plainSql: string | undefined
}

const HIDDEN = '$hidden'
const projections = planCache<Projection>()

function jsonSql({ column }: Field): string {
  const sql = `t.${column.sql}`
  return column.type.jsonSql?.(sql) ?? `${sql}::text`
}

/** `names` are the caller's `fields`; `needed` are fetched whether asked for or not. */
export function project(
  view: View,
  names: readonly string[] | undefined,
  needed: readonly Field[] = [],
): Projection {
  if (names !== undefined && (!Array.isArray(names) || names.length === 0)) {
    throw invalidQuery(
      '"fields" must be a list of at least one field name.',
      'Leave it out to get every field.',
    )
  }
  const shape = names ? JSON.stringify([names, needed.map(({ name }) => name)]) : ''
  return projections(view, shape, () => {
    const asked = new Set(
      (names ?? [...view.fields.keys()]).map((name: string) => {
        const field = view.fields.get(name)
        if (!field) throw unknownField(view.object, String(name), view.fields.keys())
        return field
      }),
    )
    const fields = [...new Set([...asked, ...needed])]
    const undecoded = fields.filter(({ column }) => !column.type.jsonSql)
    const partial = fields.some((field) => view.partial.has(field))
    return {
      view,
      fields,
      helpers: fields.filter((field) => !asked.has(field)),
      undecoded,
      final: !partial && undecoded.length === 0 && fields.length === asked.size,
      plainSql: partial
        ? undefined
        : fields.map((field) => `${jsonSql(field)} AS ${quoteName(field.name)}`).join(', '),
    }
  })
}

/** The select list over the row `t`. */
export function selectSql(statement: SqlBuilder, { view, fields, plainSql }: Projection): string {
  if (plainSql !== undefined) return plainSql
  const hidden: string[] = []
  const columns = fields.map((field) => {
    const shown = shownSql(statement, view, field, 't')
    if (shown) hidden.push(`CASE WHEN ${shown} THEN NULL ELSE ${quoteText(field.name)} END`)
    return `${shown ? `CASE WHEN ${shown} THEN ${jsonSql(field)} END` : jsonSql(field)} AS ${quoteName(field.name)}`
  })
  return `${columns.join(', ')}, ARRAY[${hidden.join(', ')}] AS "${HIDDEN}"`
}

/** A row with its helpers still in it. A field that does not show on this row is absent, not null. */
export function parseRow({ undecoded, plainSql }: Projection, json: string): Row {
  const row = JSON.parse(json) as Row
  for (const { name, column } of undecoded) {
    const text = row[name]
    if (typeof text === 'string') row[name] = column.type.decode(text)
  }
  if (plainSql === undefined) {
    for (const name of row[HIDDEN] as (string | null)[]) if (name !== null) delete row[name]
    delete row[HIDDEN]
  }
  return row
}

export function dropHelpers({ helpers }: Projection, rows: readonly Row[]): void {
  for (const { name } of helpers) for (const row of rows) delete row[name]
}
