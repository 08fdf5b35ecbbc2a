import { type Problem, reporter } from '../contract/problems.ts'
import type { Queryable } from '../db/database.ts'
import { suggestName } from '../util/suggest-name.ts'
import { type FieldDeclaration, hasMarker, type ObjectFile } from './files/declaration.ts'
import { declareColumn } from './new-column.ts'
import {
  isUniqueOver,
  isWritable,
  labelOf,
  type PhysicalColumn,
  type PhysicalSchema,
  type PhysicalTable,
  primaryKeyOf,
} from './physical/model.ts'
import { emptyTable, readPhysicalSchema } from './physical/read.ts'

/** An object file together with its table. */
export interface Placement {
  readonly file: ObjectFile
  readonly table: PhysicalTable
  /** The declared key, or else the fields over the table's primary key. */
  readonly key: readonly FieldDeclaration[]
}

export interface RelationTarget {
  readonly placement: Placement
  readonly field: FieldDeclaration
}

/** The database as it will be after a migration: what it lacks is filled in, and marked `missing`. */
export interface Layout extends PhysicalSchema {
  readonly placements: readonly Placement[]
  /** Where each relation field points. */
  readonly targets: ReadonlyMap<FieldDeclaration, RelationTarget>
}

export async function readLayout(
  db: Queryable,
  files: readonly ObjectFile[],
  problems: Problem[],
): Promise<Layout> {
  const byTable = Map.groupBy(files, (file) => file.table)
  const physical = await readPhysicalSchema(
    db,
    (relation) => byTable.get(relation.name)?.some((file) => namesTable(file, relation)) ?? false,
  )
  const placements = files.map((file) => place(file, physical))
  const targets = findTargets(placements, problems)
  const layout = { ...physical, placements, targets }
  addMissingColumns(layout, problems)
  for (const placement of placements) addMissingKeys(placement)
  for (const placement of placements) if (placement.table.missing) addReferences(placement, layout)
  return layout
}

export function namesTable(
  file: ObjectFile,
  table: Pick<PhysicalTable, 'schema' | 'name' | 'visible'>,
): boolean {
  return (
    file.table === table.name && (file.schema === undefined ? table.visible : file.schema === table.schema)
  )
}

function place(file: ObjectFile, { tables, defaultSchema }: PhysicalSchema): Placement {
  let table = tables.find((each) => namesTable(file, each))
  if (!table) {
    const schema = file.schema ?? defaultSchema
    table = { ...emptyTable(schema, file.table), visible: schema === defaultSchema, missing: true }
    tables.push(table)
  }
  const key =
    file.key.length > 0
      ? file.key.map((name) => file.fields.find((field) => field.name === name))
      : primaryKeyOf(table).map((name) => file.fields.find((field) => field.column === name))
  return { file, table, key: key.every((field) => field !== undefined) ? key : [] }
}

function findTargets(
  placements: readonly Placement[],
  problems: Problem[],
): Map<FieldDeclaration, RelationTarget> {
  const byName = new Map(placements.map((placement) => [placement.file.name, placement]))
  const targets = new Map<FieldDeclaration, RelationTarget>()
  for (const { file } of placements) {
    const report = reporter(file.file, problems)
    for (const source of file.fields) {
      const { target, targetField } = source
      if (target === undefined) continue
      const placement = byName.get(target)
      if (!placement) {
        report(
          `${source.place}.target`,
          `There is no object "${target}".`,
          suggestName(target, byName.keys()),
        )
        continue
      }
      const { fields } = placement.file
      const [field, second] =
        targetField === undefined ? placement.key : fields.filter(({ name }) => name === targetField)
      if (field && !second) targets.set(source, { placement, field })
      else if (targetField === undefined) {
        const fix = `Add "targetField": the field of "${target}" that this one points at.`
        report(`${source.place}.target`, `The key of "${target}" is not a single field.`, fix)
      } else {
        const names = fields.map(({ name }) => name)
        report(
          `${source.place}.targetField`,
          `"${target}" has no field "${targetField}".`,
          suggestName(targetField, names),
        )
      }
    }
  }
  return targets
}

function addMissingColumns({ placements, targets }: Layout, problems: Problem[]): void {
  const made = new Map<FieldDeclaration, PhysicalColumn | undefined>()

  /** A relation takes the type of its target, which may be missing too. */
  function columnOf({ placement, field }: RelationTarget): PhysicalColumn | undefined {
    const existing = placement.table.columns.find(({ name }) => name === field.column)
    if (existing || made.has(field)) return existing ?? made.get(field)
    made.set(field, undefined)
    const target = targets.get(field)
    const column = declareColumn(field, placement, target && columnOf(target))
    made.set(field, column)
    return column
  }

  for (const placement of placements) {
    const { file, table } = placement
    const report = reporter(file.file, problems)
    for (const field of file.fields) {
      const column = columnOf({ placement, field })
      if (!column || table.columns.includes(column)) continue
      if (!isWritable(table) || table.kind === 'foreign') {
        const names = table.columns.map(({ name }) => name)
        report(
          field.place,
          `${labelOf(table)} has no column "${field.column}".`,
          suggestName(field.column, names),
        )
      }
      table.columns.push(column)
    }
  }
}

/** Only new columns get a key or a unique index. Existing columns keep their constraints. */
function addMissingKeys({ file, table, key }: Placement): void {
  const isNew = (field: FieldDeclaration): boolean =>
    table.columns.some((column) => column.missing && column.name === field.column)
  const addUnique = (fields: readonly FieldDeclaration[], primary: boolean): void => {
    const columns = fields.map((field) => field.column)
    if (!fields.some(isNew) || isUniqueOver(table, columns)) return
    table.indexes.push({ columns, primary, unique: true, missing: true })
    for (const column of columns) table.uniqueColumns.add(column)
  }
  addUnique(key, primaryKeyOf(table).length === 0)
  for (const field of file.fields) if (field.unique) addUnique([field], false)
}

function addReferences({ file, table }: Placement, { targets, foreignKeys }: Layout): void {
  for (const field of file.fields) {
    const target = targets.get(field)
    const indexed = table.indexes.some((index) => index.columns[0] === field.column)
    if (!indexed && (target || hasMarker(field))) {
      table.indexes.push({ columns: [field.column], primary: false, unique: false, missing: true })
    }
    if (!target) continue
    const parent = target.placement.table
    const parentColumns = [target.field.column]
    const tied = foreignKeys.some((key) => key.child === table && key.columns[0] === field.column)
    if (tied || !isWritable(parent) || !isUniqueOver(parent, parentColumns)) continue
    foreignKeys.push({
      name: `${table.name}_${field.column}_fkey`,
      child: table,
      columns: [field.column],
      parent,
      parentColumns,
      onDelete: field.onDelete ?? 'no action',
      onUpdate: 'no action',
      lifted: false,
    })
  }
}
