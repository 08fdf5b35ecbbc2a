import type { DataObject, Field, Grant } from '../../catalog/model.ts'
import { targetOf } from '../../changes/change.ts'
import type { Row } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import type { Text } from '../../db/database.ts'
import { covers, isMarker, type View } from '../../grants/view.ts'
import { shownRow, showsField } from '../../visibility/fields.ts'
import { refuseProbe } from '../read/reader.ts'
import { keyOf, notFound } from '../record-id.ts'
import type { CallTransaction } from '../transaction.ts'
import { isWithin, type LockedRow, lockRows } from './locks.ts'
import { checkRelations } from './relations.ts'
import type { WriteShape } from './row-sql.ts'
import { updateRows } from './row-writes.ts'
import {
  checkWritable,
  columnsOf,
  forbidden,
  grantsFor,
  isRespelt,
  keepStoredTexts,
  readOnlyField,
  readValues,
  refusePlaceholders,
  stampsOf,
  type Values,
} from './values.ts'
import { fieldList, hasHook, hookedValues, runHook, runsOf, type Writer } from './writer.ts'

/** A checked request to update one row. */
export interface Update {
  readonly key: readonly Text[]
  readonly values: Values
  /** What `if_match` expects the row to hold. */
  readonly expected: Values
  readonly step?: number | undefined
}

const NOTHING: Values = new Map()

export function readUpdate(
  tx: CallTransaction,
  view: View,
  id: unknown,
  changes: unknown,
  ifMatch?: unknown,
): Update {
  const { object } = view
  grantsFor(view, 'update', tx.tool)
  const key = keyOf(object, id)
  const values = readValues(object, view.known, changes)
  if (values.size === 0) {
    throw new EngineError('data.invalidValue', {
      message: 'The update changes no field.',
      hint: 'Give at least one.',
    })
  }
  checkWritable(object, values, 'update')
  refusePlaceholders(tx.mask, changes)
  if (ifMatch === undefined) return { key, values, expected: NOTHING }

  const expected = readValues(object, view.fields, ifMatch)
  if (expected.size !== Object.keys(ifMatch as Row).length) {
    throw new EngineError('data.invalidValue', {
      message: 'An expected value is undefined.',
      hint: 'Use null for none.',
    })
  }
  if (tx.callerQueries)
    for (const field of expected.keys()) refuseProbe(tx.mask, field, (ifMatch as Row)[field.name])
  return { key, values, expected }
}

/** Fields that pass when they only repeat the stored value, so that a row can be written back as it was read. */
function isGuarded(object: DataObject, field: Field): boolean {
  return (
    isMarker(object, field) ||
    field.relation !== undefined ||
    field.stamp !== undefined ||
    object.key.includes(field)
  )
}

function coveringGrants(tx: CallTransaction, view: View, fields: Iterable<Field>): Grant[] {
  const { object } = view
  let grants = grantsFor(view, 'update', tx.tool)
  for (const field of fields) {
    if (field.stamp) throw readOnlyField(field)
    if (object.key.includes(field)) {
      throw new EngineError('data.readOnly', {
        message: `"${field.name}" is the key of ${object.name}, and cannot be changed.`,
        hint: `Leave "${field.name}" out.`,
      })
    }
    grants = grants.filter((grant) => covers(object, grant, 'update', field))
    if (grants.length === 0) throw forbidden(view, 'update', `"${field.name}" of ${object.name}`)
  }
  return grants
}

/** The shape of an update that one statement can check and make; undefined where the row must be seen first. */
export function directShape(
  tx: CallTransaction,
  view: View,
  { values, expected }: Update,
): WriteShape | undefined {
  const { object } = view
  const { hooks } = tx.runtime
  if (expected.size > 0 || object.table.inherited) return undefined
  if (hooks?.has(object.name, 'beforeUpdate') || hooks?.has(object.name, 'afterUpdate')) return undefined
  for (const field of values.keys()) if (isGuarded(object, field) || isRespelt(field)) return undefined
  const grants = coveringGrants(tx, view, values.keys())
  return { view, grants, columns: columnsOf(values), stamps: stampsOf(object, 'update', values) }
}

