import type { Field, ValueType } from '../catalog/model.ts'
import { comparableSql, keyEqualsSql } from './values.ts'

const UUID = '^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$'
const WHOLE = '^(0|-?[1-9][0-9]{0,18})$'
const BITS: Readonly<Record<string, bigint>> = { smallint: 15n, integer: 31n }

const isWhole = ({ kind }: ValueType) => kind === 'integer' || kind === 'bigint'
const isNumber = (type: ValueType) => isWhole(type) || type.kind === 'decimal'
const isPlainText = ({ sql }: ValueType) => sql === 'text' || sql === 'character varying'

/**
 * Converts `sql` to the type `to`, so that an index can look it up. A value that does not fit becomes null.
 * Gives `undefined` if no special conversion is needed.
 */
function lookupSql(sql: string, from: ValueType, to: ValueType): string | undefined {
  const matches = (text: string, pattern: string) => `${text} COLLATE "C" ~ '${pattern}'`
  if (from.kind === 'string' && to.kind === 'uuid')
    return `CASE WHEN ${matches(`${sql}::text`, UUID)} THEN ${sql}::text::uuid END`
  if (from.kind === 'string' && to.kind === 'string' && !isPlainText(to)) return `${sql}::text::${to.sql}`
  if (!isWhole(to) || (from.kind !== 'string' && from.kind !== 'decimal')) return undefined
  const text = from.kind === 'decimal' ? `trim_scale(${sql})::text` : `${sql}::text`
  const bound = 2n ** (BITS[to.sql] ?? 63n)
  return `CASE WHEN ${matches(text, WHOLE)} THEN
    CASE WHEN ${text}::numeric BETWEEN ${-bound} AND ${bound - 1n} THEN ${text}::${to.sql} END END`
}

/** Casts a relation field's value to its target's type. Text that is not valid in that type matches no row. */
export function convertSql(sql: string, from: ValueType, to: ValueType): string {
  return `(${lookupSql(sql, from, to) ?? sql})::${to.sql}`
}

/** A relation needs no foreign key, so its two sides may be of types that only compare as text. */
export function linkSql(own: Field, ownSql: string, other: Field, otherSql: string): string {
  const [a, b] = [own.column.type, other.column.type]
  if (a.sql === b.sql && b.offPath) return `${otherSql} ${keyEqualsSql(other.column)} ${ownSql}`
  if (a.sql === b.sql) return `${comparableSql(b, otherSql)} = ${comparableSql(a, ownSql)}`
  const comparable = (a.kind === 'string' && b.kind === 'string') || (isNumber(a) && isNumber(b))
  const equal = comparable ? `${otherSql} = ${ownSql}` : `${otherSql}::text = ${ownSql}::text`

  // `equal` casts one side, so that side's index cannot be used. A second comparison casts the other side instead.
  const sides = [
    [other, otherSql, own, ownSql],
    [own, ownSql, other, otherSql],
  ] as const
  for (const [{ column }, columnSql, { column: source }, sourceSql] of sides) {
    const lookup = column.leadsIndex && lookupSql(sourceSql, source.type, column.type)
    // If `equal` can use no index either, coalesce stops the planner from counting the condition's selectivity
    // twice.
    if (lookup)
      return `(${columnSql} ${keyEqualsSql(column)} ${lookup} AND ${source.leadsIndex ? equal : `coalesce(${equal}, FALSE)`})`
  }
  return equal
}
