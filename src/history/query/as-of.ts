import { IS_ROW_SQL } from '../../audit/classify.ts'
import type { RowImage } from '../../audit/event.ts'
import { latestPruning } from '../../audit/maintenance.ts'
import { trailSql } from '../../audit/selection.ts'
import { EVENT_COLUMNS, type EventRow, parseEvent, type Source } from '../../audit/stored-event.ts'
import type { Catalog, DataObject } from '../../catalog/model.ts'
import { targetOf } from '../../changes/change.ts'
import { rowChangeOf } from '../../changes/events.ts'
import { movesKey } from '../../changes/row-key.ts'
import { EngineError } from '../../contract/errors.ts'
import { arrayText } from '../../db/sql.ts'
import { currentRows } from '../../visibility/known-rows.ts'
import { recordedNames } from '../records.ts'
import { trailOf } from './trail.ts'

/** A row as the last change up to `time` left it, or as the next one found it, or else as it is now. */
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
  // Read first: if the row changes meanwhile, its event is found below.
  const current = (await currentRows(db, object, [objectId])).get(objectId)
  const target = targetOf(object)
  const trail = await trailOf(db, catalog, target, objectId)
  const nearest = async (comparison: string, direction: string) => {
    const values = [arrayText(recordedNames(catalog, target)), time]
    const ofRecord = trailSql(trail, (value) => `$${values.push(value)}`)
    const [row] = await db.query<EventRow>(
      `SELECT ${EVENT_COLUMNS} FROM unnest($1::text[]) name, LATERAL (
         SELECT * FROM ${db.table('audit')} WHERE object = name AND ${ofRecord} AND ${IS_ROW_SQL}
           AND ts ${comparison} $2 ORDER BY id ${direction} LIMIT 1) event
       ORDER BY id ${direction} LIMIT 1`,
      values,
    )
    if (!row) return undefined
    const change = rowChangeOf(target, parseEvent(row))
    const left = movesKey(change) && !trail.arrivals.includes(row.id)
    return {
      before:
        change.operation === 'create' || !trail.objectIds.includes(row.objectId!)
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
