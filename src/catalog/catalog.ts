import { type Problem, reporter } from '../contract/problems.ts'
import type { Queryable } from '../db/database.ts'
import { suggestName } from '../util/suggest-name.ts'
import { buildField } from './fields.ts'
import type { FieldDeclaration, Marker, ObjectFile } from './files/declaration.ts'
import { buildGrants, checkViaCycles } from './grants.ts'
import { type Layout, type Placement, readLayout } from './layout.ts'
import type { Catalog, DataObject, Field, Table } from './model.ts'
import { isWritable, labelOf } from './physical/model.ts'
import { canJoin, nameRelations } from './relations.ts'
import { buildTables, type Draft } from './tables.ts'

/** Matches the object files to the database's tables. A missing table or column is only a warning. */
export async function buildCatalog(
  db: Queryable,
  files: readonly ObjectFile[],
  problems: Problem[],
): Promise<Catalog> {
  if (files.length === 0) return { objects: new Map(), tables: new Map(), warnings: [] }
  return catalogOf(await readLayout(db, files, problems), problems)
}

export function catalogOf(layout: Layout, problems: Problem[]): Catalog {
  const warnings: Problem[] = []
  const tables = buildTables(layout)
  const objects = new Map<Placement, Draft<DataObject>>()
  for (const placement of layout.placements) {
    const table = tables.get(placement.table)
    if (!table) continue
    const object = buildObject(placement, table, problems)
    table.object ??= object
    objects.set(placement, object)
    warnings.push(...findMissing(placement))
  }
  linkRelations(objects, layout, warnings)
  const relations = nameRelations([...objects.values()])
  for (const [{ file }, object] of objects) {
    object.relations = relations.get(object) ?? object.relations
    object.grants = buildGrants(file, object, reporter(file.file, problems), reporter(file.file, warnings))
  }
  checkViaCycles(objects.values(), problems)
  return {
    objects: new Map(Array.from(objects.values(), (object) => [object.name, object])),
    tables: new Map(Array.from(tables.values(), (table) => [table.label, table])),
    warnings,
  }
}

function buildObject({ file, key }: Placement, table: Table, problems: Problem[]): DataObject {
  const report = reporter(file.file, problems)
  const fields = new Map<string, Field>()
  for (const declared of file.fields) {
    const column = table.columns.find(({ name }) => name === declared.column)
    if (column) fields.set(declared.name, buildField(declared, column, report))
  }
  for (const { place } of key.filter((field) => field.audit === 'omit')) {
    const fix = 'Remove "audit", or make another unique field the key.'
    report(`${place}.audit`, 'The audit names each row by its key, so it cannot omit a key field.', fix)
  }
  const fieldOf = (declared: FieldDeclaration | undefined) => declared && fields.get(declared.name)
  const marked = (marker: Marker) => fieldOf(file.fields.find((field) => field[marker]))
  return {
    name: file.name,
    description: file.description,
    file: file.file,
    table,
    fields,
    key: key.flatMap((declared) => fieldOf(declared) ?? []),
    readOnly: file.readOnly || key.length === 0 || !isWritable(table),
    owner: marked('ownership'),
    team: marked('team'),
    tenant: marked('tenant'),
    relations: new Map(),
    grants: [],
  }
}

function linkRelations(
  objects: ReadonlyMap<Placement, DataObject>,
  { targets }: Layout,
  warnings: Problem[],
): void {
  for (const [{ file }, { fields }] of objects) {
    for (const declared of file.fields) {
      const target = targets.get(declared)
      const object = target && objects.get(target.placement)
      const field = target && object?.fields.get(target.field.name)
      const own: Draft<Field> | undefined = fields.get(declared.name)
      if (!object || !field || !own) continue
      own.relation = { object, field }
      if (canJoin(own.column.type, field.column.type)) continue
      const message = `This column is ${own.type.sql}, but ${object.name}.${field.name} is ${field.type.sql}, so they are joined as text.`
      const fix = 'Give both columns one type, or name another field in "targetField".'
      reporter(file.file, warnings)(declared.place, message, fix)
    }
  }
}

export function findMissing({ file, table }: Placement): Problem[] {
  const label = labelOf(table)
  if (table.missing) {
    const fix = 'Run `weave migrate` to create it, or correct "table" and "schema".'
    return [{ file: file.file, message: `The table ${label} does not exist.`, fix }]
  }
  const present = table.columns.filter((column) => !column.missing).map(({ name }) => name)
  return file.fields
    .filter((field) => !present.includes(field.column))
    .map(({ place, column }) => ({
      file: file.file,
      place,
      message: `${label} has no column "${column}".`,
      fix: `Run \`weave migrate\` to add it, or name another. ${suggestName(column, present)}`,
    }))
}
