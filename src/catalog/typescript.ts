import type { Catalog, DataObject, Field, ValueType } from './model.ts'

type Side = 'read' | 'write'

const READ: Partial<Record<ValueType['kind'], string>> = {
  integer: 'number',
  float: 'number',
  boolean: 'boolean',
  json: 'unknown',
}

/** Types that a write accepts in addition to the type that a read returns. */
const ALSO_WRITTEN: Partial<Record<ValueType['kind'], string>> = {
  bigint: 'number | bigint',
  decimal: 'number | bigint',
  float: "'NaN' | 'Infinity' | '-Infinity' | '-0'",
  date: 'Date',
  timestamp: 'Date',
  timestamptz: 'Date',
  binary: 'Uint8Array',
}

const quote = (text: string): string => JSON.stringify(text)
const keyOf = (name: string): string => (/^[A-Za-z_]\w*$/.test(name) ? name : quote(name))

function typeOf({ kind, element, options }: ValueType, side: Side): string {
  if (element) return `${side === 'read' ? 'Array' : 'ReadonlyArray'}<${typeOf(element, side)}>`
  if (options) return options.map(quote).join(' | ') || 'never'
  return [READ[kind] ?? 'string', side === 'write' && ALSO_WRITTEN[kind]].filter(Boolean).join(' | ')
}

function member(field: Field, side: Side, optional: boolean): string[] {
  const nullable = field.column.nullable && !field.required && field.type.kind !== 'json'
  const line = `${keyOf(field.name)}${optional ? '?' : ''}: ${typeOf(field.type, side)}${nullable ? ' | null' : ''}`
  return side === 'read' ? [...comment(field.description), line] : [line]
}

function comment(text: string | undefined): string[] {
  return text ? [`/** ${text.replace(/\s+/g, ' ').replaceAll('*/', '*\\/')} */`] : []
}

function block(name: string, lines: readonly string[]): string[] {
  // An empty `{}` would take any field.
  if (lines.length === 0) return [`${name}: Record<string, never>`]
  return [`${name}: {`, ...lines.map((line) => `  ${line}`), '}']
}

/** Whether a create must give the field: nothing that the engine or the database does could fill it in. */
function mustBeGiven(object: DataObject, field: Field): boolean {
  const isMarker = field === object.owner || field === object.team || field === object.tenant
  if (isMarker || field.stamp || field.default !== undefined || field.column.hasDefault) return false
  return (
    field.required || (!field.column.nullable && !object.table.hasTriggers && !object.key.includes(field))
  )
}

function describeRow(object: DataObject): string[] {
  const isHidden = (field: Field) => object.grants.some((grant) => grant.read && !grant.fields.has(field))
  return [
    ...[...object.fields.values()].flatMap((field) => member(field, 'read', isHidden(field))),
    ...Array.from(object.relations.values(), ({ name, object: other, many }) => {
      const row = `ObjectTypes[${quote(other.name)}]['row']`
      return `${keyOf(name)}?: ${many ? `Array<${row}>` : `${row} | null`}`
    }),
  ]
}

function describeId({ key }: DataObject): string[] {
  const [first, second] = key
  if (!second) return [`id: ${first ? typeOf(first.type, 'write') : 'never'}`]
  return block(
    'id',
    key.map((field) => `${keyOf(field.name)}: ${typeOf(field.type, 'write')}`),
  )
}

function describeObject(object: DataObject): string[] {
  const writable = [...object.fields.values()].filter((field) => !field.readOnly)
  const writes = (name: string, isOptional: (field: Field) => boolean) =>
    object.readOnly
      ? [`${name}: never`]
      : block(
          name,
          writable.flatMap((field) => member(field, 'write', isOptional(field))),
        )
  return [
    ...comment(object.description),
    ...block(keyOf(object.name), [
      ...describeId(object),
      ...block('row', describeRow(object)),
      ...writes('create', (field) => !mustBeGiven(object, field)),
      ...writes('update', () => true),
    ]),
  ]
}

export const TYPES_MARK = '// Written by `weave types`. Run that again when objects change.'

/** A declaration file that makes the compiler check the objects, fields and values given to `dataAccess`. */
export function declareTypes(catalog: Catalog): string {
  return [
    TYPES_MARK,
    "import 'toolweave'",
    '',
    "declare module 'toolweave' {",
    '  interface ObjectTypes {',
    ...[...catalog.objects.values()].flatMap(describeObject).map((line) => `    ${line}`),
    '  }',
    '}',
    '',
  ].join('\n')
}
