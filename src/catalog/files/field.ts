import { isObject } from '../../util/json.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { DECLARED_TYPES, type DeclaredType, type FieldDeclaration, MARKERS } from './declaration.ts'
import { type Report, Section } from './section.ts'

const KEYS = [
  ...[
    'name',
    'column',
    'description',
    'type',
    'items',
    'sqlType',
    'options',
    'target',
    'targetField',
    'onDelete',
  ],
  ...[
    'primary',
    'required',
    'nullable',
    'unique',
    'readOnly',
    'default',
    'defaultSql',
    'generated',
    'identity',
  ],
  ...['stamp', 'audit', ...MARKERS],
]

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

const SQL_TYPE = /^(?:[\p{L}\p{N}_$. ]|"[^"]+"|\([\w, -]+\)|\[\d*\])+$/u

/** `$` starts a filter's operators, `.` follows a relation, and `__proto__` is no ordinary key of a row. */
export function isFieldName(name: string): boolean {
  return !name.startsWith('$') && !name.includes('.') && name !== '__proto__'
}

export function parseField(value: unknown, place: string, report: Report): FieldDeclaration | undefined {
  const field = Section.open(value, place, KEYS, report)
  if (!field) return undefined
  if (!field.has('name')) return field.problem('name', 'A field needs a name.', 'Add "name".')
  const name = field.identifier('name')
  if (name === undefined) return undefined
  if (!isFieldName(name)) {
    const fix = `Choose another name, and add "column": ${JSON.stringify(name)}.`
    field.problem('name', 'A field\'s name cannot start with "$", hold a "." or be "__proto__".', fix)
  }
  const isGenerated = (given: unknown) => typeof given === 'boolean' || typeof given === 'string'
  const declaration: FieldDeclaration = {
    name,
    place,
    column: field.identifier('column') ?? name,
    ...parseType(field),
    sqlType: field.read(
      'sqlType',
      (given): given is string => typeof given === 'string' && SQL_TYPE.test(given),
      'a PostgreSQL type, such as "numeric(10,2)" or "inet"',
    ),
    options: field.list('options'),
    target: field.text('target'),
    targetField: field.text('targetField'),
    onDelete: field.choice('onDelete', ['no action', 'restrict', 'cascade', 'set null', 'set default']),
    primary: field.flag('primary') ?? false,
    required: field.flag('required') ?? false,
    nullable: field.flag('nullable') ?? true,
    unique: field.flag('unique') ?? false,
    readOnly: field.flag('readOnly') ?? false,
    default: field.values.default ?? undefined,
    defaultSql: field.text('defaultSql'),
    generated: field.read('generated', isGenerated, 'true, or the SQL expression that computes it') ?? false,
    identity: field.choice('identity', ['always', 'default']),
    stamp: field.choice('stamp', ['create', 'update']),
    omitFromAudit: field.choice('audit', ['omit']) !== undefined,
    markers: MARKERS.filter((marker) => field.flag(marker)),
    description: field.text('description'),
  }
  checkCombination(declaration, field)
  return declaration
}

function parseType(field: Section): { type: DeclaredType; array: boolean } {
  let written = field.text('type')
  if (!field.has('type') && !field.has('sqlType')) {
    field.problem(
      'type',
      'A field needs a type.',
      `Add "type": one of ${Object.keys(DECLARED_TYPES).join(', ')}.`,
    )
  }
  if (written === 'array') {
    const { items = 'string' } = field.values
    const item = isObject(items)
      ? Section.open(items, field.placeOf('items'), ['type'], field.report)
      : undefined
    written = `${(item ? item.text('type') : field.text('items')) ?? 'string'}[]`
  } else if (field.has('items')) {
    field.problem('items', '"items" belongs to arrays.', 'Write "type": "array", or remove "items".')
  }
  const name = written?.replace(/(?:\[\])+$/, '') ?? 'other'
  const type = Object.hasOwn(DECLARED_TYPES, name) ? (name as DeclaredType) : ALIASES.get(name)
  if (!type) {
    const nearest = suggestName(name, Object.keys(DECLARED_TYPES))
    const fix = `${nearest} For any other PostgreSQL type, write "type": "other", "sqlType": ${JSON.stringify(name)}.`
    field.problem('type', `Unknown type "${name}".`, fix)
  }
  return { type: type ?? 'other', array: written?.endsWith('[]') ?? false }
}

function checkCombination(declared: FieldDeclaration, field: Section): void {
  const { type, options } = declared
  if (type === 'relation') {
    if (!field.has('target'))
      field.problem('target', 'A relation needs a target.', 'Add "target": an object\'s name.')
    if (declared.array)
      field.problem('type', 'A relation points at one row.', 'Use a link table, or a plain array.')
  } else {
    for (const key of ['target', 'targetField', 'onDelete'].filter((each) => field.has(each))) {
      field.problem(key, `"${key}" belongs to relations.`, `Write "type": "relation", or remove "${key}".`)
    }
  }
  if (options?.length === 0)
    field.problem('options', 'The list of options is empty.', 'List the allowed values.')
  if (declared.required && field.values.nullable === true) {
    field.problem('nullable', 'A required field cannot be nullable.', 'Remove "required" or "nullable".')
  }
  const sources = ['default', 'defaultSql', 'generated', 'identity'] as const
  const [first, second] = sources.filter((key) =>
    key === 'default' ? declared[key] !== undefined : declared[key],
  )
  if (second)
    field.problem(second, `"${first}" and "${second}" both fill this field in.`, 'Keep one of them.')
}
