import { DECLARED_TYPES, type FieldDeclaration } from '../files/declaration.ts'
import { typeNameOf } from '../introspect/describe-column.ts'
import { unseenOptions } from '../introspect/merge.ts'
import type { Placement } from '../layout.ts'
import type { ValueType } from '../model.ts'
import { isUniqueOver, isWritable, labelOf, type PhysicalColumn } from '../physical/model.ts'
import { builtinType } from '../values/builtin.ts'
import type { Finding } from './finding.ts'

/** Differences between an object file and its table. The catalog itself reports missing tables and columns. */
export function findDrift({ file, table, key }: Placement): Finding[] {
  const findings: Finding[] = []
  const warn = (place: string, message: string, fix: string) =>
    findings.push({ level: 'warning', file: file.file, place, message, fix })

  for (const column of table.columns.filter(({ missing }) => !missing)) {
    const field = file.fields.find((each) => each.column === column.name)
    if (field) {
      if (!fits(field, column.type)) {
        const message = `"${field.name}" is declared ${field.type}${field.array ? '[]' : ''}, but its column is ${column.typeSql}, which rules.`
        warn(`${field.place}.type`, message, `Write "type": "${typeNameOf(column.type)}".`)
      }
      const lacking = unseenOptions(field, column, file.seen)
      if (lacking.length > 0) {
        warn(
          `${field.place}.options`,
          `The database also allows ${lacking.join(', ')}.`,
          'Run `weave introspect`.',
        )
      }
    } else if (mustBeWritten(column) && file.grants.some((grant) => grant.create)) {
      const message = `Column "${column.name}" needs a value and has no field, so only a trigger can let a create succeed.`
      warn('fields', message, 'Add a field for it, or give the column a default.')
    } else if (!file.seen.columns.includes(column.name)) {
      const fix = 'Run `weave introspect` to add it, or list it in "seen.columns" to leave it out.'
      warn('fields', `Column "${column.name}" of ${labelOf(table)} has no field.`, fix)
    }
  }
  const keyColumns = key.map((field) => field.column)
  if (key.length > 0 && isWritable(table) && !isUniqueOver(table, keyColumns)) {
    const message = `No unique index stands behind the key (${keyColumns.join(', ')}), so an id may name several rows.`
    warn('fields', message, 'Add a unique index on those columns.')
  }
  if (table.rowSecurity) {
    const message = `Row-level security on ${labelOf(table)} hides rows from the engine, also those that a delete cascades to.`
    warn('table', message, 'Connect as a role with BYPASSRLS, unless that is what you want.')
  }
  return findings
}

function mustBeWritten({ nullable, defaultSql, generatedSql, identity }: PhysicalColumn): boolean {
  return !nullable && !defaultSql && !generatedSql && !identity
}

const TRAVELS_AS_TEXT = new Set(['string', 'enum', 'uuid', 'other'])

function fits({ type, array }: FieldDeclaration, actual: ValueType): boolean {
  if (type === 'relation' || type === 'other') return true
  if (array !== (actual.kind === 'array')) return false
  const declared = builtinType(DECLARED_TYPES[type])?.kind ?? 'other'
  const { kind } = actual.element ?? actual
  return declared === kind || (declared === 'string' && TRAVELS_AS_TEXT.has(kind))
}
