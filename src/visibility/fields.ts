import type { RowImage } from '../audit/event.ts'
import type { DataObject, Field, Grant } from '../catalog/model.ts'
import { decodeFields } from '../changes/decode.ts'
import type { Row } from '../contract/data.ts'
import type { Viewer } from '../grants/viewer.ts'

/** Whether a field shows on a row, given the grants whose scope holds that row. */
export function showsField(grants: readonly Grant[], field: Field): boolean {
  return grants.some(({ read, fields }) => read && fields.has(field))
}

/** The fields that show on a row, given the grants whose scope holds it. The key always shows. */
export function shownFields(object: DataObject, grants: readonly Grant[]): Field[] {
  return [...object.fields.values()].filter(
    (field) => object.key.includes(field) || showsField(grants, field),
  )
}

export function shownRow(object: DataObject, grants: readonly Grant[], image: RowImage): Row {
  return decodeFields(shownFields(object, grants), image)
}

/** The grants in force that read every row of the viewer's tenant. */
export function grantsOverAll({ profile }: Viewer, object: DataObject): Grant[] {
  return profile.view(object)?.grants.filter(({ read }) => read?.kind === 'all') ?? []
}
