import type { ValueType } from '../model.ts'
import { arrayType } from '../values/arrays.ts'
import { builtinType } from '../values/builtin.ts'
import { enumType, otherType, stringType } from '../values/scalars.ts'
import type { PhysicalColumn } from './model.ts'
import type { ColumnRow, Details, TypeRow } from './queries.ts'

const IDENTITY = { '': undefined, a: 'always', d: 'default' } as const

/** Gives a function that describes a column, resolving domains and array item types. */
export function columnReader(details: Details): (row: ColumnRow) => PhysicalColumn {
  const types = new Map<number | null, TypeRow>(details.types.map((row) => [row.oid, row]))
  const labels = new Map(details.labels.map((row) => [row.type, row.labels]))
  const known = new Map<string, ValueType>()

  function valueType(oid: number, modifier: number): ValueType {
    return known.getOrInsertComputed(`${oid} ${modifier}`, () => describeType(oid, modifier))
  }

  function describeType(oid: number, modifier: number): ValueType {
    const row = types.get(oid)
    if (!row) throw new Error(`The database did not describe its type ${oid}.`)
    if (row.base !== null) {
      const base = valueType(row.base, row.modifier)
      // PostgreSQL finds no `=` for a domain over an enum.
      return base.kind === 'enum' ? { ...base, ordered: false } : base
    }
    if (row.element !== null) {
      const element = valueType(row.element, modifier)
      // In an array of a domain over an array, an inner array is an item and not a second dimension.
      const mayHoldKeys = element.mayHoldKeys || element.element?.kind === 'json'
      const item =
        element.kind === 'array' ? { ...otherType(element.sql, element.ordered), mayHoldKeys } : element
      return arrayType(item, row.sql, row.delimiter)
    }
    if (row.isEnum) return enumType(stringType(row.sql), labels.get(oid) ?? [])
    const own = row.isText
      ? { ...stringType(row.sql), ordered: row.ordered }
      : otherType(row.sql, row.ordered)
    return (
      builtinType(row.sql, modifier) ?? {
        ...own,
        mayHoldKeys: row.mayHoldKeys,
        ...(row.offPath && { offPath: row.offPath }),
      }
    )
  }

  function forbidsNull(type: TypeRow | undefined): boolean {
    return type !== undefined && (type.notNull || forbidsNull(types.get(type.base)))
  }

  return (row) => ({
    name: row.name,
    type: valueType(row.type, row.modifier),
    typeSql: row.typeSql,
    nullable: !row.notNull && !forbidsNull(types.get(row.type)),
    defaultSql: row.generated ? undefined : (row.expression ?? types.get(row.type)?.defaultSql ?? undefined),
    generatedSql: row.generated ? (row.expression ?? '') : undefined,
    identity: IDENTITY[row.identity],
    comment: row.comment ?? undefined,
  })
}
