import { covers, type View, writersOf } from '../../access/view.ts'
import type { RowImage } from '../../audit/event.ts'
import type { Field, Grant } from '../../catalog/model.ts'
import { EngineError } from '../../contract/errors.ts'
import type { RowChange } from '../../data/images.ts'
import type { Session } from '../../data/session.ts'
import { grantsOverPast, sessionSource } from '../known-rows.ts'
import { type Batch, changedColumns } from './order.ts'

const REVERSE = { create: 'delete', update: 'update', delete: 'create' } as const

/**
 * Refuses unless each row, as `images` has it, is under a grant with `undo` or one that allows the reverse write.
 * Gives the grants over each. A table that is no object has none: its rows go with those that cascaded to them.
 */
export async function authorize(
  session: Session,
  batch: Batch,
  images: readonly RowImage[],
): Promise<(readonly Grant[])[]> {
  const [{ object, operation }] = batch
  if (!object) return images.map(() => [])
  const view = session.viewer.profile.view(object)
  if (!view) throw forbidden('some of these rows')
  const writers = writersOf(view, REVERSE[operation], session.tool)
  const matched = await grantsOverPast(sessionSource(session), session.viewer, object, images)
  for (const [index, change] of batch.entries()) {
    const allows = (grant: Grant) =>
      grant.read && (grant.undo || (writers.includes(grant) && coversReversal(view, grant, change)))
    if (!matched[index]!.some(allows)) throw forbidden(`some of these rows of ${object.name}`)
  }
  return matched
}

function coversReversal({ object }: View, grant: Grant, change: RowChange): boolean {
  if (change.operation === 'create') return true
  const fields = [...object.fields.values()]
  if (change.operation === 'update') {
    return changedColumns(change).every((column) =>
      fields.some(
        (field) => field.column === column && (field.stamp || covers(object, grant, 'update', field)),
      ),
    )
  }
  // What the engine or the database would fill in, on a create of the subject's own.
  const automatic = (field: Field) =>
    field.readOnly || field.stamp || [object.owner, object.team, object.tenant, ...object.key].includes(field)
  return fields.every(
    (field) =>
      (change.before![field.column.name] ?? null) === null ||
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
