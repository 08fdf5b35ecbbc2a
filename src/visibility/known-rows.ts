import { IS_ROW_SQL } from '../audit/classify.ts'
import type { RowImage } from '../audit/event.ts'
import type { Source } from '../audit/stored-event.ts'
import type { DataObject, Grant } from '../catalog/model.ts'
import { type RowWrite, targetOf } from '../changes/change.ts'
import { parseImage, textsSql } from '../changes/images.ts'
import { hasIdSql } from '../changes/row-key-sql.ts'
import { keyColumns } from '../changes/row-key.ts'
import { arrayText } from '../db/sql.ts'
import type { Viewer } from '../grants/viewer.ts'
import { grantsOverImages } from './image-grants.ts'

/** The rows that exist now, by `objectId`. */
export async function currentRows(
  db: Source,
  object: DataObject,
  objectIds: readonly string[],
): Promise<Map<string, RowImage>> {
  if (objectIds.length === 0 || object.key.length === 0) return new Map()
  const { table } = object
  const key = keyColumns(targetOf(object))
  const rows = await db.query<{ id: string; image: string }>(
    `SELECT wanted.id, to_json(${textsSql(table.columns, 't')}) AS image
     FROM unnest($1::text[]) wanted (id) JOIN ${table.sql} t ON ${hasIdSql(key, 't', 'wanted.id')}`,
    [arrayText(objectIds)],
  )
  return new Map(rows.map(({ id, image }) => [id, parseImage(table, image)]))
}

/** Each row as it is now or, failing that, as it was deleted. */
export async function lastKnownRows(
  db: Source,
  object: DataObject,
  objectIds: readonly string[],
): Promise<{ current: Map<string, RowImage>; deleted: Map<string, RowImage> }> {
  const distinct = [...new Set(objectIds)]
  const current = await currentRows(db, object, distinct)
  const gone = distinct.filter((objectId) => !current.has(objectId))
  if (gone.length === 0) return { current, deleted: new Map() }
  const rows = await db.query<{ objectId: string; before: string }>(
    `SELECT wanted AS "objectId", before FROM unnest($2::text[]) wanted, LATERAL (
       SELECT action, before FROM ${db.table('audit')}
       WHERE object = $1 AND object_id = wanted AND ${IS_ROW_SQL} ORDER BY id DESC LIMIT 1) latest
     WHERE action = 'delete' AND before IS NOT NULL`,
    [object.name, arrayText(gone)],
  )
  return { current, deleted: new Map(rows.map((row) => [row.objectId, JSON.parse(row.before) as RowImage])) }
}

/**
 * For each image, the viewer's grants whose scope holds it. A deleted parent counts as it was when deleted, and
 * so does each of the `deletes`.
 */
export async function grantsOverPast(
  db: Source,
  viewer: Viewer,
  object: DataObject,
  images: readonly RowImage[],
  deletes: readonly RowWrite[] = [],
): Promise<(readonly Grant[])[]> {
  const view = viewer.profile.view(object)
  if (!view) return images.map(() => [])
  const absent = [...deletes]
  const seen = new Set<string>()
  const levels = [{ object, images }]
  for (const [parent, rows] of Map.groupBy(deletes, (change) => change.object))
    if (parent) levels.push({ object: parent, images: rows.map(({ before }) => before!) })
  for (const level of levels) {
    for (const { read } of viewer.profile.view(level.object)?.grants ?? []) {
      if (read?.kind !== 'via' || !read.field.relation) continue
      const { object: parent, field } = read.field.relation
      // The audit finds a row only by its key, and a link of another type may not be one.
      if (parent.key.length !== 1 || parent.key[0] !== field || field.type.kind !== read.field.type.kind)
        continue
      const parentIds = level.images
        .flatMap((image) => image[read.field.column.name] ?? [])
        .filter((id) => !seen.has(`${parent.name} ${id}`))
      for (const id of parentIds) seen.add(`${parent.name} ${id}`)
      const deleted = [...(await lastKnownRows(db, parent, parentIds)).deleted.values()]
      for (const before of deleted) {
        absent.push({ ...targetOf(parent), operation: 'delete', before, after: null, written: [] })
      }
      if (deleted.length > 0) levels.push({ object: parent, images: deleted })
    }
  }
  return grantsOverImages(db, viewer, view, images, absent)
}
