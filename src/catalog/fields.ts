import type { Report } from '../contract/problems.ts'
import { messageOf } from '../contract/errors.ts'
import { suggestName } from '../util/suggest-name.ts'
import type { FieldDeclaration } from './files/declaration.ts'
import type { Column, Field, ValueType } from './model.ts'
import { arrayType } from './values/arrays.ts'
import { enumType } from './values/scalars.ts'

export function buildField(declared: FieldDeclaration, column: Column, report: Report): Field {
  const { place, stamp } = declared
  const type = narrow(column.type, declared, report)
  if (declared.type === 'enum' && !(type.element ?? type).options && !(column.missing && declared.sqlType)) {
    report(place, 'An enum needs its options.', 'Add "options": a list of the allowed values.')
  }
  const isTime = type.kind === 'timestamptz' || type.kind === 'timestamp' || type.kind === 'date'
  if (stamp && !isTime) {
    report(
      `${place}.stamp`,
      `A stamp is a time, but the column is ${type.sql}.`,
      'Stamp a date or time column.',
    )
  }
  try {
    if (declared.default !== undefined) type.encode(declared.default)
  } catch (error) {
    const fix = isTime
      ? 'For the current time, write "stamp": "create".'
      : 'Correct it, or put SQL in "defaultSql".'
    report(`${place}.default`, `The default must be ${messageOf(error)}.`, fix)
  }
  return {
    name: declared.name,
    column,
    type,
    description: declared.description,
    default: declared.default,
    // NOT NULL alone is left to the database, where a trigger may supply the value.
    required: declared.required || (!declared.nullable && column.nullable),
    readOnly: declared.readOnly || declared.generated !== false || column.generated || column.identityAlways,
    stamp,
    omitFromAudit: declared.audit === 'omit',
  }
}

/** A field has its column's type, whatever the file says. Only declared `options` narrow it. */
function narrow(type: ValueType, declared: FieldDeclaration, report: Report): ValueType {
  const { options, place } = declared
  if (!options) return type
  if (type.element) return arrayType(narrow(type.element, declared, report), type.sql)
  if (type.kind !== 'string' && type.kind !== 'enum' && type.kind !== 'other') {
    report(`${place}.options`, `Options are strings, but the column is ${type.sql}.`, 'Remove "options".')
    return type
  }
  const labels = type.options ?? options
  for (const option of options.filter((each) => !labels.includes(each))) {
    report(
      `${place}.options`,
      `The database's type ${type.sql} has no value "${option}".`,
      suggestName(option, labels),
    )
  }
  return enumType(type, options)
}
