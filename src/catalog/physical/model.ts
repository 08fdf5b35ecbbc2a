import { quoteName } from '../../db/sql.ts'
import type { ReferentialAction, Table, ValueType } from '../model.ts'

/** The database's tables as `pg_catalog` describes them, without regard to object files. */
export interface PhysicalSchema {
  readonly tables: PhysicalTable[]
  readonly foreignKeys: PhysicalForeignKey[]
  readonly schemas: ReadonlySet<string>
  /** Where a table with no schema is created. */
  readonly defaultSchema: string
}

export interface TableName {
  readonly schema: string
  readonly name: string
}

export interface PhysicalTable extends TableName {
  readonly kind: Table['kind']
  /** The search path finds it without its schema. */
  readonly visible: boolean
  readonly comment?: string | undefined
  readonly columns: PhysicalColumn[]
  readonly indexes: PhysicalIndex[]
  readonly constraints: Map<string, readonly string[]>
  /** The columns that decide a row's uniqueness or its partition. */
  readonly uniqueColumns: Set<string>
  /** Other tables inherit from it, and its indexes do not cover their rows. */
  readonly inherited: boolean
  readonly rowSecurity: boolean
  hasTriggers: boolean
  hasAfterTriggers: boolean
  hasRules: boolean
  readonly missing?: true
}

export interface PhysicalColumn {
  readonly name: string
  readonly type: ValueType
  /** The type as DDL spells it, with its domain or length. */
  readonly typeSql: string
  readonly nullable: boolean
  readonly defaultSql?: string | undefined
  readonly generatedSql?: string | undefined
  readonly identity?: 'always' | 'default' | undefined
  readonly comment?: string | undefined
  readonly missing?: true
}

export interface PhysicalIndex {
  /** Its key columns in order; an expression is an empty name. */
  readonly columns: readonly string[]
  readonly primary: boolean
  /** Unique over every row of the table: valid, not partial, and not that of one partition. */
  readonly unique: boolean
  readonly missing?: true
}

export interface PhysicalForeignKey {
  readonly name: string
  readonly child: PhysicalTable
  readonly columns: readonly string[]
  readonly parent: PhysicalTable
  readonly parentColumns: readonly string[]
  readonly onDelete: ReferentialAction
  readonly onUpdate: ReferentialAction
  readonly lifted: boolean
}

export const labelOf = ({ schema, name }: TableName): string => `${schema}.${name}`

export const sqlOf = ({ schema, name }: TableName): string => `${quoteName(schema)}.${quoteName(name)}`

export const isWritable = ({ kind }: Pick<Table, 'kind'>): boolean =>
  kind !== 'view' && kind !== 'materialized'

export function primaryKeyOf(table: PhysicalTable): readonly string[] {
  return table.indexes.find((index) => index.primary)?.columns ?? []
}

/** Whether no two rows can agree on all of these columns. */
export function isUniqueOver(table: PhysicalTable, columns: readonly string[]): boolean {
  if (table.inherited) return false
  return table.indexes.some((index) => index.unique && index.columns.every((name) => columns.includes(name)))
}