/** Locks each row, checks its update against it, and gives the values that are left to write. */
async function authorize(tx: CallTransaction, view: View, updates: readonly Update[]) {
  const { object } = view
  const [{ values: given, expected }] = updates as [Update]
  const guarded = [...given.keys()].filter((field) => isGuarded(object, field))
  const compare = [...guarded, ...expected.keys()].map(({ column }) => column)
  const inputs = updates.map(({ key, values, expected: texts }) => ({
    key,
    values: [...guarded.map((field) => values.get(field) ?? null), ...texts.values()],
  }))
  const locked = await lockRows(tx, targetOf(object), inputs, {
    strength: 'NO KEY UPDATE',
    view,
    compare,
  })

  return updates.map((update, index) => {
    const row = locked[index]
    if (row?.index !== index) throw notFound(object)
    // Whether a hidden or masked field equals a guess is as secret as its value.
    const shows = (field: Field) => showsField(row.grants, field)
    const masked = ({ name }: Field) => tx.mask !== undefined && Object.hasOwn(tx.mask, name)
    const values = new Map(update.values)
    for (const [at, field] of guarded.entries())
      if (row.same[at] && shows(field) && !masked(field)) values.delete(field)
    if (!isWithin(row, coveringGrants(tx, view, values.keys()))) {
      throw forbidden(view, 'update', `these fields on this ${object.name}`)
    }
    const missed = [...expected.keys()].find((field, at) => !shows(field) || !row.same[guarded.length + at])
    if (missed) {
      throw new EngineError('data.conflict', {
        message: `"${missed.name}" of this ${object.name} does not have the expected value.`,
        hint: 'Read the row again, and decide anew.',
      })
    }
    return { key: update.key, step: update.step, values, row }
  })
}

async function updateSeen(writer: Writer, view: View, updates: readonly Update[]): Promise<Row[]> {
  const { tx } = writer
  const { object } = view
  const writes = await authorize(tx, view, updates)
  await checkRelations(
    tx,
    view,
    writes.map(({ values }) => values),
  )
  if (hasHook(writer, object, 'beforeUpdate')) {
    for (const write of writes)
      write.values = await hookedValues(writer, object, write.values, write.row.image)
  }
  for (const { values, row } of writes) keepStoredTexts(values, row.image)
  const updated: Row[] = []
  const seen = ({ image, grants }: LockedRow) => shownRow(object, grants, image)
  for (const run of runsOf(writes, ({ values }) => fieldList(values))) {
    const [{ values: first }] = run as [(typeof run)[number]]
    if (first.size === 0) {
      updated.push(...run.map(({ row }) => seen(row)))
      continue
    }
    const shape = { view, columns: columnsOf(first), stamps: stampsOf(object, 'update', first) }
    const inputs = run.map(({ key, values, step }) => ({ key, values: [...values.values()], step }))
    for (const [index, row] of (await updateRows(tx, targetOf(object), shape, inputs)).entries()) {
      if (!row) throw notFound(object)
      if (hasHook(writer, object, 'afterUpdate')) {
        await runHook(writer, object, 'afterUpdate', {
          values: run[index]?.values,
          before: row.before,
          after: row.after,
        })
      }
      updated.push(shownRow(object, row.grants, row.after))
    }
  }
  return updated
}

/** Updates distinct rows that all name the same fields, and gives each as the subject may see it now. */
export async function updateRecords(writer: Writer, view: View, updates: readonly Update[]): Promise<Row[]> {
  const { tx } = writer
  const { object } = view
  const shape = directShape(tx, view, updates[0] as Update)
  if (!shape) return updateSeen(writer, view, updates)
  const inputs = updates.map(({ key, values, step }) => ({ key, values: [...values.values()], step }))
  const rows = await updateRows(tx, targetOf(object), shape, inputs)
  const missed = updates.filter((_, index) => !rows[index])
  if (missed.length > 0) {
    // Says why: absent, or outside the grants. If it is neither, a trigger skipped the write.
    await authorize(tx, view, missed)
    throw new EngineError('data.constraint', {
      message: `A rule in the database skipped this update of ${object.name}.`,
    })
  }
  return rows.flatMap((row) => (row ? [shownRow(object, row.grants, row.after)] : []))
}
