import type { JsonObject } from '../../contract/json.ts'
import type { Report } from '../../contract/problems.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { validate } from '../../util/validate.ts'
import type * as z from '../../util/zod.ts'
import { DECLARED_TYPES, type DeclaredType, type FieldDeclaration, fieldSchema } from './declaration.ts'

/** What people write from habit. */
const ALIASES = new Map<string, DeclaredType>([
  ['int', 'integer'],
  ['number', 'float'],
  ['numeric', 'decimal'],
  ['bool', 'boolean'],
  ['datetime', 'timestamptz'],
  ['jsonb', 'json'],
  ['bytea', 'binary'],
  ['bytes', 'binary'],
])

/** `$` starts a filter's operators, `.` follows a relation, and `__proto__` is no ordinary key of a row. */
export function isFieldName(name: string): boolean {
  return !name.startsWith('$') && !name.includes('.') && name !== '__proto__'
}

export function parseField(
  value: unknown,
  place: string,
  reportInFile: Report,
): FieldDeclaration | undefined {
  const field = validate(fieldSchema, value, reportInFile, { at: place })
  if (!field) return undefined
  const report: Report = (key, message, fix) => reportInFile(`${place}.${key}`, message, fix)
  const { name, column = name } = field
  if (!isFieldName(name)) {
    const fix = `Choose another name, and add "column": ${JSON.stringify(name)}.`
    report('name', 'A field\'s name cannot start with "$", hold a "." or be "__proto__".', fix)
  }
  // Copying with a spread here would slow the start of a large project by a tenth.
  const declared = Object.assign(field, parseType(field, report), {
    place,
    column,
    default: field.default ?? undefined,
  })
  checkCombination(declared, value as JsonObject, report)
  return declared
}

function parseType({ type: written = 'other', items }: z.output<typeof fieldSchema>, report: Report) {
  if (written === 'array') written = `${(typeof items === 'object' ? items.type : items) ?? 'string'}[]`
  else if (items !== undefined)
    report('items', '"items" belongs to arrays.', 'Write "type": "array", or remove "items".')
  const name = written.replace(/(?:\[\])+$/, '')
  const type = Object.hasOwn(DECLARED_TYPES, name) ? (name as DeclaredType) : ALIASES.get(name)
  if (!type) {
    const nearest = suggestName(name, Object.keys(DECLARED_TYPES))
    const fix = `${nearest} For any other PostgreSQL type, write "type": "other", "sqlType": ${JSON.stringify(name)}.`
    report('type', `Unknown type "${name}".`, fix)
  }
  return { type: type ?? 'other', array: written.endsWith('[]') }
}

/** `written` tells a missing key from one whose wrong value has been reported already. */
function checkCombination(declared: FieldDeclaration, written: JsonObject, report: Report): void {
  if (!('type' in written || 'sqlType' in written))
    report('type', 'A field needs a type.', `Add "type": one of ${Object.keys(DECLARED_TYPES).join(', ')}.`)
  if (declared.type === 'relation') {
    if (!('target' in written))
      report('target', 'A relation needs a target.', 'Add "target": an object\'s name.')
    if (declared.array) report('type', 'A relation points at one row.', 'Use a link table, or a plain array.')
  } else {
    for (const key of ['target', 'targetField', 'onDelete'].filter((each) => each in written))
      report(key, `"${key}" belongs to relations.`, `Write "type": "relation", or remove "${key}".`)
  }
  if (declared.options?.length === 0)
    report('options', 'The list of options is empty.', 'List the allowed values.')
  if (declared.required && written.nullable === true)
    report('nullable', 'A required field cannot be nullable.', 'Remove "required" or "nullable".')
  const [first, second] = (['default', 'defaultSql', 'generated', 'identity'] as const).filter((key) =>
    key === 'default' ? declared[key] !== undefined : declared[key],
  )
  if (second) report(second, `"${first}" and "${second}" both fill this field in.`, 'Keep one of them.')
}
