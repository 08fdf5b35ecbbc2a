import type { RowImage } from '../../audit/event.ts'
import type { DataObject, Field, Grant } from '../../catalog/model.ts'
import type { RowChange } from '../../changes/change.ts'
import { EngineError } from '../../contract/errors.ts'
import type { CallTransaction } from '../../data/transaction.ts'
import { pointsAtReadableRows } from '../../data/write/relations.ts'
import { covers, isMarker, type View, writersOf } from '../../grants/view.ts'
import { grantsOverAll } from '../../visibility/fields.ts'
import { grantsOverPast } from '../../visibility/known-rows.ts'
import { auditSourceOf } from '../records.ts'
import { type Batch, changedColumns, type ReversedChange } from './order.ts'

const REVERSE = { create: 'delete', update: 'update', delete: 'create' } as const

/**
 * Refuses unless each row, as `images` has it, is under a grant with `undo` or one that allows the reverse write.
 * Gives the grants over each. A table that is no object has none: its rows go with those that cascaded to them.
 */
export async function authorize(
  tx: CallTransaction,
  batch: Batch,
  images: readonly RowImage[],
  { unlinked, deleted }: { readonly unlinked: readonly RowChange[]; readonly deleted: readonly RowChange[] },
): Promise<(readonly Grant[])[]> {
  const [{ object, operation, relinks }] = batch
  if (!object || relinks) return images.map(() => [])
  const view = tx.viewer.profile.view(object)
  if (!view) throw forbidden('some of these rows')
  const writers = writersOf(view, REVERSE[operation], tx.tool)
  const matched = await grantsOverPast(auditSourceOf(tx), tx.viewer, object, images, unlinked)
  const plain = batch.flatMap((change, index) =>
    matched[index]!.some(({ read, undo }) => read && undo)
      ? []
      : { change, image: images[index]!, grants: matched[index]! },
  )
  // The name of the object would tell where a cascade had reached hidden rows.
  const readable = plain.every(({ grants }) => grants.some(({ read }) => read))
  const refusal = () => forbidden(readable ? `some of these rows of ${object.name}` : 'some of these rows')
  const allowed = plain.every(({ change, image, grants }) =>
    grants.some(
      (grant) => grant.read && writers.includes(grant) && coversReversal(view, grant, change, image),
    ),
  )
  if (!allowed) throw refusal()
  if (
    await restoresReadableLinks(
      tx,
      view,
      plain.map(({ change }) => change),
      deleted,
    )
  )
    return matched
  if (operation === 'update') throw refusal()
  // A hidden parent answers as an absent one does.
  throw new EngineError('data.reference', { message: `A row of ${object.name} would have no parent.` })
}

/** The value that reversing a change gives to a relation, where the subject must be able to read its target. */
function linkToCheck({ viewer }: CallTransaction, object: DataObject, field: Field, change: ReversedChange) {
  const { column, relation } = field
  if (!relation || change.operation === 'create') return undefined
  if (change.operation === 'update')
    return changedColumns(change).includes(column) ? change.before![column.name] : undefined
  // A create fills in markers by itself, and one who reads every parent may bring back a link that led nowhere.
  const readsAll = !relation.object.tenant && grantsOverAll(viewer, relation.object).length > 0
  const free = readsAll || isMarker(object, field)
  return free ? undefined : (change.linked ?? change.before!)[column.name]
}

/**
 * Like any write, a reverse one cannot point a relation at a row that the subject may not read. A parent among the
 * `deleted` rows may not be back yet, and is judged in its own turn.
 */
async function restoresReadableLinks(
  tx: CallTransaction,
  view: View,
  changes: readonly RowChange[],
  deleted: readonly RowChange[],
) {
  const { object } = view
  for (const field of object.fields.values()) {
    const { relation } = field
    if (!relation) continue
    const restored = new Set(changes.flatMap((change) => linkToCheck(tx, object, field, change) ?? []))
    if (restored.size === 0) continue
    for (const { table, before } of deleted)
      if (table === relation.object.table) restored.delete(before![relation.field.column.name] ?? '')
    if (!(await pointsAtReadableRows(tx, view, field, restored))) return false
  }
  return true
}

function coversReversal({ object }: View, grant: Grant, change: RowChange, image: RowImage): boolean {
  if (change.operation === 'create') return true
  const fields = [...object.fields.values()]
  if (change.operation === 'update') {
    // No grant lists a key, which only follows its parent.
    const follows = (field: Field) => field.stamp || (object.key.includes(field) && field !== object.tenant)
    return changedColumns(change).every((column) =>
      fields.some(
        (field) => field.column === column && (follows(field) || covers(object, grant, 'update', field)),
      ),
    )
  }
  // What the engine or the database would fill in, on a create of the subject's own.
  const automatic = (field: Field) =>
    field.readOnly || field.stamp || [object.owner, object.team, object.tenant, ...object.key].includes(field)
  return fields.every(
    (field) =>
      (image[field.column.name] ?? null) === null ||
      automatic(field) ||
      covers(object, grant, 'create', field),
  )
}

function forbidden(rows: string): EngineError {
  return new EngineError('data.forbidden', {
    message: `This identity may not undo the changes to ${rows}.`,
    hint: 'Each row needs a grant with "undo": true, or one that allows the reverse write.',
  })
}
