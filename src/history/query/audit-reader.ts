import { scanEvents, type ScanOptions } from '../../audit/scan.ts'
import { type EventFilter, type ReaderBounds, selectEvents, type Selection } from '../../audit/selection.ts'
import { callStats, sealStatus } from '../../audit/stats.ts'
import type { Source } from '../../audit/stored-event.ts'
import { parseTime } from '../../audit/time.ts'
import type { Catalog, DataObject } from '../../catalog/model.ts'
import { type ChangeTarget, targetNamed, targetOf } from '../../changes/change.ts'
import { decodeFields } from '../../changes/decode.ts'
import type { AuditFilter, AuditReader, StatsQuery } from '../../contract/audit-api.ts'
import type { AuditEvent, AuditPage, AuditQuery } from '../../contract/audit.ts'
import type { Settings } from '../../contract/config.ts'
import type { RecordId, Row } from '../../contract/data.ts'
import { EngineError, invalidRequest } from '../../contract/errors.ts'
import { type Viewer, viewNamed } from '../../grants/viewer.ts'
import { hasAnyRole } from '../../util/identity.ts'
import { suggestName } from '../../util/suggest-name.ts'
import { decodeEvent, decodeRecorded } from '../../visibility/events/decode-event.ts'
import { shownFields } from '../../visibility/fields.ts'
import { currentRows, grantsOverPast } from '../../visibility/known-rows.ts'
import { objectIdFor, requireReplay } from '../records.ts'
import { readUndoings } from '../undo/undone.ts'
import { imageAsOf } from './as-of.ts'
import { locateRecord } from './locate-record.ts'
import { visibleEvents } from './visible-events.ts'

/** Reads the audit under the grants of `viewer`. With no viewer, as for a host, it shows everything. */
export class AuditLogReader implements AuditReader {
  readonly #db: Source
  readonly #catalog: Catalog
  readonly #settings: Settings
  readonly #viewer: Viewer | undefined
  readonly #bounds: ReaderBounds | undefined

  constructor(
    { db, catalog, settings }: { db: Source; catalog: Catalog; settings: Settings },
    viewer?: Viewer,
  ) {
    this.#db = db
    this.#catalog = catalog
    this.#settings = settings
    this.#viewer = viewer
    this.#bounds = viewer && {
      tenantId: viewer.subject.tenantId ?? null,
      subjectId: hasAnyRole(viewer.subject, settings.audit.readerRoles) ? undefined : viewer.subject.id,
      hiddenObjects: [...catalog.objects.values()]
        .filter((object) => !this.#reads(object))
        .map(({ name }) => name),
    }
  }

  async query({ limit, cursor, ...given }: AuditQuery = {}): Promise<AuditPage> {
    const size = this.#pageSize(limit)
    if (cursor !== undefined && !/^\d{1,18}$/.test(cursor)) {
      throw invalidRequest(
        'That is not a cursor of the audit.',
        'Send the "nextCursor" of the previous page.',
      )
    }
    const filter = await this.eventFilter(given)
    // An event whose object or id is hidden from the reader must not match a filter on it, which would reveal it.
    const stillMatches = ({ object, objectId }: AuditEvent) =>
      (filter.object === undefined || object !== null) && (filter.objectId === undefined || objectId !== null)
    const deadline = Date.now() + this.#settings.limits.callTimeoutMs
    const found: AuditEvent[] = []
    const scan = { order: 'newest', pastId: cursor, firstBatch: size + 1 } as const
    for await (const shown of this.#scan(selectEvents(filter, this.#bounds), scan)) {
      found.push(...shown.filter(stillMatches))
      if (found.length > size) break
      if (Date.now() < deadline) continue
      throw new EngineError('data.timeout', {
        message: 'Searching the audit took too long (limits.callTimeoutMs).',
        hint: 'Narrow it with "from" and "to", or another filter.',
      })
    }
    const rows = await this.#markUndone(found.slice(0, size))
    return found.length > size ? { rows, nextCursor: rows.at(-1)!.id } : { rows }
  }

