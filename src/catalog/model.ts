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

/** Converts a column's values between JSON and PostgreSQL's text. Callers handle null themselves. */
export interface ValueType {
  readonly kind: ValueKind
  /** The type to cast text to. It is the base type without domain or length, since a cast to those would truncate. */
  readonly sql: string
  readonly element?: ValueType
  readonly options?: readonly string[]
  /** Whether `=`, `<` and ORDER BY work on it. Other types are compared as text. */
  readonly ordered: boolean
  /** The quoted schema that holds the type's operators, when that schema is not on the search path. */
  readonly offPath?: string
  /** The value is sent as text that may contain keys which a mask hides: `hstore`, or a composite with JSON in it. */
  readonly mayHoldKeys?: boolean
  readonly jsonSchema: JsonSchema
  /** Throws a `TypeError` that says what was expected, such as "a whole number". */
  encode(value: unknown): string
  /** SQL that gives a value's text, for types where `column::text` would lose something. */
  readonly textSql?: (column: string) => string
  /** Parses the text from `textSql`, or from `column::text` if the type has no `textSql`. */
  decode(text: string): unknown
  /** SQL whose JSON form equals the result of `decode`, so that Node need not decode the value. */
  readonly jsonSql?: (column: string) => string
  /** The same type without the column's length or scale, for values that are compared and not stored. */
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
  /** The default is not a constant, so it may differ from row to row. */
  readonly defaultVaries: boolean
  /** Computed from other columns. */
  readonly generated: boolean
  readonly identityAlways: boolean
  /** Where a sequence or an identity fills it in: SQL for that sequence's `regclass`. */
  readonly sequenceSql?: string | undefined
  readonly defaultsToRandomUuid?: boolean
  /** The default only formats a sequence's next value, as `'INV-' || nextval(…)` does. */
  readonly formatsSequence?: boolean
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
  /** Declared on partitions, not on the partitioned table, so it may hold for only some partitions. */
  readonly lifted?: boolean
}

/** A table or view that an object is declared over, or that foreign keys connect to such a table. */
export interface Table {
  /** `schema.table`. The audit uses this name for a table that is not an object. */
  readonly label: string
  /** The quoted, qualified name. */
  readonly sql: string
  readonly kind: 'table' | 'partitioned' | 'view' | 'materialized' | 'foreign'
  /** Every physical column, in order. */
  readonly columns: readonly Column[]
  /** The object's key, or else the primary key; empty when there is neither. */
  readonly key: readonly Column[]
  /** Whether a unique index enforces `key`. */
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
  /** The visible fields, after `include` or `exclude`. The key is always visible. */
  readonly fields: ReadonlySet<Field>
  /** `true` means every field of `fields`. */
  readonly create: boolean | ReadonlySet<Field>
  readonly update: boolean | ReadonlySet<Field>
  readonly delete: boolean
  readonly undo: boolean
  readonly through: readonly string[] | undefined
}

/** A join from this object to `object`, on `own` = `other`. */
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
   * A to-one relation is named after its field, without `_id`; `_record` is added if that name is taken. A
   * to-many relation is named after the other object, or `<object>_by_<field>` if that is taken or ambiguous.
   */
  readonly relations: ReadonlyMap<string, Relation>
  readonly grants: readonly Grant[]
}

export interface Catalog {
  readonly objects: ReadonlyMap<string, DataObject>
  /** By label. */
  readonly tables: ReadonlyMap<string, Table>
  /** Problems that do not stop start-up, such as a missing column or a grant that has no effect. */
  readonly warnings: readonly Problem[]
}
