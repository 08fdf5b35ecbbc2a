import { basename, dirname } from 'node:path'
import { isObject } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { groupBy } from '../group-by.ts'
import { type FieldDeclaration, MARKERS, type ObjectFile, type Seen } from './declaration.ts'
import { parseField } from './field.ts'
import { parsePermissions } from './permissions.ts'
import { type Report, Section } from './section.ts'

const KEYS = [
  '$schema',
  'version',
  'name',
  'table',
  'schema',
  'description',
  'readOnly',
  'key',
  'fields',
  'permissions',
  'seen',
]
const SEEN_KEYS = ['columns', 'relations', 'comments', 'tableComment', 'options']
const FORMAT_VERSION = 1
const OBJECT_NAME = /^(?!__proto__$)[\p{L}\p{N}_][\p{L}\p{M}\p{N}_-]*$/u

export const isSystemTable = (name: string): boolean => name.startsWith('weavekit_')

/** Gives as much of the object as is sound, so that later checks can still find their own problems. */
export function parseObject(value: unknown, file: string, report: Report): ObjectFile | undefined {
  const object = Section.open(value, '', KEYS, report)
  if (!object) return undefined
  if (object.has('version') && object.values.version !== FORMAT_VERSION) {
    const message = `This release reads version ${FORMAT_VERSION} of the format only.`
    return object.problem('version', message, `Upgrade toolweave, or write "version": ${FORMAT_VERSION}.`)
  }
  const name = object.identifier('name') ?? basename(dirname(file))
  if (!OBJECT_NAME.test(name)) {
    const fix = 'Use letters, digits, "_" and "-", and put the table\'s own name in "table".'
    object.problem('name', `${JSON.stringify(name)} cannot name an object.`, fix)
  }
  const table = object.identifier('table') ?? name
  if (isSystemTable(table)) {
    object.problem('table', 'Tables named weavekit_* belong to the engine.', 'Name one of your own tables.')
  }
  const fields = parseFields(object)
  return {
    name,
    file,
    table,
    schema: object.identifier('schema'),
    description: object.text('description'),
    readOnly: object.flag('readOnly') ?? false,
    fields,
    key: parseKey(object, fields),
    grants: parsePermissions(object),
    seen: parseSeen(object),
  }
}

function parseSeen({ values, report }: Section): Seen {
  const seen = Section.open(values.seen ?? {}, 'seen', SEEN_KEYS, report)
  const byColumn = seen?.read('options', isObject, 'an object with a list for each column') ?? {}
  const columns = Object.keys(byColumn)
  const options = Section.open(byColumn, 'seen.options', columns, report)
  return {
    columns: seen?.list('columns') ?? [],
    relations: seen?.list('relations') ?? [],
    comments: seen?.list('comments') ?? [],
    tableComment: seen?.flag('tableComment') ?? false,
    options: new Map(columns.map((column) => [column, options?.list(column) ?? []])),
  }
}

function parseFields(object: Section): FieldDeclaration[] {
  const { fields: list } = object.values
  if (!Array.isArray(list) || list.length === 0) {
    const fix = 'Write "fields": [{ "name": "id", "type": "string", "primary": true }, …].'
    object.problem('fields', 'An object needs a list of fields.', fix)
    return []
  }
  const fields = list.flatMap((field, index) => parseField(field, `fields[${index}]`, object.report) ?? [])
  const byName = groupBy(fields, (field) => field.name)
  for (const [name, [first, second]] of byName) {
    if (second)
      object.report(second.place, `"${name}" is already the name of ${first.place}.`, 'Keep one of them.')
  }
  const distinct = Array.from(byName.values(), ([first]) => first)
  for (const [column, [first, second]] of groupBy(distinct, (field) => field.column)) {
    if (second)
      object.report(second.place, `"${first.name}" already uses column "${column}".`, 'Keep one of them.')
  }
  for (const marker of MARKERS) {
    const [first, second] = distinct.filter((field) => field.markers.includes(marker))
    if (second)
      object.report(second.place, `"${first?.name}" is already the ${marker} field.`, 'Mark only one field.')
  }
  return distinct
}

function parseKey(object: Section, fields: readonly FieldDeclaration[]): readonly string[] {
  const marked = fields.filter((field) => field.primary).map((field) => field.name)
  const key = object.list('key', "a list of the key's field names, in order")
  if (!key) return marked
  const names = fields.map((field) => field.name)
  for (const name of key.filter((each) => !names.includes(each))) {
    object.problem('key', `There is no field "${name}".`, suggestName(name, names))
  }
  for (const name of marked.filter((each) => !key.includes(each))) {
    object.problem(
      'key',
      `"${name}" is marked primary, but is not in "key".`,
      'Add it, or remove its "primary".',
    )
  }
  return [...new Set(key)].filter((name) => names.includes(name))
}
