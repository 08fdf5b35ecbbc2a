import type { Filter } from '../../contract/data.ts'
import type { ReferentialAction } from '../model.ts'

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

export interface FieldDeclaration {
  readonly name: string
  /** Such as `fields[2]`. */
  readonly place: string
  readonly column: string
  /** For an array, the type of its items. */
  readonly type: DeclaredType
  readonly array: boolean
  readonly sqlType: string | undefined
  readonly options: readonly string[] | undefined
  readonly target: string | undefined
  readonly targetField: string | undefined
  readonly onDelete: ReferentialAction | undefined
  readonly primary: boolean
  readonly required: boolean
  readonly nullable: boolean
  readonly unique: boolean
  readonly readOnly: boolean
  readonly default: unknown
  readonly defaultSql: string | undefined
  /** The database computes it; a string is the expression. */
  readonly generated: boolean | string
  readonly identity: 'always' | 'default' | undefined
  readonly stamp: 'create' | 'update' | undefined
  readonly omitFromAudit: boolean
  readonly markers: readonly Marker[]
  readonly description: string | undefined
}

export type ScopeDeclaration =
  | { readonly kind: 'all' | 'own' | 'team' }
  | { readonly kind: 'where'; readonly filter: Filter }
  | { readonly kind: 'via'; readonly field: string }

export interface GrantDeclaration {
  readonly role: string
  readonly place: string
  readonly read: ScopeDeclaration | undefined
  readonly include: readonly string[] | undefined
  readonly exclude: readonly string[] | undefined
  readonly create: boolean | readonly string[]
  readonly update: boolean | readonly string[]
  readonly delete: boolean
  readonly undo: boolean
  readonly through: readonly string[] | undefined
}

/** What introspection has offered already, by column, so that whatever the author removed stays removed. */
export interface Seen {
  readonly columns: readonly string[]
  readonly relations: readonly string[]
  readonly comments: readonly string[]
  readonly tableComment: boolean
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
