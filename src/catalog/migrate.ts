import { type Problem, throwIfProblems } from '../contract/problems.ts'
import type { Database, Queryable } from '../db/database.ts'
import { sqlErrorOf } from '../db/failures.ts'
import { quoteName, quoteText } from '../db/sql.ts'
import { catalogOf } from './catalog.ts'
import type { ObjectFile } from './files/declaration.ts'
import { type Layout, readLayout } from './layout.ts'
import {
  labelOf,
  type PhysicalColumn,
  type PhysicalForeignKey,
  type PhysicalIndex,
  type PhysicalTable,
  sqlOf,
} from './physical/model.ts'

export interface ObjectMigration {
  /** What was run, or in a dry run what would be; without closing semicolons. */
  readonly statements: readonly string[]
  /** As `schema.table`. */
  readonly createdTables: readonly string[]
  /** Columns added to existing tables, as `schema.table.column`. */
  readonly addedColumns: readonly string[]
}

/** Creates the tables and columns that the files declare and the database lacks. Never drops or retypes. */
export async function migrateObjects(
  db: Database,
  files: readonly ObjectFile[],
  { dryRun = false }: { readonly dryRun?: boolean | undefined } = {},
): Promise<ObjectMigration> {
  if (dryRun) return planMigration(db, files)
  return db.transaction(
    async (tx) => {
      // Replicas that start together take turns, and the later ones find nothing left to do.
      await tx.query("SELECT pg_advisory_xact_lock(hashtext('toolweave.objects'))")
      // An ALTER that waits for a long query makes every later query on its table wait too.
      await tx.query("SET LOCAL lock_timeout = '10s'")
      const plan = await planMigration(tx, files)
      for (const statement of plan.statements) await run(tx, statement)
      return plan
    },
    { isolation: 'read committed', unlimited: true },
  )
}

/** PostgreSQL's own message seldom says which of many tables it is about. */
async function run(tx: Queryable, statement: string): Promise<void> {
  try {
    await tx.query(statement, [], { unprepared: true })
  } catch (cause) {
    const refusal = sqlErrorOf(cause)
    if (!refusal) throw cause
    const [start] = statement.split(' (\n', 1)
    throw new Error(`No object was migrated, as ${start} failed: ${refusal.message}`, { cause })
  }
}

async function planMigration(db: Queryable, files: readonly ObjectFile[]): Promise<ObjectMigration> {
  const problems: Problem[] = []
  const layout = await readLayout(db, files, problems)
  catalogOf(layout, problems)
  throwIfProblems([...problems, ...findUncreatable(layout)])

  const created = layout.tables.filter((table) => table.missing)
  const kept = layout.tables.filter((table) => !table.missing)
  const schemas = new Set(created.map(({ schema }) => schema).filter((schema) => !layout.schemas.has(schema)))
  return {
    statements: [
      ...Array.from(schemas, (schema) => `CREATE SCHEMA ${quoteName(schema)}`),
      ...created.map(createTable),
      ...kept.flatMap(extendTable),
      // Foreign keys come last, so that new tables may refer to each other.
      ...layout.foreignKeys.filter((key) => key.child.missing).map(addForeignKey),
      ...created.flatMap(createIndexes),
      ...layout.tables.flatMap(commentOnColumns),
    ],
    createdTables: created.map(labelOf),
    addedColumns: kept.flatMap((table) => newColumns(table).map(({ name }) => `${labelOf(table)}.${name}`)),
  }
}

function findUncreatable({ placements }: Layout): Problem[] {
  return placements.flatMap(({ file, table }) =>
    newColumns(table).flatMap((column) => {
      const field = file.fields.find((each) => each.column === column.name)
      if (field?.generated !== true || column.identity || column.defaultSql) return []
      const message = `"${field.name}" is generated, but nothing says from what.`
      return { file: file.file, place: field.place, message, fix: 'Give "generated" its SQL expression.' }
    }),
  )
}

const newColumns = (table: PhysicalTable): PhysicalColumn[] =>
  table.columns.filter((column) => column.missing)

const listOf = (names: readonly string[]): string => `(${names.map(quoteName).join(', ')})`

function defineColumn({
  name,
  typeSql,
  nullable,
  defaultSql,
  generatedSql,
  identity,
}: PhysicalColumn): string {
  return [
    `${quoteName(name)} ${typeSql}`,
    identity && `GENERATED ${identity === 'always' ? 'ALWAYS' : 'BY DEFAULT'} AS IDENTITY`,
    generatedSql && `GENERATED ALWAYS AS (${generatedSql}) STORED`,
    defaultSql && `DEFAULT ${defaultSql}`,
    !nullable && 'NOT NULL',
  ]
    .filter(Boolean)
    .join(' ')
}

function newConstraints(table: PhysicalTable): string[] {
  const define = ({ primary, columns }: PhysicalIndex) =>
    `${primary ? 'PRIMARY KEY' : 'UNIQUE'} ${listOf(columns)}`
  return table.indexes.filter((index) => index.missing && index.unique).map(define)
}

function createTable(table: PhysicalTable): string {
  const parts = [...table.columns.map(defineColumn), ...newConstraints(table)]
  return `CREATE TABLE ${sqlOf(table)} (\n  ${parts.join(',\n  ')}\n)`
}

function extendTable(table: PhysicalTable): string[] {
  const parts = [
    ...newColumns(table).map((column) => `COLUMN ${defineColumn(column)}`),
    ...newConstraints(table),
  ]
  return parts.map((part) => `ALTER TABLE ${sqlOf(table)} ADD ${part}`)
}

function addForeignKey({ child, columns, parent, parentColumns, onDelete }: PhysicalForeignKey): string {
  const action = onDelete === 'no action' ? '' : ` ON DELETE ${onDelete.toUpperCase()}`
  const reference = `REFERENCES ${sqlOf(parent)} ${listOf(parentColumns)}${action}`
  return `ALTER TABLE ${sqlOf(child)} ADD FOREIGN KEY ${listOf(columns)} ${reference}`
}

function createIndexes(table: PhysicalTable): string[] {
  const plain = table.indexes.filter((index) => !index.unique)
  return plain.map(({ columns }) => `CREATE INDEX ON ${sqlOf(table)} ${listOf(columns)}`)
}

function commentOnColumns(table: PhysicalTable): string[] {
  return newColumns(table).flatMap(({ name, comment }) =>
    comment ? `COMMENT ON COLUMN ${sqlOf(table)}.${quoteName(name)} IS ${quoteText(comment)}` : [],
  )
}
