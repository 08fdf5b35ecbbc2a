import { covers, type View } from './view.ts'
import type { Viewer } from './viewer.ts'
import type { Field, Grant, ValueType } from '../catalog/model.ts'
import type { FieldDescription, ObjectDescription, ObjectSurface } from '../contract/object-description.ts'

function typeName({ kind, element, sql }: ValueType): string {
  if (element) return `${typeName(element)}[]`
  return kind === 'other' ? sql : kind
}

/** The grants that the built-in tools can use for an operation. */
function builtinWriters({ object, grants }: View, operation: 'create' | 'update' | 'delete'): Grant[] {
  const usable = ({ through }: Grant) =>
    !through || through.includes(`${operation}_record`) || through.includes('batch_records')
  return object.readOnly ? [] : grants.filter((grant) => grant[operation] && usable(grant))
}

export function operationsOf(view: View): ObjectDescription['operations'] {
  const writes = (['create', 'update', 'delete'] as const).filter(
    (write) => builtinWriters(view, write).length > 0,
  )
  return view.grants.some(({ read }) => read) ? ['read', ...writes] : writes
}

function describeField(view: View, field: Field): FieldDescription {
  const { object, profile } = view
  const { name, type, column, description, relation } = field
  const may = (operation: 'create' | 'update') =>
    builtinWriters(view, operation).some((grant) => covers(object, grant, operation, field))
  const filled =
    column.hasDefault || field.default !== undefined || field === object.owner || field === object.team
  const nullable = column.nullable && !field.required
  const options = (type.element ?? type).options
  return {
    name,
    type: typeName(type),
    ...(description && { description }),
    ...(object.key.includes(field) && { primary: true }),
    ...(options && { options }),
    ...(relation && profile.view(relation.object) && { target: relation.object.name }),
    nullable,
    ...(may('create') && !nullable && !filled && { required: true }),
    ...(may('create') && { creatable: true }),
    ...(may('update') && { updatable: true }),
  }
}

export function describeObject(view: View): ObjectDescription {
  const { object, profile } = view
  return {
    name: object.name,
    ...(object.description && { description: object.description }),
    key: object.key.map(({ name }) => name),
    operations: operationsOf(view),
    fields: [...view.known.values()].map((field) => describeField(view, field)),
    relations: [...profile.relations(object).values()].map(({ name, object: other, many }) => ({
      name,
      object: other.name,
      many,
    })),
  }
}

/** The views of the objects on which the subject has a grant in force. */
export function usableViews({ profile }: Pick<Viewer, 'profile'>): View[] {
  return profile.views().filter(({ grants }) => grants.length > 0)
}

/** A summary of a grant. Its filter and its `exclude` list are left out, as they can name hidden fields. */
function outline(view: View, { role, read, create, update, delete: remove, undo, through, fields }: Grant) {
  const names = (set: boolean | ReadonlySet<Field>) =>
    typeof set === 'boolean' ? set : [...set].map(({ name }) => name)
  const scope =
    read?.kind === 'via' && view.known.has(read.field.name) ? { via: read.field.name } : read?.kind
  return {
    role,
    ...(scope && { read: scope }),
    ...(fields.size < view.known.size && { fields: { include: names(fields) } }),
    ...(create && { create: names(create) }),
    ...(update && { update: names(update) }),
    ...(remove && { delete: true }),
    ...(undo && { undo }),
    ...(through && { through }),
  }
}

export function describeSurface(viewer: Viewer): ObjectSurface[] {
  return usableViews(viewer).map((view) => ({
    ...describeObject(view),
    valueSchemas: Object.fromEntries(
      [...view.known.values()].map(({ name, type }) => [name, type.jsonSchema]),
    ),
    grants: view.grants.map((grant) => outline(view, grant)),
  }))
}
