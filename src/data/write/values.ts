import { isDeepStrictEqual } from 'node:util'
import type { RowImage } from '../../audit/event.ts'
import type { Column, DataObject, Field, Grant } from '../../catalog/model.ts'
import { decodeFields } from '../../changes/decode.ts'
import type { Operation, Row } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import type { Mask } from '../../contract/policy.ts'
import type { Text } from '../../db/database.ts'
import { unknownField } from '../../filter/query-scope.ts'
import { encodeValue, holdsJson } from '../../filter/values.ts'
import { type View, writersOf } from '../../grants/view.ts'
import { isObject } from '../../util/json.ts'
import { valuesUnder, withheldText } from '../../visibility/masked-keys.ts'

/** The values of a write, as PostgreSQL's text. */
export type Values = Map<Field, Text>

/** Checks and encodes the values of a write. A key whose value is `undefined` is left out. */
export function readValues(object: DataObject, known: ReadonlyMap<string, Field>, data: unknown): Values {
  if (!isObject(data)) {
    throw new EngineError('data.invalidValue', { message: 'The values must be an object of fields.' })
  }
  const values: Values = new Map()
  for (const name of Object.keys(data)) {
    const field = known.get(name)
    if (!field) throw unknownField(object, name, known.keys())
    if (data[name] !== undefined) values.set(field, encodeValue(field, data[name]))
  }
  return values
}

/** Refuses values that no grant can make right. A key may be repeated, since it is only compared. */
export function checkWritable(object: DataObject, values: Values, operation: 'create' | 'update'): void {
  for (const [field, text] of values) {
    if (field.readOnly && !(operation === 'update' && object.key.includes(field))) throw readOnlyField(field)
    if (text === null && field.required) throw requiredField(object, field)
  }
}

export function refusePlaceholders(mask: Mask | undefined, data: unknown): void {
  if (!mask) return
  for (const [name, value] of valuesUnder(data, mask)) {
    if (!isDeepStrictEqual(value, mask[name]) && value !== withheldText(name)) continue
    throw new EngineError('data.invalidValue', {
      message: `The value for "${name}" is the placeholder of its mask, and would overwrite the real one.`,
      hint: `Leave "${name}" out.`,
    })
  }
}

/** Whether reading a value and writing it back can change its text. A `jsonb` column is compared in SQL instead. */
export function isRespelt({ column: { type } }: Field): boolean {
  return holdsJson(type) && type.sql !== 'jsonb'
}

/** Spacing, `1.0` and repeated keys do not survive parsing, so a document that is written back keeps its text. */
export function keepStoredTexts(values: Values, stored: RowImage): void {
  for (const [field, given] of values) {
    const text = stored[field.column.name]
    if (!isRespelt(field) || typeof text !== 'string') continue
    if (encodeValue(field, field.type.decode(text)) === given) values.set(field, text)
  }
}

export function decodeValues(values: Values): Row {
  return decodeFields(
    values.keys(),
    Object.fromEntries([...values].map(([{ column }, text]) => [column.name, text])),
  )
}

export function columnsOf(values: Values): Column[] {
  return Array.from(values.keys(), ({ column }) => column)
}

/** The stamp columns that a write sets, unless a hook has given them a value. */
export function stampsOf(object: DataObject, operation: 'create' | 'update', values: Values): Column[] {
  const stamps: Column[] = []
  for (const field of object.fields.values()) {
    if (field.stamp && (operation === 'create' || field.stamp === 'update') && !values.has(field))
      stamps.push(field.column)
  }
  return stamps
}

export function readOnlyField({ name }: Field): EngineError {
  return new EngineError('data.readOnly', {
    message: `"${name}" is generated or read-only, and cannot be written.`,
    hint: `Leave "${name}" out.`,
  })
}

export function requiredField(object: DataObject, { name }: Field): EngineError {
  return new EngineError('data.required', {
    message: `"${name}" of ${object.name} needs a value.`,
    hint: 'Give it one.',
  })
}

/** Says that an operation is not granted, and names the tools through which it would be. */
export function forbidden(view: View, operation: Operation, what: string): EngineError {
  const tools = new Set(view.grants.flatMap((grant) => (grant[operation] && grant.through) || []))
  return new EngineError('data.forbidden', {
    message: `This identity may not ${operation} ${what}.`,
    hint:
      tools.size > 0
        ? `Some changes to ${view.object.name} are made only through: ${[...tools].join(', ')}.`
        : 'describe_object shows what it may write.',
  })
}

/** The grants that allow an operation at all; there is at least one. */
export function grantsFor(view: View, operation: Operation, tool: string | undefined): Grant[] {
  const grants = writersOf(view, operation, tool)
  if (grants.length > 0) return grants
  const { name, readOnly } = view.object
  if (!readOnly) throw forbidden(view, operation, `rows of ${name}`)
  throw new EngineError('data.readOnly', {
    message: `${name} is a view or has no key, so it can only be read.`,
  })
}
