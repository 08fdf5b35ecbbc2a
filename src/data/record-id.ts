import type { DataObject, ValueType } from '../catalog/model.ts'
import { EngineError } from '../contract/errors.ts'
import type { Text } from '../db/database.ts'
import { encodeValue } from '../filter/values.ts'
import { isObject, parseJson } from '../util/json.ts'

/** A list that is a key comes as JSON text where an id can only be text, as in a URL. */
export function listIn(type: ValueType, id: unknown): unknown {
  return type.element && typeof id === 'string' && id.startsWith('[') ? (parseJson(id) ?? id) : id
}

/** An id as the texts of the key's columns. */
export function keyOf({ name, key }: DataObject, id: unknown): Text[] {
  const [first] = key
  if (!first) {
    throw new EngineError('data.readOnly', {
      message: `${name} has no key, so its rows have no id.`,
      hint: 'Search it with a filter.',
    })
  }
  const named = key.length > 1 && typeof id === 'string' ? parseJson(id) : id
  const complete =
    isObject(named) &&
    Object.keys(named).length === key.length &&
    key.every((field) => Object.hasOwn(named, field.name))
  if (complete) return key.map((field) => encodeValue(field, named[field.name]))
  if (key.length === 1 && id !== undefined) return [encodeValue(first, listIn(first.type, id))]
  throw new EngineError('data.invalidValue', {
    message: `That is not an id of ${name}.`,
    hint: `Give ${key.length > 1 ? 'an object with' : 'the value of'} ${key.map((field) => `"${field.name}"`).join(' and ')}.`,
  })
}

export function notFound({ name }: DataObject): EngineError {
  return new EngineError('data.notFound', {
    message: `There is no ${name} with this id.`,
    hint: 'Search for the row to find its id.',
  })
}
