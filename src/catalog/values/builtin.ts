import type { ValueType } from '../model.ts'
import { jsonType } from './json.ts'
import { bigintType, decimalType, floatType, integerType } from './numbers.ts'
import { binaryType, booleanType, inetType, stringType, uuidType } from './scalars.ts'
import { dateType, timestampType, timestamptzType } from './times.ts'

const BUILTIN = new Map(
  [
    stringType('text'),
    integerType('smallint'),
    integerType('integer'),
    bigintType,
    decimalType(),
    floatType('real'),
    floatType('double precision'),
    booleanType,
    dateType,
    timestampType,
    timestamptzType,
    uuidType,
    jsonType('json'),
    jsonType('jsonb'),
    binaryType,
    inetType,
  ].map((type) => [type.sql, type]),
)

/** PostgreSQL adds this to the length or size in a type modifier. */
const MODIFIER_OFFSET = 4

/** The value type of one of PostgreSQL's own types, by its name in `format_type`. */
export function builtinType(sql: string, modifier = -1): ValueType | undefined {
  const size = modifier < MODIFIER_OFFSET ? undefined : modifier - MODIFIER_OFFSET
  if (sql === 'character varying' || sql === 'bpchar') return stringType(sql, size)
  if (sql === 'numeric' && size !== undefined) {
    // The scale is the low 11 bits, signed.
    return decimalType({ precision: size >> 16, scale: ((size & 0x7ff) ^ 0x400) - 0x400 })
  }
  return BUILTIN.get(sql)
}
