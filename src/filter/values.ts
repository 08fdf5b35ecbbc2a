import type { Column, Field, ValueType } from '../catalog/model.ts'
import { EngineError, isEngineError, messageOf } from '../contract/errors.ts'
import type { Text } from '../db/database.ts'

export function invalidValue(field: Field, cause: unknown): EngineError {
  if (isEngineError(cause)) return cause
  return new EngineError('data.invalidValue', {
    message: `The value for "${field.name}" is not valid: expected ${messageOf(cause)}.`,
    hint: 'describe_object lists the type of each field.',
  })
}

/** Whether it is `char(n)`. With no length, `bpchar` keeps the spaces that it is given. */
export function isPadded({ sql, operand }: ValueType): boolean {
  return sql === 'bpchar' && operand !== undefined
}

/** The text that `type.decode` takes, and that casts back to the same value. */
export function textSql(type: ValueType, sql: string): string {
  return type.textSql?.(sql) ?? `${sql}::text`
}

export function encodeValue(field: Field, value: unknown): Text {
  if (value === null) return null
  try {
    const text = field.type.encode(value)
    // The padding of char(n) means nothing, and row images lack it.
    return isPadded(field.column.type) ? text.replace(/(?<! ) +$/, '') : text
  } catch (cause) {
    throw invalidValue(field, cause)
  }
}

export function holdsJson(type: ValueType): boolean {
  return (type.element ?? type).kind === 'json'
}

/** A value of `type` in a form that `=` and `<` accept. */
export function comparableSql(type: ValueType, sql: string): string {
  if (type.kind === 'json') return `${sql}::jsonb`
  // A domain over an enum has no operators of its own.
  if (type.kind === 'enum') return `${sql}::${type.sql}`
  return type.ordered ? sql : `${sql}::text`
}

const ownOperatorSql = ({ offPath }: ValueType, operator: string) =>
  offPath ? `OPERATOR(${offPath}.${operator})` : operator

/**
 * The operator for `comparableSql` values, qualified if need be. If `citext` is not on the search path, a bare
 * `=` would compare it as case-sensitive text.
 */
export function operatorSql(type: ValueType, operator: string): string {
  return type.ordered ? ownOperatorSql(type, operator) : operator
}

export function comparisonSql(type: ValueType, left: string, operator: string, right: string): string {
  return `${comparableSql(type, left)} ${operatorSql(type, operator)} ${comparableSql(type, right)}`
}

/** The `=` operator that the key's index and foreign keys use, qualified if it is not on the search path. */
export function keyEqualsSql({ type }: Column): string {
  return ownOperatorSql(type, '=')
}

/** A JSON null counts as null too, since callers cannot tell the two apart. */
export function isNullSql(type: ValueType, sql: string): string {
  return type.kind === 'json' ? `coalesce(${sql}::text, 'null') = 'null'` : `${sql} IS NULL`
}
