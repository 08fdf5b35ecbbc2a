import { type Problem, type Report, reporter } from '../contract/problems.ts'
import { suggestName } from '../util/suggest-name.ts'
import type { GrantDeclaration, ObjectFile } from './files/declaration.ts'
import type { DataObject, Field, Grant, RowScope } from './model.ts'
import { isWritable } from './physical/model.ts'

/** Resolves the names in an object's grants. A grant whose scope is wrong is left out. */
export function buildGrants(file: ObjectFile, object: DataObject, report: Report, warn: Report): Grant[] {
  function fieldsNamed(names: readonly string[], place: string): Field[] {
    return names.flatMap((name) => {
      const field = object.fields.get(name)
      if (!field) report(place, `There is no field "${name}".`, suggestName(name, object.fields.keys()))
      return field ?? []
    })
  }

  function scopeOf({ read, place }: GrantDeclaration): RowScope | undefined {
    if (!read || read.kind === 'where') return read
    if (read.kind === 'via') {
      const [field] = fieldsNamed([read.field], `${place}.read.via`)
      if (field?.relation) return { kind: 'via', field }
      // A relation whose target is unknown has been reported already.
      if (file.fields.some(({ name, type }) => name === read.field && type !== 'relation')) {
        const fix = 'Give that field "type": "relation" and a "target".'
        report(`${place}.read.via`, `"via" follows a relation, and "${read.field}" is none.`, fix)
      }
      return undefined
    }
    if (read.kind === 'all') return { kind: 'all' }
    const [field, marker] = read.kind === 'own' ? [object.owner, 'ownership'] : [object.team, 'team']
    if (!field)
      report(`${place}.read`, `"${read.kind}" needs a field to go by.`, `Add "${marker}": true to a field.`)
    return field && { kind: read.kind, field }
  }

  function shownBy({ fields: { include, exclude = [] } = {}, place }: GrantDeclaration): Set<Field> {
    const included = include && new Set([...object.key, ...fieldsNamed(include, `${place}.fields.include`)])
    const excluded = fieldsNamed(exclude, `${place}.fields.exclude`)
    for (const { name } of excluded.filter((field) => object.key.includes(field))) {
      const fix = 'Remove it from "exclude", or make another unique field the key.'
      report(`${place}.fields.exclude`, `"${name}" is part of the key, which is always shown.`, fix)
    }
    return new Set(
      [...object.fields.values()].filter((field) => included?.has(field) ?? !excluded.includes(field)),
    )
  }

  function writtenBy(grant: GrantDeclaration, operation: 'create' | 'update'): boolean | Set<Field> {
    const names = grant[operation]
    if (typeof names === 'boolean') return names
    const place = `${grant.place}.${operation}`
    const fields = fieldsNamed(names, place)
    for (const { name } of fields.filter((field) => field.readOnly)) {
      warn(place, `"${name}" is read-only, so no grant can write it.`, 'Remove it from the list.')
    }
    return new Set(fields)
  }

  return file.grants.flatMap((declared) => {
    const grant: Grant = {
      role: declared.role,
      place: declared.place,
      read: scopeOf(declared),
      fields: shownBy(declared),
      create: writtenBy(declared, 'create'),
      update: writtenBy(declared, 'update'),
      delete: declared.delete,
      undo: declared.undo,
      through: declared.through,
    }
    if (declared.read && !grant.read) return []
    if (!object.readOnly || !(grant.create || grant.update || grant.delete)) return grant
    const lacksKey = isWritable(object.table) && !file.readOnly
    const fix = `Remove "create", "update" and "delete"${lacksKey ? ', or mark a unique field "primary"' : ''}.`
    warn(
      grant.place,
      `"${object.name}" ${lacksKey ? 'has no key' : 'is read-only'}, so writes are refused.`,
      fix,
    )
    return { ...grant, create: false, update: false, delete: false }
  })
}

/** A `via` may point at its own object, as in a tree. A cycle through several objects is refused. */
export function checkViaCycles(objects: Iterable<DataObject>, problems: Problem[]): void {
  const finished = new Set<DataObject>()

  function visit(object: DataObject, path: readonly DataObject[]): void {
    if (finished.has(object)) return
    for (const { read, place } of object.grants) {
      const parent = read?.kind === 'via' ? read.field.relation?.object : undefined
      if (!parent || parent === object) continue
      if (!path.includes(parent)) visit(parent, [...path, object])
      else {
        const ring = [...path.slice(path.indexOf(parent)), object, parent].map(({ name }) => name).join(' → ')
        const fix = 'Replace one of these with a "where" that follows the relation.'
        reporter(object.file, problems)(`${place}.read.via`, `The "via" scopes form a ring: ${ring}.`, fix)
      }
    }
    finished.add(object)
  }

  for (const object of objects) visit(object, [])
}
