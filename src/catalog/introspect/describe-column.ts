import type { JsonObject } from '../../contract/json.ts'
import { DECLARED_TYPES, type DeclaredType } from '../files/declaration.ts'
import type { ValueType } from '../model.ts'
import type { PhysicalColumn } from '../physical/model.ts'

const LITERAL = /^(?:'((?:[^']|'')*)'::[\w ."[\]]+|(-?\d+(?:\.\d+)?|true|false))$/s

/** The type name of `schema.json` for a value type that is no array. */
function nameOf({ kind, sql, options }: ValueType): DeclaredType {
  if (kind === 'array' || options?.length === 0) return 'other'
  if (kind !== 'other') return kind
  return (['time', 'interval'] as const).find((name) => DECLARED_TYPES[name] === sql) ?? 'other'
}

export function typeNameOf(type: ValueType): string {
  return type.element ? `${nameOf(type.element)}[]` : nameOf(type)
}

export function optionsOf(type: ValueType): readonly string[] | undefined {
  const { options } = type.element ?? type
  return options?.length ? options : undefined
}

/** The keys that state a column's type. `sqlType` is there only where the type's name leaves something out. */
export function describeType({ type, typeSql }: PhysicalColumn): JsonObject {
  const name = nameOf(type.element ?? type)
  const isImplied = name !== 'other' && typeSql === DECLARED_TYPES[name] + (type.element ? '[]' : '')
  return { type: typeNameOf(type), sqlType: isImplied ? undefined : typeSql, options: optionsOf(type) }
}

/** The keys for a column's default, identity or generation expression. */
export function describeDefault({ type, defaultSql, generatedSql, identity }: PhysicalColumn): JsonObject {
  if (generatedSql) return { generated: generatedSql }
  if (identity) return { identity }
  if (defaultSql === undefined || defaultSql.startsWith('NULL::')) return {}
  if (/^nextval\('.*'::regclass\)$/.test(defaultSql)) return { identity: 'default' }
  const [, quoted, bare] = LITERAL.exec(defaultSql) ?? []
  const text = quoted?.replaceAll("''", "'") ?? bare
  if (text === undefined) return { defaultSql }
  try {
    const value = type.decode(text)
    type.encode(value)
    // In an object file, `"default": null` means that there is no default.
    return value === null ? { defaultSql } : { default: value }
  } catch {
    // The literal is of another type than the column, and only PostgreSQL can convert it.
    return { defaultSql }
  }
}
