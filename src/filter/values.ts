import type { Field, ValueType } from '../catalog/model.ts'
import { EngineError, isEngineError, messageOf } from '../contract/errors.ts'
import type { Text } from '../db/database.ts'

export function invalidValue(field: Field, cause: unknown): EngineError {
  if (isEngineError(cause)) return cause
  return new EngineError('data.invalidValue', {
    message: `The value for "${field.name}" is not valid: expected ${messageOf(cause)}.`,
    hint: 'describe_object lists the type of each field.',
  })
}

export function encodeValue(field: Field, value: unknown): Text {
  if (value === null) return null
  try {
    return field.type.encode(value)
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
  return type.ordered ? sql : `${sql}::text`
}
