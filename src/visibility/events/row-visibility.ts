import type { RowImage } from '../../audit/event.ts'
import type { Source, StoredEvent } from '../../audit/stored-event.ts'
import type { DataObject, Grant } from '../../catalog/model.ts'
import { targetOf } from '../../changes/change.ts'
import { decodeFields } from '../../changes/decode.ts'
import { rowChangeOf } from '../../changes/events.ts'
import type { Viewer } from '../../grants/viewer.ts'
import { grantsOverAll, shownFields } from '../fields.ts'
import { grantsOverPast, lastKnownRows } from '../known-rows.ts'
import { type Shown } from './decode-event.ts'

/** The grants under which a viewer reads the row of an event, before it and after it. */
export interface RowGrants {
  readonly object: DataObject
  readonly before: readonly Grant[]
  readonly after: readonly Grant[]
}

/**
 * Judges the row that each event names, and leaves out the events whose row the viewer may not read. The events
 * must be of the viewer's tenant. A snapshot is judged as it is; an event with none, by the row as last known.
 * Where nothing is known of a row, those who wrote it still see that they did.
 */
export async function judgeRows(
  db: Source,
  viewer: Viewer,
  events: readonly StoredEvent[],
): Promise<Map<StoredEvent, RowGrants>> {
  const sights = new Map<StoredEvent, RowGrants>()
  for (const [name, group] of Map.groupBy(events, (event) => event.object ?? '')) {
    const object = viewer.profile.rules.catalog.objects.get(name)
    if (!object || !viewer.profile.view(object)?.readable) continue
    const changes = group.map((event) => rowChangeOf(targetOf(object), event))
    const overAll = grantsOverAll(viewer, object)
    const unrecorded = group.filter((_, index) => !changes[index]!.before && !changes[index]!.after)
    const { current, deleted } = await lastKnownRows(
      db,
      object,
      unrecorded.flatMap((event) => event.objectId ?? []),
    )
    const sides = changes.map(({ before, after }, index) => {
      const objectId = group[index]!.objectId ?? ''
      const known = before ?? after ?? current.get(objectId) ?? deleted.get(objectId)
      return [known, after ?? known] as const
    })
    const images = [...new Set(sides.flat())].filter((image) => image !== undefined)
    const matched = await grantsOverPast(db, viewer, object, images)
    const readers = new Map(images.map((image, index) => [image, matched[index]!.filter(({ read }) => read)]))
    const readersOf = (image: RowImage | undefined) => (image ? readers.get(image)! : overAll)
    for (const [index, [before, after]] of sides.entries()) {
      const sight = { object, before: readersOf(before), after: readersOf(after) }
      const event = group[index]!
      const wroteUnknownRow = !before && event.subjectId === viewer.subject.id && !event.meta?.cascade
      if (sight.before.length + sight.after.length > 0 || wroteUnknownRow) sights.set(event, sight)
    }
  }
  return sights
}

/** A side of the change that is out of the viewer's scope shrinks to its key. */
export function showRowEvent(event: StoredEvent, { object, before, after }: RowGrants): Shown {
  const show = (image: RowImage | null, grants: readonly Grant[]) =>
    image && decodeFields(shownFields(object, grants), image)
  const { omitted, ...meta } = event.meta ?? {}
  const shownOmitted = shownFields(object, after)
    .map(({ column }) => column.name)
    .filter((name) => Array.isArray(omitted) && omitted.includes(name))
  return {
    object: event.object,
    objectId: event.objectId,
    changes: show(event.changes, after),
    before: show(event.before, before),
    after: show(event.after, after),
    meta:
      shownOmitted.length > 0
        ? { ...meta, omitted: shownOmitted }
        : Object.keys(meta).length > 0
          ? meta
          : null,
  }
}
