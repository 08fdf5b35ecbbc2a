import { IS_ROW_SQL } from '../../audit/classify.ts'
import type { RecordLocation } from '../../audit/selection.ts'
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

/** Whether a foreign key's action can change the keys of a table's rows. The engine itself never updates a key. */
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

/** SQL for whether the event `alias` updated its row's key, and for each part of the new key. */
export function newKeySql(key: readonly Column[], alias: string): { written: string; parts: string[] } {
  const old = keyPartsSql(key, `${alias}.object_id`)
  const names = key.map(({ name }) => quoteText(name))
  return {
    written: `(${alias}.action = 'update' AND ${alias}.changes ?| ARRAY[${names.join(', ')}])`,
    parts: key.map(({ type }, at) => `coalesce((${alias}.changes->>${names[at]})::${type.sql}, ${old[at]})`),
  }
}

/** Whether PostgreSQL gives equal values of this type the same text, however they were written. */
function hasCanonicalText(type: ValueType): boolean {
  const stored = type.element ?? type
  return (
    hasOneSpelling(stored) || ['timestamp', 'timestamptz', 'binary'].includes(stored.kind) || isPadded(stored)
  )
}

/**
 * Narrows the search for a decimal key. Equal decimals differ only in trailing zeros, so they are adjacent in the
 * index.
 */
function decimalRangeSql([column, ...others]: readonly Column[]): string {
  if (column?.type.kind !== 'decimal' || others.length > 0) return 'true'
  const shortest = 'trim_scale($2::text::numeric)::text'
  return `object_id BETWEEN ${shortest} AND ${shortest} || CASE WHEN strpos(${shortest}, '.') > 0 THEN '1' ELSE '/' END`
}

/**
 * The key as the table spells it now. Events alone do not tell of a case-insensitive collation, or of a row with
 * no events.
 */
async function storedSpelling(db: Source, target: ChangeTarget, objectId: string): Promise<string[]> {
  const { table, object } = target
  const key = keyColumns(target)
  const mayDiffer = key.some(({ type }) => type.kind === 'string' || !hasCanonicalText(type))
  if (!mayDiffer || !object || object.readOnly || table.missing || key.some(({ missing }) => missing))
    return []
  const rows = await db.query<{ key: string }>(
    `SELECT to_json(${textsSql(key, 't')}) AS key FROM ${table.sql} t WHERE ${hasIdSql(key, 't', '$1::text')}`,
    [objectId],
  )
  return rows.flatMap((row) => objectIdOf(JSON.parse(row.key) as Text[]) ?? [])
}

/**
 * Finds each spelling of a record's key in the audit (`Bob` and `bob` in `citext`, `1` and `1.0`), and the updates
 * that changed a row's key to it. With `calls`, also the spellings that callers sent in their arguments.
 */
export async function locateRecord(
  db: Source,
  catalog: Catalog,
  target: ChangeTarget | undefined,
  objectId: string,
  calls = false,
): Promise<RecordLocation> {
  const key = target ? keyColumns(target) : []
  if (!target || key.length === 0) return { objectIds: [objectId], keyChangeIds: [] }
  const wanted = keyPartsSql(key, '$2::text')
  // CASE stops PostgreSQL from casting the ids of other objects' events, which could fail.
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

  // The engine cannot validate every type of key. For such a type, a refused call's id may fail the cast, so skip those.
  const checked = key.every(({ type }) => (type.element ?? type).kind !== 'other' && !type.element)
  const candidates = calls
    ? checked
      ? 'true'
      : 'error_code IS NULL'
    : `${IS_ROW_SQL} AND ${decimalRangeSql(key)}`
  const alike = key.every(({ type }) => (calls ? hasOneSpelling(type) : hasCanonicalText(type)))
  const spellings = alike ? [] : await find('object_id', candidates, keyPartsSql(key, 'object_id'))
  const { written, parts } = newKeySql(key, 'e')
  return {
    objectIds: [...new Set([objectId, ...spellings, ...(await storedSpelling(db, target, objectId))])],
    keyChangeIds: keyCanMove(target.table) ? await find('id', written, parts) : [],
  }
}
