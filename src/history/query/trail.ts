import { IS_ROW_SQL } from '../../audit/classify.ts'
import type { Trail } from '../../audit/selection.ts'
import type { Source } from '../../audit/stored-event.ts'
import type { Catalog, Column, Table, ValueType } from '../../catalog/model.ts'
import type { ChangeTarget } from '../../changes/change.ts'
import { textsSql } from '../../changes/images.ts'
import { hasIdSql, keyPartsSql, sameKeySql } from '../../changes/row-key-sql.ts'
import { hasOneSpelling, keyColumns, objectIdOf } from '../../changes/row-key.ts'
import type { Text } from '../../db/database.ts'
import { arrayText, quoteText } from '../../db/sql.ts'
import { isPadded } from '../../filter/values.ts'
import { recordedNames } from '../records.ts'

/** Whether a foreign key can give a table's rows other keys. The engine itself never changes one. */
function keyCanMove(table: Table, path: readonly Table[] = []): boolean {
  if (path.includes(table)) return false
  return table.references.some(({ columns, parent, parentColumns, onDelete, onUpdate }) => {
    if (!columns.some((column) => table.key.includes(column))) return false
    if (onDelete.startsWith('set')) return true
    if (onUpdate === 'no action' || onUpdate === 'restrict') return false
    const toKey = parentColumns.every((column) => parent.key.includes(column) && !column.generated)
    return !toKey || keyCanMove(parent, [...path, table])
  })
}

/** The condition that the event `alias` wrote to a key, and each part of the key that it left the row with. */
export function newKeySql(key: readonly Column[], alias: string): { written: string; parts: string[] } {
  const old = keyPartsSql(key, `${alias}.object_id`)
  const names = key.map(({ name }) => quoteText(name))
  return {
    written: `(${alias}.action = 'update' AND ${alias}.changes ?| ARRAY[${names.join(', ')}])`,
    parts: key.map(({ type }, at) => `coalesce((${alias}.changes->>${names[at]})::${type.sql}, ${old[at]})`),
  }
}

/** Whether PostgreSQL writes equal values alike, however they were given. */
function isStoredAlike(type: ValueType): boolean {
  const stored = type.element ?? type
  return (
    hasOneSpelling(stored) || ['timestamp', 'timestamptz', 'binary'].includes(stored.kind) || isPadded(stored)
  )
}

/** Equal decimals differ only in trailing zeros, so they stand together in the index. */
function nearbySql([column, ...others]: readonly Column[]): string {
  if (column?.type.kind !== 'decimal' || others.length > 0) return 'true'
  const shortest = 'trim_scale($2::text::numeric)::text'
  return `object_id BETWEEN ${shortest} AND ${shortest} || CASE WHEN strpos(${shortest}, '.') > 0 THEN '1' ELSE '/' END`
}

/** The key as its row has it now. Only the table knows of a case-blind collation, or of a row with no events yet. */
async function storedSpelling(db: Source, target: ChangeTarget, objectId: string): Promise<string[]> {
  const { table, object } = target
  const key = keyColumns(target)
  const mayDiffer = key.some(({ type }) => type.kind === 'string' || !isStoredAlike(type))
  if (!mayDiffer || !object || object.readOnly || table.missing || key.some(({ missing }) => missing))
    return []
  const rows = await db.query<{ key: string }>(
    `SELECT to_json(${textsSql(key, 't')}) AS key FROM ${table.sql} t WHERE ${hasIdSql(key, 't', '$1::text')}`,
    [objectId],
  )
  return rows.flatMap((row) => objectIdOf(JSON.parse(row.key) as Text[]) ?? [])
}

/**
 * Where the audit holds a record: under each spelling of its key (`Bob` and `bob` in `citext`, `1` and `1.0`), and in
 * the events that moved a row to that key. With `calls`, also under the spellings that callers used.
 */
export async function trailOf(
  db: Source,
  catalog: Catalog,
  target: ChangeTarget | undefined,
  objectId: string,
  calls = false,
): Promise<Trail> {
  const key = target ? keyColumns(target) : []
  if (!target || key.length === 0) return { objectIds: [objectId], arrivals: [] }
  const wanted = keyPartsSql(key, '$2::text')
  // CASE keeps the casts from the events of other objects.
  const find = async (what: string, condition: string, parts: readonly string[]) => {
    const among = `object = ANY ($1::text[]) AND ${condition}`
    const rows = await db.query<{ found: Text }>(
      `SELECT DISTINCT ${what} AS found FROM ${db.table('audit')} e
       WHERE ${among} AND CASE WHEN ${among} THEN ${sameKeySql(key, parts, wanted)} END`,
      [arrayText(recordedNames(catalog, target)), objectId],
      { unprepared: true },
    )
    return rows.flatMap(({ found }) => found ?? [])
  }

  // Only PostgreSQL can check a type that is carried as text, so the id of a refused call may not be one.
  const checked = key.every(({ type }) => (type.element ?? type).kind !== 'other' && !type.element)
  const holders = calls ? (checked ? 'true' : 'error_code IS NULL') : `${IS_ROW_SQL} AND ${nearbySql(key)}`
  const alike = key.every(({ type }) => (calls ? hasOneSpelling(type) : isStoredAlike(type)))
  const spellings = alike ? [] : await find('object_id', holders, keyPartsSql(key, 'object_id'))
  const { written, parts } = newKeySql(key, 'e')
  return {
    objectIds: [...new Set([objectId, ...spellings, ...(await storedSpelling(db, target, objectId))])],
    arrivals: keyCanMove(target.table) ? await find('id', written, parts) : [],
  }
}
