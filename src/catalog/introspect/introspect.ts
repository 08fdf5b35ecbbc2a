import {
  chmodSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { throwIfProblems, withoutProblems } from '../../contract/problems.ts'
import type { Queryable } from '../../db/database.ts'
import type { ObjectFile } from '../files/declaration.ts'
import { decodeFile } from '../files/jsonc.ts'
import { namesTable } from '../layout.ts'
import { readObjectFiles } from '../object-files.ts'
import { labelOf, type PhysicalTable } from '../physical/model.ts'
import type { RelationRow } from '../physical/queries.ts'
import { readPhysicalSchema } from '../physical/read.ts'
import { stampFinder } from './conventions.ts'
import { describeObject, type Candidate, type Survey, candidateOf } from './describe-table.ts'
import { formatObjectFile, JsonText } from './json-text.ts'
import { mergeInto } from './merge.ts'
import { nameObject } from './names.ts'
import { notesOnColumns, notesOnLostOptions, notesOnTable } from './notes.ts'
import {
  checkSelection,
  mayBeObject,
  type Selection,
  selector,
  whyUnusable,
  withoutEngineTables,
} from './selection.ts'

export interface IntrospectedObject {
  readonly name: string
  /** As `schema.table`. */
  readonly table: string
  readonly file: string
  readonly status: 'created' | 'updated' | 'unchanged'
  /** What was added, and what its author should know. */
  readonly notes: readonly string[]
}

export interface Introspection {
  readonly objects: readonly IntrospectedObject[]
  readonly skipped: readonly { readonly table: string; readonly reason: string }[]
  /** The names of objects whose table this database does not have. */
  readonly tableless: readonly string[]
}

type Planned = IntrospectedObject & { readonly text: string }

/** Writes an object file for each selected table that has none, and adds what is new to the others. */
export async function introspect(
  db: Queryable,
  schemaDir: string,
  options: Selection & { readonly dryRun?: boolean },
): Promise<Introspection> {
  const files = await withoutProblems((problems) => readObjectFiles(schemaDir, problems))

  const relations: RelationRow[] = []
  const isSelected = selector(options)
  const physical = await readPhysicalSchema(db, (relation) => {
    relations.push(relation)
    return (mayBeObject(relation) && isSelected(relation)) || files.some((file) => namesTable(file, relation))
  })
  throwIfProblems(checkSelection(options, relations, physical.schemas))
  const selected = withoutEngineTables(relations).filter(
    (relation) => mayBeObject(relation) && isSelected(relation),
  )
  const reasons = new Map(selected.map((relation) => [labelOf(relation), whyUnusable(relation)]))
  for (const table of physical.tables) {
    if (table.columns.length === 0 && reasons.has(labelOf(table)))
      reasons.set(labelOf(table), 'it has no columns')
  }
  const isTaken = (table: PhysicalTable) => reasons.has(labelOf(table)) && !reasons.get(labelOf(table))

  const survey: Survey = {
    candidates: nameCandidates(physical.tables, files, isTaken),
    references: Map.groupBy(physical.foreignKeys, (key) => key.child),
    stampOf: await stampFinder(db),
  }
  const planned = [...survey.candidates.values()]
    .filter(({ table }) => isTaken(table))
    .map((candidate) =>
      candidate.file ? update(candidate, candidate.file, survey) : create(candidate, schemaDir, survey),
    )
    .sort((a, b) => (a.name < b.name ? -1 : 1))
  if (!options.dryRun) planned.filter(({ status }) => status !== 'unchanged').forEach(save)
  return {
    objects: planned.map(({ text: _text, ...object }) => object),
    skipped: [...reasons].flatMap(([table, reason]) => (reason ? { table, reason } : [])),
    tableless: files
      .filter((file) => !relations.some((relation) => namesTable(file, relation)))
      .map(({ name }) => name),
  }
}

function nameCandidates(
  tables: readonly PhysicalTable[],
  files: readonly ObjectFile[],
  isTaken: (table: PhysicalTable) => boolean,
): Map<PhysicalTable, Candidate> {
  // In lower case, since folders that differ only in case are one folder on macOS and Windows.
  const taken = new Set(
    files.flatMap(({ name, file }) => [name.toLowerCase(), basename(dirname(file)).toLowerCase()]),
  )
  const candidates = new Map<PhysicalTable, Candidate>()
  // If two tables want the same object name, the table that an unqualified SQL name finds gets it.
  const rank = ({ visible, name }: PhysicalTable) => (visible ? 0 : 2) + (/^[a-z0-9_]+$/.test(name) ? 0 : 1)
  for (const table of tables.toSorted((a, b) => rank(a) - rank(b))) {
    const file = files.find((each) => namesTable(each, table))
    if (!file && !isTaken(table)) continue
    candidates.set(table, candidateOf(file?.name ?? nameObject(table, taken), table, file, isTaken(table)))
  }
  return candidates
}

function create(candidate: Candidate, schemaDir: string, survey: Survey): Planned {
  const { name, table } = candidate
  return {
    name,
    table: labelOf(table),
    file: join(schemaDir, 'objects', name, 'schema.json'),
    status: 'created',
    notes: [...notesOnTable(candidate, survey), ...notesOnColumns(candidate, survey)],
    text: formatObjectFile(describeObject(candidate, survey)),
  }
}

function update(candidate: Candidate, file: ObjectFile, survey: Survey): Planned {
  const json = new JsonText(decodeFile(readFileSync(file.file)))
  const changes = mergeInto(json, file, candidate, survey)
  const gone = file.fields.filter(
    (field) => !candidate.table.columns.some(({ name }) => name === field.column),
  )
  return {
    name: candidate.name,
    table: labelOf(candidate.table),
    file: file.file,
    status: changes.length > 0 ? 'updated' : 'unchanged',
    notes: [
      ...changes,
      ...notesOnColumns(candidate, survey),
      ...gone.map(({ name }) => `kept ${name}, though the table has no such column`),
      ...notesOnLostOptions(file, candidate),
    ],
    text: json.text,
  }
}

/** Writes through a rename, so that a crash or a watching server never sees half a file. */
function save({ file, text, status }: Planned): void {
  mkdirSync(dirname(file), { recursive: true })
  // A link stays a link, and a file keeps its mode.
  const target = status === 'updated' ? realpathSync(file) : file
  const draft = `${target}.${process.pid}`
  writeFileSync(draft, text)
  if (status === 'updated') chmodSync(draft, statSync(target).mode)
  renameSync(draft, target)
}
