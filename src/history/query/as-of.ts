import { IS_ROW_SQL } from '../../audit/classify.ts'
import type { RowImage } from '../../audit/event.ts'
import { latestPruning } from '../../audit/maintenance.ts'
import { locationSql } from '../../audit/selection.ts'
import { EVENT_COLUMNS, type EventRow, parseEvent, type Source } from '../../audit/stored-event.ts'
import type { Catalog, DataObject } from '../../catalog/model.ts'
import { targetOf } from '../../changes/change.ts'
import { rowChangeOf } from '../../changes/events.ts'
import { movesKey } from '../../changes/row-key.ts'
import { EngineError } from '../../contract/errors.ts'
import { arrayText } from '../../db/sql.ts'
import { currentRows } from '../../visibility/known-rows.ts'
import { recordedNames } from '../records.ts'
import { locateRecord } from './locate-record.ts'

/**
 * A row at `time`: the `after` of its last change by then, or the `before` of its next change, or else the row as it
 * is now. Null if the row did not exist, and undefined if its values were not recorded.
 */
export async function imageAsOf(
  db: Source,
  catalog: Catalog,
  object: DataObject,
  { objectId, time }: { readonly objectId: string; readonly time: string },
): Promise<RowImage | null | undefined> {
  const pruning = await latestPruning(db)
  if (pruning && time < pruning.before) {
    throw new EngineError('replay.notFound', {
      message: `The audit has been pruned up to ${pruning.before}.`,
      hint: 'Ask for a later time.',
    })
  }
  // Read the current row first. If it changes meanwhile, the queries below find that change's event.
  const current = (await currentRows(db, object, [objectId])).get(objectId)
  const target = targetOf(object)
  const location = await locateRecord(db, catalog, target, objectId)
  const nearest = async (comparison: string, direction: string) => {
    const values = [arrayText(recordedNames(catalog, target)), time]
    const ofRecord = locationSql(location, (value) => `$${values.push(value)}`)
    const [row] = await db.query<EventRow>(
      `SELECT ${EVENT_COLUMNS} FROM unnest($1::text[]) name, LATERAL (
         SELECT * FROM ${db.table('audit')} WHERE object = name AND ${ofRecord} AND ${IS_ROW_SQL}
           AND ts ${comparison} $2 ORDER BY id ${direction} LIMIT 1) event
       ORDER BY id ${direction} LIMIT 1`,
      values,
    )
    if (!row) return undefined
    const change = rowChangeOf(target, parseEvent(row))
    const left = movesKey(change) && !location.keyChangeIds.includes(row.id)
    return {
      before:
        change.operation === 'create' || !location.objectIds.includes(row.objectId!)
          ? null
          : (change.before ?? undefined),
      after: change.operation === 'delete' || left ? null : (change.after ?? undefined),
    }
  }
  const last = await nearest('<=', 'DESC')
  if (last?.after !== undefined) return last.after
  const next = await nearest('>', 'ASC')
  return next ? next.before : (current ?? null)
}
