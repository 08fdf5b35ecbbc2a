import { basename, dirname } from 'node:path'
import type { Report } from '../../contract/problems.ts'
import { isObject } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { validate } from '../../util/validate.ts'
import { type FieldDeclaration, MARKERS, type ObjectFile, objectSchema, seenSchema } from './declaration.ts'
import { parseField } from './field.ts'
import { parsePermissions } from './permissions.ts'

const FORMAT_VERSION = 1
const OBJECT_NAME = /^(?!__proto__$)[\p{L}\p{N}_][\p{L}\p{M}\p{N}_-]*$/u

export const isSystemTable = (name: string): boolean => name.startsWith('weavekit_')

/** Gives the valid parts of the object, so that later checks can still find their own problems. */
export function parseObject(value: unknown, file: string, report: Report): ObjectFile | undefined {
  if (isObject(value) && 'version' in value && value.version !== FORMAT_VERSION) {
    const message = `This release reads version ${FORMAT_VERSION} of the format only.`
    report('version', message, `Upgrade toolweave, or write "version": ${FORMAT_VERSION}.`)
    return undefined
  }
  const object = validate(objectSchema, value, report)
  if (!object) return undefined
  const { name = basename(dirname(file)), table = name, schema, description, readOnly } = object
  if (!OBJECT_NAME.test(name)) {
    const fix = 'Use letters, digits, "_" and "-", and put the table\'s own name in "table".'
    report('name', `${JSON.stringify(name)} cannot name an object.`, fix)
  }
  if (isSystemTable(table))
    report('table', 'Tables named weavekit_* belong to the engine.', 'Name one of your own tables.')
  const fields = parseFields(object.fields, report)
  const key = resolveKey(object.key, fields, report)
  const grants = parsePermissions(object.permissions ?? {}, report)
  const { options, ...lists } = object.seen ?? seenSchema.parse({})
  const seen = { ...lists, options: new Map(Object.entries(options)) }
  return { name, file, table, schema, description, readOnly, fields, key, grants, seen }
}

function parseFields(list: unknown, report: Report): FieldDeclaration[] {
  if (!Array.isArray(list) || list.length === 0) {
    const fix = 'Write "fields": [{ "name": "id", "type": "string", "primary": true }, …].'
    report('fields', 'An object needs a list of fields.', fix)
    return []
  }
  const fields = list.flatMap((field, index) => parseField(field, `fields[${index}]`, report) ?? [])
  const byName = Map.groupBy(fields, (field) => field.name)
  for (const [name, [first, second]] of byName) {
    if (second) report(second.place, `"${name}" is already the name of ${first.place}.`, 'Keep one of them.')
  }
  const distinct = Array.from(byName.values(), ([first]) => first)
  for (const [column, [first, second]] of Map.groupBy(distinct, (field) => field.column)) {
    if (second) report(second.place, `"${first.name}" already uses column "${column}".`, 'Keep one of them.')
  }
  for (const marker of MARKERS) {
    const [first, second] = distinct.filter((field) => field[marker])
    if (second)
      report(second.place, `"${first?.name}" is already the ${marker} field.`, 'Mark only one field.')
  }
  return distinct
}

function resolveKey(
  key: string[] | undefined,
  fields: readonly FieldDeclaration[],
  report: Report,
): string[] {
  const marked = fields.filter((field) => field.primary).map((field) => field.name)
  if (!key) return marked
  const names = fields.map((field) => field.name)
  for (const name of key.filter((each) => !names.includes(each))) {
    report('key', `There is no field "${name}".`, suggestName(name, names))
  }
  for (const name of marked.filter((each) => !key.includes(each))) {
    report('key', `"${name}" is marked primary, but is not in "key".`, 'Add it, or remove its "primary".')
  }
  return [...new Set(key)].filter((name) => names.includes(name))
}
