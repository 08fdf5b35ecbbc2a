import type { Filter } from '../contract/data.ts'
import type { JsonSchema } from '../contract/json.ts'
import type { Problem } from '../contract/problems.ts'

export type ValueKind =
  | 'string'
  | 'integer'
  | 'bigint'
  | 'decimal'
  | 'float'
  | 'boolean'
  | 'date'
  | 'timestamp'
  | 'timestamptz'
  | 'uuid'
  | 'json'
  | 'enum'
  | 'binary'
  | 'array'
  /** Any other type, carried as PostgreSQL's text. */
  | 'other'

/** How one column's values move between JSON and PostgreSQL's text. Neither side handles null. */
export interface ValueType {
  readonly kind: ValueKind
  /** What to cast text to: the base type, with no domain and no length, since such a cast would truncate. */
  readonly sql: string
  readonly element?: ValueType
  readonly options?: readonly string[]
  /** Whether `=`, `<` and ORDER BY work on it. Other types are compared as text. */
  readonly ordered: boolean
  /** The quoted schema of its operators, where the search path does not find them. */
  readonly offPath?: string
  /** It travels as text, in which keys that a mask hides may stand: `hstore`, or a composite with JSON in it. */
  readonly mayHoldKeys?: boolean
  readonly jsonSchema: JsonSchema
  /** Throws a `TypeError` that says what was expected, such as "a whole number". */
  encode(value: unknown): string
  /** SQL for its text, where `column::text` would lose something. */
  readonly textSql?: (column: string) => string
  /** Takes that text, or else the text of `column::text`. */
  decode(text: string): unknown
  /** SQL whose JSON form equals `decode`'s result, where there is one: such values need no work in Node. */
  readonly jsonSql?: (column: string) => string
  /** The same type without the column's length or scale, where it has one: for values that are only compared. */
  readonly operand?: ValueType
}

export interface Column {
  readonly name: string
  /** The quoted name. */
  readonly sql: string
  readonly type: ValueType
  readonly nullable: boolean
  /** The database fills it in: a default or an identity. */
  readonly hasDefault: boolean
  /** What it fills in may differ from row to row: it is no plain constant. */
  readonly defaultVaries: boolean
  /** Computed from other columns. */
  readonly generated: boolean
  readonly identityAlways: boolean
  /** Part of a unique or exclusion index (its expression or predicate too), or of the partition key. */
  readonly unique: boolean
  readonly leadsIndex: boolean
  /** Declared, but not in the database yet: it is described as a migration would create it. */
  readonly missing?: boolean
}

export type ReferentialAction = 'no action' | 'restrict' | 'cascade' | 'set null' | 'set default'

export interface ForeignKey {
  readonly name: string
  readonly child: Table
  readonly columns: readonly Column[]
  readonly parent: Table
  readonly parentColumns: readonly Column[]
  readonly onDelete: ReferentialAction
  readonly onUpdate: ReferentialAction
  /** Declared on partitions. It may hold for only some of them. */
  readonly lifted?: boolean
}

/** A relation in the database: behind an object, or reached from one by foreign keys. */
export interface Table {
  /** `schema.table`, which names it in the audit when it is no object. */
  readonly label: string
  /** The quoted, qualified name. */
  readonly sql: string
  readonly kind: 'table' | 'partitioned' | 'view' | 'materialized' | 'foreign'
  /** Every physical column, in order. */
  readonly columns: readonly Column[]
  /** The object's key, or else the primary key; empty when there is neither. */
  readonly key: readonly Column[]
  /** Whether a unique index stands behind `key`. */
  readonly keyIsUnique: boolean
  readonly references: readonly ForeignKey[]
  readonly referencedBy: readonly ForeignKey[]
  /** The columns of each constraint and unique index (those of partitions too), by its name. */
  readonly constraints: ReadonlyMap<string, readonly string[]>
  /** User triggers or rules, on partitions too. */
  readonly hasTriggers: boolean
  readonly hasAfterTriggers: boolean
  /** It has rules (CREATE RULE), so it cannot be written inside WITH. */
  readonly hasRules: boolean
  /** Other tables inherit from it (INHERITS), so its reads show rows that are not its own. */
  readonly inherited: boolean
  /** Row-level security applies to the engine's role. */
  readonly rowSecurity: boolean
  /** The first object that is declared over this table. */
  readonly object: DataObject | undefined
  /** Declared, but not in the database yet: it is described as a migration would create it. */
  readonly missing?: boolean
}

export interface Field {
  readonly name: string
  readonly column: Column
  /** The column's type, narrowed by the declaration (the options of an enum over text, say). */
  readonly type: ValueType
  readonly description?: string
  /** As `schema.json` declares it: the engine fills it in where the column has no default of its own. */
  readonly default?: unknown
  /** Declared `required`: never null, whatever the column allows. */
  readonly required: boolean
  /** Generated, identity-always, or declared `readOnly`. */
  readonly readOnly: boolean
  readonly stamp?: 'create' | 'update'
  readonly omitFromAudit: boolean
  readonly relation?: { readonly object: DataObject; readonly field: Field }
}

export type RowScope =
  | { readonly kind: 'all' }
  | { readonly kind: 'own' | 'team'; readonly field: Field }
  | { readonly kind: 'where'; readonly filter: Filter }
  | { readonly kind: 'via'; readonly field: Field }

export interface Grant {
  readonly role: string
  /** Its place in `schema.json`, such as `permissions.support[1]`. */
  readonly place: string
  /** Absent in a grant that only creates. */
  readonly read: RowScope | undefined
  /** The fields that it shows: `include` or `exclude` applied, the key always among them. */
  readonly fields: ReadonlySet<Field>
  /** `true` means every field of `fields`. */
  readonly create: boolean | ReadonlySet<Field>
  readonly update: boolean | ReadonlySet<Field>
  readonly delete: boolean
  readonly undo: boolean
  readonly through: readonly string[] | undefined
}

/** A step to other rows: `own` on this object equals `other` on `object`. */
export interface Relation {
  readonly name: string
  readonly object: DataObject
  readonly own: Field
  readonly other: Field
  readonly many: boolean
}

export interface DataObject {
  readonly name: string
  readonly description?: string
  /** Its `schema.json`, for messages. */
  readonly file: string
  readonly table: Table
  readonly fields: ReadonlyMap<string, Field>
  /** Empty for a table with no key. */
  readonly key: readonly Field[]
  /** A view, or a table with no key. */
  readonly readOnly: boolean
  readonly owner: Field | undefined
  readonly team: Field | undefined
  readonly tenant: Field | undefined
  /**
   * To one, under the relation field's name less `_id` (or with `_record`, where that is taken); to many, under
   * the other object's name (or `<object>_by_<field>`, where that is taken or it points here twice).
   */
  readonly relations: ReadonlyMap<string, Relation>
  readonly grants: readonly Grant[]
}

export interface Catalog {
  readonly objects: ReadonlyMap<string, DataObject>
  /** By label. */
  readonly tables: ReadonlyMap<string, Table>
  /** What is wrong but safe to start with: missing tables and columns, say, or grants that can have no effect. */
  readonly warnings: readonly Problem[]
}
