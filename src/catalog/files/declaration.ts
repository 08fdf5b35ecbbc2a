import type { Filter } from '../../contract/data.ts'
import { anObject, flag, mapOf, matching, oneOf, section, string, strings } from '../../util/schemas.ts'
import * as z from '../../util/zod.ts'
import { isStorable } from '../values/scalars.ts'

/** The column that a migration makes for each type name. `other` takes its own from `sqlType`. */
export const DECLARED_TYPES = {
  string: 'text',
  text: 'text',
  smallint: 'smallint',
  integer: 'integer',
  bigint: 'bigint',
  decimal: 'numeric',
  float: 'double precision',
  boolean: 'boolean',
  date: 'date',
  time: 'time without time zone',
  interval: 'interval',
  timestamp: 'timestamp without time zone',
  timestamptz: 'timestamp with time zone',
  uuid: 'uuid',
  json: 'jsonb',
  binary: 'bytea',
  enum: 'text',
  relation: 'text',
  other: 'text',
} as const

export type DeclaredType = keyof typeof DECLARED_TYPES

export const MARKERS = ['ownership', 'team', 'tenant'] as const

export type Marker = (typeof MARKERS)[number]

/** PostgreSQL cuts longer names silently. */
export const MAX_NAME_BYTES = 63

const SQL_TYPE = /^(?:[\p{L}\p{N}_$. ]|"[^"]+"|\([\w, -]+\)|\[\d*\])+$/u

const identifier = z
  .string(`a name of 1 to ${MAX_NAME_BYTES} bytes`)
  .check(z.refine((name) => name !== '' && isStorable(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES))
const offByDefault = z.withDefault(flag, false)
const names = z.withDefault(strings, [])
const writableFields = z.withDefault(z.union([flag, strings], 'true, or a list of field names'), false)

export const fieldSchema = section(
  {
    column: identifier,
    description: string,
    type: string,
    items: z.union([string, section({ type: string })], 'the name of a type'),
    sqlType: matching(SQL_TYPE, 'a PostgreSQL type, such as "numeric(10,2)" or "inet"'),
    options: strings,
    target: string,
    targetField: string,
    onDelete: oneOf(['no action', 'restrict', 'cascade', 'set null', 'set default']),
    primary: flag,
    required: flag,
    nullable: z.withDefault(flag, true),
    unique: flag,
    readOnly: flag,
    default: z.unknown(),
    defaultSql: string,
    generated: z.withDefault(z.union([flag, string], 'true, or the SQL expression that computes it'), false),
    identity: oneOf(['always', 'default']),
    stamp: oneOf(['create', 'update']),
    audit: z.literal('omit', '"omit"'),
    ownership: flag,
    team: flag,
    tenant: flag,
  },
  { required: { name: identifier } },
)

export const grantSchema = section({
  read: z.union(
    [
      flag,
      oneOf(['all', 'own', 'team']),
      section({ where: anObject('a filter, such as { "status": "open" }'), via: string }),
    ],
    '"all", "own", "team", { "where": … } or { "via": … }',
  ),
  create: writableFields,
  update: writableFields,
  delete: offByDefault,
  undo: offByDefault,
  fields: section({ include: strings, exclude: strings }),
  through: z.array(string, 'a list of tool names'),
  description: z.unknown(),
})

export const seenSchema = section({
  columns: names,
  relations: names,
  comments: names,
  tableComment: offByDefault,
  options: z.withDefault(mapOf(strings, 'an object with a list for each column'), {}),
})

/** Each field and grant is validated by itself, so that one mistake does not hide the others. */
export const objectSchema = section(
  {
    $schema: z.unknown(),
    version: z.unknown(),
    name: identifier,
    table: identifier,
    schema: identifier,
    description: string,
    readOnly: offByDefault,
    key: z.array(string, "a list of the key's field names, in order"),
    fields: z.unknown(),
    permissions: anObject('an object with a grant, or a list of them, for each role'),
    seen: z.nullable(seenSchema),
  },
  { expected: 'a JSON object with "fields" and "permissions"' },
)

export interface FieldDeclaration extends Readonly<z.output<typeof fieldSchema>> {
  /** Such as `fields[2]`. */
  readonly place: string
  readonly column: string
  /** For an array, the type of its items. */
  readonly type: DeclaredType
  readonly array: boolean
}

export const hasMarker = (field: FieldDeclaration): boolean => MARKERS.some((marker) => field[marker])

export type ScopeDeclaration =
  | { readonly kind: 'all' | 'own' | 'team' }
  | { readonly kind: 'where'; readonly filter: Filter }
  | { readonly kind: 'via'; readonly field: string }

export interface GrantDeclaration extends Readonly<Omit<z.output<typeof grantSchema>, 'read'>> {
  readonly role: string
  readonly place: string
  readonly read: ScopeDeclaration | undefined
}

/** What earlier introspection runs added to the file. If the author removed any of it, it is not added again. */
export interface Seen extends Readonly<Omit<z.output<typeof seenSchema>, 'options'>> {
  readonly options: ReadonlyMap<string, readonly string[]>
}

/** One `schema.json`, checked as far as is possible without a database. */
export interface ObjectFile {
  readonly name: string
  /** The path of its `schema.json`. */
  readonly file: string
  readonly table: string
  /** Absent where the search path decides. */
  readonly schema: string | undefined
  readonly description: string | undefined
  readonly readOnly: boolean
  readonly fields: readonly FieldDeclaration[]
  /** The names of the declared key's fields, in the key's order. */
  readonly key: readonly string[]
  readonly grants: readonly GrantDeclaration[]
  readonly seen: Seen
}
