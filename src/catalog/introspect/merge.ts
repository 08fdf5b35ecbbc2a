import type { JSONPath } from 'jsonc-parser'
import { groupBy } from '../group-by.ts'
import type { FieldDeclaration, ObjectFile } from '../files/declaration.ts'
import type { PhysicalColumn } from '../physical/model.ts'
import { optionsOf } from './describe-column.ts'
import { describeField, describeRelation, type Subject, type Survey } from './describe-table.ts'
import type { JsonText } from './json-text.ts'

/** Adds what the database has gained to an object's file, and says what that was. It removes nothing. */
export function mergeInto(json: JsonText, file: ObjectFile, subject: Subject, survey: Survey): string[] {
  const { table, fieldNames } = subject
  const changes: string[] = []
  if (table.comment && file.description === undefined) {
    json.set([], 'description', table.comment)
    changes.push('added a description')
  }
  for (const column of table.columns) {
    const declared = file.fields.find((field) => field.column === column.name)
    const name = fieldNames.get(column.name)
    if (declared) {
      const path = ['fields', file.fields.indexOf(declared)]
      const relation =
        declared.target || declared.options ? undefined : describeRelation(subject, column, survey)
      for (const [key, value] of Object.entries(relation ?? {})) if (value) json.set(path, key, value)
      if (relation) changes.push(`made ${name} a relation`)
      changes.push(...extendField(json, path, declared, column))
    } else if (name !== undefined) {
      // The key of an object that is in use is its author's to change.
      const field = describeField({ ...subject, key: [] }, column, survey)
      json.append([], 'fields', [field])
      if (field.audit) excludeEverywhere(json, file, name)
      changes.push(`added ${name}`)
    }
  }
  const unseen = table.columns.map(({ name }) => name).filter((name) => !file.seenColumns.includes(name))
  if (changes.length > 0) json.append([], 'seenColumns', unseen)
  return changes
}

function extendField(
  json: JsonText,
  path: JSONPath,
  declared: FieldDeclaration,
  column: PhysicalColumn,
): string[] {
  const changes: string[] = []
  if (column.comment && declared.description === undefined) {
    json.set(path, 'description', column.comment)
    changes.push(`described ${declared.name}`)
  }
  const options =
    optionsOf(column.type)?.filter((option) => declared.options?.includes(option) === false) ?? []
  if (options.length > 0) {
    json.append(path, 'options', options)
    changes.push(`added the options ${options.join(', ')} to ${declared.name}`)
  }
  return changes
}

/** A grant without an `include` list would show a new secret at once. */
function excludeEverywhere(json: JsonText, { grants }: ObjectFile, name: string): void {
  for (const [role, ofRole] of groupBy(grants, (grant) => grant.role)) {
    const isList = json.find(['permissions', role])?.type === 'array'
    for (const [index, grant] of ofRole.entries()) {
      if (grant.include) continue
      const path = isList ? ['permissions', role, index] : ['permissions', role]
      if (grant.exclude) json.append([...path, 'fields'], 'exclude', [name])
      else json.set(path, 'fields', { exclude: [name] })
    }
  }
}
