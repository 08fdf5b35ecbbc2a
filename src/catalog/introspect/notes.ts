import type { ObjectFile } from '../files/declaration.ts'
import { isWritable, labelOf } from '../physical/model.ts'
import { looksSecret } from './conventions.ts'
import { optionsOf } from './describe-column.ts'
import type { Candidate, Survey } from './describe-table.ts'

export function notesOnTable({ table, key }: Candidate, { references, candidates }: Survey): string[] {
  const notes: string[] = []
  if (!isWritable(table)) notes.push('read-only: it is a view')
  else if (key.length === 0) notes.push('read-only: it has no key')
  if (table.columns.some((column) => key.includes(column.name) && looksSecret(table, column))) {
    notes.push('granted to nobody: its key looks like a secret')
  }
  for (const { columns, parent, lifted } of references.get(table) ?? []) {
    const from = columns.join(', ')
    if (columns.length > 1) notes.push(`no relation for (${from}): a relation has one field`)
    else if (!candidates.has(parent)) notes.push(`no relation for ${from}: ${labelOf(parent)} is no object`)
    else if (lifted) notes.push(`lifted the foreign key on ${from} from its partitions`)
  }
  return notes
}

/** A label that was renamed stays in the file, where it stops the engine from starting. */
export function notesOnLostOptions({ fields }: ObjectFile, { table }: Candidate): string[] {
  return fields.flatMap(({ name, column, options = [] }) => {
    const type = table.columns.find((each) => each.name === column)?.type
    const lost = options.filter((option) => type && optionsOf(type)?.includes(option) === false)
    return lost.length > 0
      ? `remove ${lost.join(', ')} from the options of ${name}: its type has no such value`
      : []
  })
}

export function notesOnColumns({ table, key, file, fieldNames }: Candidate, { stampOf }: Survey): string[] {
  return table.columns.flatMap((column) => {
    const name = fieldNames.get(column.name)
    if (name === undefined || file?.fields.some((field) => field.name === name)) return []
    if (looksSecret(table, column) && !key.includes(column.name)) {
      return `excluded ${name} and omitted it from the audit: it looks like a secret`
    }
    const stamp = isWritable(table) && stampOf(table, column)
    if (stamp) return `stamps ${name} on ${stamp}`
    return name === column.name ? [] : `column "${column.name}" is the field ${name}`
  })
}
