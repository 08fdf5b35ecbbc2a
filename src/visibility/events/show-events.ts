import type { Viewer } from '../../grants/viewer.ts'
import { IS_CALL_SQL, IS_ROW_SQL } from '../../audit/classify.ts'
import { isRowEvent, readCalls, type Source, type StoredEvent } from '../../audit/stored-event.ts'
import type { AuditEvent } from '../../contract/audit.ts'
import { isObject } from '../../util/json.ts'
import { replaceUnder } from '../masked-keys.ts'
import type { Mask } from '../../contract/policy.ts'
import { blindnessTo, showCall } from './call-visibility.ts'
import { presentEvent, type Shown } from './decode-event.ts'
import { judgeRows, showRowEvent } from './row-visibility.ts'

/** Past this many row events, the calls that they belong to are taken to be out of sight. */
const MAX_JUDGED_ROWS = 20_000

/** Events of the viewer's tenant as the viewer's grants show them. A row event out of their scope is left out. */
export async function showEvents(
  db: Source,
  viewer: Viewer,
  events: readonly StoredEvent[],
): Promise<AuditEvent[]> {
  const { objects } = viewer.profile.rules.catalog
  const isOwn = (event: StoredEvent) => event.subjectId === viewer.subject.id
  const isOfObject = (event: StoredEvent) => objects.has(event.object ?? '')
  const rows = events.filter(isRowEvent)
  const blindness = new Map(
    events
      .filter((event) => !isRowEvent(event) && !isOwn(event))
      .map((event) => [event, blindnessTo(viewer, event)]),
  )
  const doubtful = [...blindness].filter(([, { rows }]) => rows).map(([event]) => event)
  // A refused call names whatever id was sent, which may be no key at all.
  const ofRecords = doubtful.filter(
    ({ objectId, outcome }) => objectId !== null && outcome !== 'denied' && outcome !== 'failed',
  )
  const sights = await judgeRows(db, viewer, [...rows, ...ofRecords])
  const inSight = await callsInSight(db, viewer, [...doubtful, ...rows.filter((event) => !isOfObject(event))])
  const masks = await masksOf(db, rows.filter(isOwn))

  function show(event: StoredEvent): Shown | undefined {
    const { object, objectId, meta, callId } = event
    if (!isRowEvent(event)) {
      const blind = blindness.get(event)
      if (blind) return showCall(viewer, event, blind, inSight.get(callId) ?? sights.has(event))
      return masked({ object, objectId, meta }, meta?.mask)
    }
    // A table that is no object has no grants, so only the fact of its change can show.
    if (!isOfObject(event)) return inSight.get(callId) ? { object, meta } : undefined
    const sight = sights.get(event)
    return sight && masked(showRowEvent(event, sight), isOwn(event) && masks.get(callId))
  }

  function masked(shown: Shown, mask: unknown): Shown {
    if (!isObject(mask)) return shown
    const { objectId, changes, before, after, meta } = shown
    const hidesKey = objects.get(shown.object ?? '')?.key.some(({ name }) => Object.hasOwn(mask, name))
    return {
      ...shown,
      objectId: hidesKey ? null : objectId,
      changes: replaceUnder(changes, mask),
      before: replaceUnder(before, mask),
      after: replaceUnder(after, mask),
      meta: meta?.notes === undefined ? meta : { ...meta, notes: replaceUnder(meta.notes, mask) },
    }
  }

  return events.flatMap((event) => {
    const shown = show(event)
    return shown ? [presentEvent(event, shown)] : []
  })
}

/**
 * For each call of `events` that wrote rows of objects, whether the viewer read all of those, before and after.
 * Cascades do not count: no argument speaks of them, and the answer would tell of hidden ones.
 */
async function callsInSight(
  db: Source,
  viewer: Viewer,
  events: readonly StoredEvent[],
): Promise<Map<string, boolean>> {
  const { objects } = viewer.profile.rules.catalog
  const callIds = events.map((event) => event.callId)
  const found = await readCalls(db, callIds, { where: IS_ROW_SQL, limit: MAX_JUDGED_ROWS + 1 })
  if (found.length > MAX_JUDGED_ROWS) return new Map(callIds.map((callId) => [callId, false]))
  const rows = found.filter((event) => objects.has(event.object ?? '') && !event.meta?.cascade)
  const sights = await judgeRows(db, viewer, rows)
  const inSight = new Map(rows.map((event) => [event.callId, true]))
  for (const event of rows) {
    const sight = sights.get(event)
    if (!sight?.before.length || !sight.after.length) inSight.set(event.callId, false)
  }
  return inSight
}

/** The mask that was in force in each of these events' calls. */
async function masksOf(db: Source, events: readonly StoredEvent[]): Promise<Map<string, Mask | undefined>> {
  const callIds = events.map((event) => event.callId)
  const calls = await readCalls(db, callIds, { where: IS_CALL_SQL })
  return new Map(calls.map(({ callId, meta }) => [callId, meta?.mask as Mask | undefined]))
}
