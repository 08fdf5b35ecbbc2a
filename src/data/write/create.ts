import type { Field, Grant } from '../../catalog/model.ts'
import { targetOf } from '../../changes/change.ts'
import type { Row } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import { encodeValue } from '../../filter/values.ts'
import { covers, isMarker, type View } from '../../grants/view.ts'
import { markerValue } from '../../grants/viewer.ts'
import { shownRow } from '../../visibility/fields.ts'
import type { CallTransaction } from '../transaction.ts'
import { checkRelations } from './relations.ts'
import { insertRows } from './row-writes.ts'
import {
  checkWritable,
  columnsOf,
  forbidden,
  grantsFor,
  readOnlyField,
  readValues,
  refusePlaceholders,
  requiredField,
  stampsOf,
  type Values,
} from './values.ts'
import { fieldList, hasHook, hookedValues, runHook, runsOf, type Writer } from './writer.ts'

export interface NewRow {
  readonly data: unknown
  readonly step?: number | undefined
}

interface Draft {
  readonly step: number | undefined
  values: Values
  /** The grants that cover its fields. One of them must also hold the stored row. */
  readonly grants: readonly Grant[]
}

function draft({ viewer, tool, mask }: CallTransaction, view: View, { data, step }: NewRow): Draft {
  const { object } = view
  let grants = grantsFor(view, 'create', tool)
  const values = readValues(object, view.known, data)
  checkWritable(object, values, 'create')
  refusePlaceholders(mask, data)
  const isOwn = (field: Field) => isMarker(object, field) && values.get(field) === markerValue(viewer, field)
  for (const field of values.keys()) {
    if (field.stamp) throw readOnlyField(field)
    if (!isOwn(field)) grants = grants.filter((grant) => covers(object, grant, 'create', field))
    if (grants.length === 0) throw forbidden(view, 'create', `${object.name} with this "${field.name}"`)
  }
  return { step, values, grants }
}

function fillIn({ viewer }: CallTransaction, { object }: View, { values, grants }: Draft): void {
  for (const field of object.fields.values()) {
    if (values.has(field) || field.readOnly) continue
    // In a table of users the key is the owner, and an administrator's new user is not the administrator.
    const othersKey =
      field !== object.tenant &&
      object.key[0] === field &&
      object.key.length === 1 &&
      grants.some(({ read }) => read?.kind === 'all')
    const marker = isMarker(object, field) && !othersKey ? markerValue(viewer, field) : null
    if (marker !== null) values.set(field, marker)
    else if (field.default !== undefined && !field.column.hasDefault)
      values.set(field, encodeValue(field, field.default))
  }
}

function checkRequired({ object, known }: View, values: Values): void {
  for (const field of object.fields.values()) {
    if (!field.required || values.has(field) || field.column.hasDefault || field.readOnly || field.stamp)
      continue
    if (known.has(field.name)) throw requiredField(object, field)
    throw new EngineError('data.required', {
      message: `${object.name} needs a field that this identity cannot give.`,
    })
  }
}

/** Creates rows as the transaction's subject, and gives each as the subject may see it. */
export async function createRecords(writer: Writer, view: View, rows: readonly NewRow[]): Promise<Row[]> {
  const { tx } = writer
  const { object } = view
  const drafts = rows.map((row) => draft(tx, view, row))
  await checkRelations(
    tx,
    view,
    drafts.map(({ values }) => values),
  )
  const hooked = hasHook(writer, object, 'beforeCreate')
  for (const row of drafts) {
    fillIn(tx, view, row)
    if (hooked) row.values = await hookedValues(writer, object, row.values)
    checkRequired(view, row.values)
  }

  const created: Row[] = []
  for (const run of runsOf(drafts, ({ values }) => fieldList(values))) {
    const { values: first } = run[0] as Draft
    const shape = { view, columns: columnsOf(first), stamps: stampsOf(object, 'create', first) }
    const inputs = run.map(({ values, step }) => ({ key: [], values: [...values.values()], step }))
    const inserted = await insertRows(tx, targetOf(object), shape, inputs)
    for (const [index, { after, grants }] of inserted.entries()) {
      const { values, grants: covering } = run[index] as Draft
      if (!covering.some((grant) => grants.includes(grant))) {
        throw forbidden(view, 'create', `a row of ${object.name} that lies outside its scope`)
      }
      if (hasHook(writer, object, 'afterCreate'))
        await runHook(writer, object, 'afterCreate', { values, after })
      created.push(shownRow(object, grants, after))
    }
  }
  return created
}
