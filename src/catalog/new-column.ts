import { quoteText } from '../db/sql.ts'
import { DECLARED_TYPES, type FieldDeclaration, hasMarker } from './files/declaration.ts'
import type { ValueType } from './model.ts'
import type { PhysicalColumn, PhysicalTable } from './physical/model.ts'
import { arrayType } from './values/arrays.ts'
import { builtinType } from './values/builtin.ts'
import { otherType } from './values/scalars.ts'

interface TableWithKey {
  readonly table: PhysicalTable
  readonly key: readonly FieldDeclaration[]
}

/** The column that a migration makes for a field. `target` is the column that a relation points at. */
export function declareColumn(
  field: FieldDeclaration,
  { table, key }: TableWithKey,
  target: PhysicalColumn | undefined,
): PhysicalColumn {
  const type = target?.type ?? declaredType(field)
  const generatedSql = typeof field.generated === 'string' ? field.generated : undefined
  const declaredDefault = field.defaultSql ?? literalOf(field.default, type) ?? stampSql(field, type)
  // A single-field key is generated automatically, unless it is a relation, an enum or a marker.
  const isPlainKey =
    key.length === 1 && key[0] === field && !field.target && !field.options && !hasMarker(field)
  const isGenerated = isPlainKey && declaredDefault === undefined && generatedSql === undefined
  const isInteger = type.kind === 'integer' || type.kind === 'bigint'
  const identity = field.identity ?? (isGenerated && isInteger ? 'default' : undefined)
  const defaultSql = declaredDefault ?? (isGenerated ? randomKeySql(field, type) : undefined)
  const neverNull = key.includes(field) || field.required || !field.nullable || identity !== undefined
  // NOT NULL would fail on existing rows unless there is a default. The engine still requires a value in new rows.
  const canForbidNull = table.missing || defaultSql !== undefined || identity !== undefined
  return {
    name: field.column,
    type,
    typeSql: sqlTypeOf(field) ?? target?.typeSql ?? type.sql,
    nullable: !(neverNull && canForbidNull),
    defaultSql,
    generatedSql,
    identity,
    comment: field.description,
    missing: true,
  }
}

function sqlTypeOf({ sqlType, array }: FieldDeclaration): string | undefined {
  return sqlType && array && !sqlType.endsWith(']') ? `${sqlType}[]` : sqlType
}

function declaredType(field: FieldDeclaration): ValueType {
  const named = field.sqlType?.replace(/\(.*?\)|\[\d*\]/g, '')
  const standard = DECLARED_TYPES[field.type]
  const isOwn = field.type === 'other' || field.type === 'enum'
  const sql = named !== undefined && (isOwn || builtinType(named)) ? named : standard
  const type = builtinType(sql) ?? otherType(sql, field.type !== 'other')
  return field.array || field.sqlType?.endsWith(']') ? arrayType(type) : type
}

function literalOf(value: unknown, type: ValueType): string | undefined {
  if (value === undefined) return undefined
  try {
    return quoteText(type.encode(value))
  } catch {
    // The field's own check reports a default that does not fit.
    return undefined
  }
}

function stampSql({ stamp }: FieldDeclaration, { kind }: ValueType): string | undefined {
  if (!stamp) return undefined
  return kind === 'timestamptz' ? 'now()' : "(now() AT TIME ZONE 'UTC')"
}

function randomKeySql({ sqlType }: FieldDeclaration, { kind }: ValueType): string | undefined {
  if (kind === 'uuid') return 'gen_random_uuid()'
  return kind === 'string' && sqlType === undefined ? 'gen_random_uuid()::text' : undefined
}