  async history(object: string, id: RecordId, { limit, cursor }: Pick<AuditQuery, 'limit' | 'cursor'> = {}) {
    const objectId = await objectIdFor(this.#db, this.target(object), id)
    return this.query({ object, objectId, kind: 'row', limit, cursor })
  }

  async asOf(name: string, id: RecordId, at: string | Date): Promise<Row | null> {
    requireReplay({ settings: this.#settings })
    if (this.#bounds?.subjectId !== undefined) {
      throw new EngineError('auth.forbidden', {
        message:
          "A record's past holds other people's changes, so it needs one of subsystems.audit.readerRoles.",
      })
    }
    const time = parseTime(at, 'time')
    const target = this.target(name)
    const { object } = target
    if (!object?.key.length) throw invalidRequest(`${name} is not an object with a key.`)
    const objectId = await objectIdFor(this.#db, target, id)
    const image = await imageAsOf(this.#db, this.#catalog, object, { objectId, time })
    if (image === null) return null
    if (this.#viewer) {
      const judged = image ?? (await currentRows(this.#db, object, [objectId])).get(objectId)
      const [grants = []] = judged ? await grantsOverPast(this.#db, this.#viewer, object, [judged]) : []
      if (!grants.some(({ read }) => read)) return null
      if (image) return decodeFields(shownFields(object, grants), image)
    }
    if (image) return decodeRecorded(target, image)
    throw new EngineError('replay.notFound', {
      message: 'The record is not known as it was then: replay was off, or its values have been redacted.',
    })
  }

  stats(query: StatsQuery = {}) {
    return callStats(this.#db, query, this.#bounds)
  }

  sealStatus() {
    return sealStatus(this.#db)
  }

  /** Looks up an object that the reader may see. A host may also name a table that only cascades reach. */
  target(name: string): ChangeTarget {
    if (this.#viewer) return targetOf(viewNamed(this.#viewer, name).object)
    const target = targetNamed(this.#catalog, name)
    if (target) return target
    throw new EngineError('data.unknownObject', {
      message: `There is no object "${String(name).slice(0, 200)}".`,
      hint: suggestName(String(name), this.#catalog.objects.keys()),
    })
  }

  async eventFilter({ objectId, ...filter }: AuditFilter): Promise<EventFilter> {
    if (objectId === undefined) return filter
    const target = targetNamed(this.#catalog, filter.object ?? null)
    const known = !this.#viewer || (target?.object && this.#reads(target.object))
    const keyed = known ? target : undefined
    const id = await objectIdFor(this.#db, keyed, objectId)
    return {
      ...filter,
      objectId: await locateRecord(this.#db, this.#catalog, keyed, id, filter.kind === 'call'),
    }
  }

  async *#scan(selection: Selection, scan: ScanOptions): AsyncGenerator<AuditEvent[]> {
    if (this.#viewer) return yield* visibleEvents(this.#db, this.#viewer, selection, scan)
    for await (const events of scanEvents(this.#db, selection, scan))
      yield events.map((event) => decodeEvent(this.#catalog, event))
  }

  #reads(object: DataObject): boolean {
    return this.#viewer?.profile.view(object)?.readable === true
  }

  #pageSize(limit: number | undefined): number {
    const { defaultPageRows, maxPageRows } = this.#settings.limits
    if (limit === undefined) return defaultPageRows
    if (!Number.isInteger(limit) || limit < 1)
      throw invalidRequest('"limit" must be a whole number, 1 or more.')
    if (limit <= maxPageRows) return limit
    throw new EngineError('limit.exceeded', {
      message: `A page holds at most ${maxPageRows} events (limits.maxPageRows).`,
      hint: 'Ask for fewer, and follow "nextCursor".',
    })
  }

  async #markUndone(events: AuditEvent[]): Promise<AuditEvent[]> {
    const ran = (event: AuditEvent) => event.meta?.outcome === 'allowed'
    if (!events.some(ran)) return events
    const undoings = await readUndoings(
      this.#db,
      events.filter(ran).map(({ callId }) => callId),
    )
    return events.map((event) => {
      const [undoneBy] = ran(event) ? undoings.undoneBy(event.callId) : []
      return undoneBy ? { ...event, meta: { ...event.meta, undoneBy } } : event
    })
  }
}
