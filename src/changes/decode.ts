import type { RowImage } from '../audit/event.ts'
import type { Column, Field } from '../catalog/model.ts'
import type { Change, RecordId, Row } from '../contract/data.ts'
import type { Text } from '../db/database.ts'
import { recordOf } from '../util/json.ts'
import { type ChangeTarget, type RowChange, targetName } from './change.ts'
import { firstImage, keyColumns } from './row-key.ts'

/** The column of a stored image may have been dropped or retyped since. Its value then stays text. */
export function decodeText(column: Column | undefined, text: Text | undefined): unknown {
  if (!column || typeof text !== 'string') return text ?? null
  try {
    const value = column.type.decode(text)
    return Number.isNaN(value) ? text : value
  } catch {
    return text
  }
}

/** Leaves out the fields whose columns the image lacks. */
export function decodeFields(fields: Iterable<Field>, image: RowImage): Row {
  return recordOf(
    fields,
    ({ name }) => name,
    ({ column }) => (Object.hasOwn(image, column.name) ? decodeText(column, image[column.name]) : undefined),
  )
}

/** An object's fields, or every column of a table that is no object. */
export function decodeImage({ table, object }: ChangeTarget, image: RowImage): Row {
  if (object) return decodeFields(object.fields.values(), image)
  const columns = table.columns.filter(({ name }) => Object.hasOwn(image, name))
  return Object.fromEntries(columns.map((column) => [column.name, decodeText(column, image[column.name])]))
}

export function idOf(target: ChangeTarget, image: RowImage): RecordId | null {
  const columns = keyColumns(target)
  const entries = columns.map((column, index) => {
    const name = target.object?.key[index]?.name ?? column.name
    return [name, decodeText(column, image[column.name])] as const
  })
  return (entries.length > 1 ? Object.fromEntries(entries) : (entries[0]?.[1] ?? null)) as RecordId | null
}

/** The members of a public `Change` that give its cause. */
export function causeOf({ cause }: Pick<RowChange, 'cause'>): Pick<Change, 'cause' | 'cascade'> {
  if (cause === 'caller') return {}
  return cause === 'cascade' ? { cause, cascade: true } : { cause }
}

/** A change with every field, as a policy or a host sees it. */
export function decodeChange(change: RowChange): Change {
  const { operation, before, after } = change
  return {
    operation,
    object: targetName(change),
    id: idOf(change, firstImage(change)),
    before: before && decodeImage(change, before),
    after: after && decodeImage(change, after),
    ...causeOf(change),
  }
}
