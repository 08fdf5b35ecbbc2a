import type { RowImage } from '../audit/event.ts'
import type { Grant } from '../catalog/model.ts'
import { objectsOver, type RowChange, targetName } from '../changes/change.ts'
import { causeOf, decodeFields, idOf } from '../changes/decode.ts'
import { firstImage, type RowKey, rowKeyOf } from '../changes/row-key.ts'
import type { Change } from '../contract/data.ts'
import type { Queryable } from '../db/database.ts'
import type { Viewer } from '../grants/viewer.ts'
import { shownFields } from './fields.ts'
import { grantsOverImages } from './image-grants.ts'

export interface ShownChange {
  /** Undefined where the viewer may see neither the row before nor the row after. */
  readonly change: Change | undefined
  /** Whether the viewer sees the row on both sides, and every field that was written or deleted. */
  readonly whole: boolean
}

/**
 * Changes as a viewer may see them. The grants are tested on each image, and an image out of their scope shrinks to
 * its key. A table that is no object has no grants: with `namesTables`, a cascade into it shows as a bare operation,
 * if the change that set it off shows. `pending` changes are not allowed yet, so they show no more of a row than the
 * viewer reads of the stored row.
 */
export async function showChanges(
  db: Queryable,
  viewer: Viewer,
  made: readonly RowChange[],
  { namesTables, pending }: { readonly namesTables: boolean; readonly pending: boolean },
): Promise<ShownChange[]> {
  const { profile } = viewer
  // A cascade is recorded under the first object over its table, which need not be the one that the viewer reads.
  const changes = made.map((change) => {
    if (change.cause !== 'cascade' || !change.object || profile.view(change.object)) return change
    const object = objectsOver(profile.rules.catalog, change.table).find((other) => profile.view(other))
    return object ? { ...change, object } : change
  })
  const absent = changes.filter(({ operation }) => operation !== 'update')
  const readers = new Map<RowImage, readonly Grant[]>()
  for (const object of new Set(changes.map((change) => change.object))) {
    const view = object && viewer.profile.view(object)
    if (!view) continue
    const images = changes
      .filter((change) => change.object === object)
      .flatMap(({ before, after }) => [before, after])
      .filter((image) => image !== null)
    const matched = await grantsOverImages(db, viewer, view, images, absent)
    for (const [index, image] of images.entries())
      readers.set(image, matched[index]?.filter(({ read }) => read) ?? [])
  }

  const storedImages = new Map<RowKey, RowImage | null>()
  const shown = new Set<RowChange | undefined>()
  return changes.map((change, index): ShownChange => {
    const { operation, object, before, after, written } = change
    const bare = {
      operation,
      object: targetName(change),
      ...causeOf(change),
      id: null,
      before: null,
      after: null,
    }
    if (!object) {
      const shows = namesTables && (change.causedBy ? shown.has(change.causedBy) : shown.size > 0)
      return { change: shows ? bare : undefined, whole: shows }
    }
    const stored = pending ? storedImages.getOrInsert(rowKeyOf(change), before) : null
    const grantsOver = (image: RowImage) => readers.get(image) ?? []
    const inScope = (image: RowImage) =>
      grantsOver(image).length > 0 && grantsOver(stored ?? image).length > 0
    const fieldsOf = (image: RowImage) => {
      const onStored = shownFields(object, grantsOver(stored ?? image))
      return shownFields(object, grantsOver(image)).filter((field) => onStored.includes(field))
    }
    const sides = [before, after].filter((image) => image !== null)
    if (!sides.some(inScope)) return { change: undefined, whole: false }
    shown.add(made[index])
    const decode = (image: RowImage | null) => image && decodeFields(fieldsOf(image), image)
    const writtenFields = [...object.fields.values()].filter(
      ({ column, omitFromAudit, stamp }) =>
        (operation === 'delete' || written.includes(column.name)) && !omitFromAudit && !stamp,
    )
    const seesAll = (image: RowImage) => {
      const fields = fieldsOf(image)
      return inScope(image) && writtenFields.every((field) => fields.includes(field))
    }
    return {
      change: { ...bare, id: idOf(change, firstImage(change)), before: decode(before), after: decode(after) },
      whole: sides.every(seesAll),
    }
  })
}

/** What a list of changes cannot show. Names only the objects that are `visible`. */
export function blindSpots(changes: readonly RowChange[], visible: (name: string) => boolean): string[] {
  const warnings = new Set<string>()
  for (const change of changes) {
    const { table, object, written, after } = change
    const name = targetName(change)
    if (table.hasTriggers && visible(name)) {
      warnings.add(`${name} has triggers. What they do to other tables is not shown or undone.`)
    }
    if (object && after && written.some((column) => !Object.hasOwn(after, column)) && visible(name)) {
      warnings.add(`This also writes a field of ${name} whose values are never stored or shown.`)
    }
  }
  return [...warnings]
}
