import type { JSONPath } from 'jsonc-parser'
import type { FieldDeclaration, ObjectFile, Seen } from '../files/declaration.ts'
import type { PhysicalColumn } from '../physical/model.ts'
import { optionsOf } from './describe-column.ts'
import {
  describeField,
  describeRelation,
  describeSeen,
  type Candidate,
  type Survey,
} from './describe-table.ts'
import type { JsonText } from './json-text.ts'

/** Adds what the database has gained since the last run to an object's file, and says what that was. */
export function mergeInto(json: JsonText, file: ObjectFile, candidate: Candidate, survey: Survey): string[] {
  const { table, fieldNames } = candidate
  const { seen } = file
  const changes: string[] = []
  if (table.comment && file.description === undefined && !seen.tableComment) {
    json.set([], 'description', table.comment)
    changes.push('added a description')
  }
  for (const column of table.columns) {
    const declared = file.fields.find((field) => field.column === column.name)
    const name = fieldNames.get(column.name)
    if (declared) {
      const path = ['fields', file.fields.indexOf(declared)]
      const isSettled = declared.target || declared.options || seen.relations.includes(column.name)
      const relation = isSettled ? undefined : describeRelation(candidate, column, survey)
      for (const [key, value] of Object.entries(relation ?? {})) if (value) json.set(path, key, value)
      if (relation) changes.push(`made ${name} a relation`)
      if (column.comment && declared.description === undefined && !seen.comments.includes(column.name)) {
        json.set(path, 'description', column.comment)
        changes.push(`described ${name}`)
      }
      changes.push(...extendOptions(json, path, declared, column, seen))
    } else if (name !== undefined) {
      // A new column never joins the key of an existing object. Only the author changes the key.
      const field = describeField({ ...candidate, key: [] }, column, survey)
      json.append([], 'fields', [field])
      if (field.audit) excludeEverywhere(json, file, name)
      changes.push(`added ${name}`)
    }
  }
  const before = json.text
  json.set([], 'seen', describeSeen(candidate, survey))
  if (changes.length === 0 && json.text !== before) changes.push('recorded what the table has in "seen"')
  return changes
}

/** Enum labels that the field's options lack and that no earlier run has seen. */
export function unseenOptions({ options }: FieldDeclaration, column: PhysicalColumn, seen: Seen): string[] {
  const known = options && [...options, ...(seen.options.get(column.name) ?? [])]
  return optionsOf(column.type)?.filter((label) => known?.includes(label) === false) ?? []
}

/** Adds new labels only if the options had every earlier label. A shorter list is the author's restriction. */
function extendOptions(
  json: JsonText,
  path: JSONPath,
  declared: FieldDeclaration,
  column: PhysicalColumn,
  seen: Seen,
): string[] {
  const unseen = unseenOptions(declared, column, seen)
  if (unseen.length === 0) return []
  const wasFull = seen.options.get(column.name)?.every((label) => declared.options?.includes(label))
  if (!wasFull) return [`left ${unseen.join(', ')} out of your options for ${declared.name}`]
  json.append(path, 'options', unseen)
  return [`added the options ${unseen.join(', ')} to ${declared.name}`]
}

/** Excludes a new secret field from every grant that has no `include` list, which would otherwise show it. */
function excludeEverywhere(json: JsonText, { grants }: ObjectFile, name: string): void {
  for (const [role, ofRole] of Map.groupBy(grants, (grant) => grant.role)) {
    const isList = json.find(['permissions', role])?.type === 'array'
    for (const [index, grant] of ofRole.entries()) {
      if (grant.fields?.include) continue
      const path = isList ? ['permissions', role, index] : ['permissions', role]
      if (grant.fields?.exclude) json.append([...path, 'fields'], 'exclude', [name])
      else json.set(path, 'fields', { exclude: [name] })
    }
  }
}
