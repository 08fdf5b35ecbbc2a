import type { Selection } from './selection.ts'
import { EVENT_COLUMNS, parseEvent } from './stored-event.ts'
import type { EventRow, Source, StoredEvent } from './stored-event.ts'

export interface ScanOptions {
  readonly order: 'newest' | 'oldest'
  /** Start past this event. */
  readonly pastId?: string | undefined
  readonly firstBatch?: number
}

const MAX_BATCH = 1_000
/** Up to this many ids, reading them in order is cheaper than using the BRIN index. */
const NEAR_IDS = 5_000n
/** In a smaller window the planner avoids the BRIN index even for a rare value, because it overestimates its cost. */
const MIN_WINDOW_IDS = 200_000n
const MAX_WINDOWS = 24n

/**
 * The selected events, a batch at a time.
 *
 * Reading by primary key is fastest when many events match, and the BRIN index when few do. The planner cannot tell
 * which holds in a given part of the audit. So the next few thousand ids are read in order, and if that does not
 * fill a batch, the rest are searched in windows of ids. A window also limits the cost where many events match.
 */
export async function* scanEvents(
  db: Source,
  selection: Selection,
  { order, pastId, firstBatch = MAX_BATCH }: ScanOptions,
): AsyncGenerator<StoredEvent[]> {
  const [bounds] = await db.query<{ low: string | null; high: string | null }>(
    `SELECT min(id) AS low, max(id) AS high FROM ${db.table('audit')}`,
  )
  if (!bounds?.low || !bounds.high) return
  let [low, high] = [BigInt(bounds.low), BigInt(bounds.high)]
  const windowIds = MIN_WINDOW_IDS + (high - low) / MAX_WINDOWS
  const newest = order === 'newest'
  const pass = (id: bigint) => {
    if (newest && id <= high) high = id - 1n
    if (!newest && id >= low) low = id + 1n
  }
  if (pastId !== undefined) pass(BigInt(pastId))

  let limit = firstBatch
  let near = true
  while (low <= high) {
    const wanted = selection.usesBtree ? high - low : near ? NEAR_IDS : windowIds
    const span = wanted < high - low ? wanted : high - low
    const [from, to] = newest ? [high - span, high] : [low, low + span]
    const events = await readWindow(db, selection, {
      from,
      to,
      limit,
      newest,
      inOrder: selection.usesBtree || near,
    })
    if (events.length > 0) yield events
    near = events.length === limit
    pass(near ? BigInt(events.at(-1)!.id) : newest ? from : to)
    if (near) limit = Math.min(limit * 4, MAX_BATCH)
  }
}

interface Window {
  readonly from: bigint
  readonly to: bigint
  readonly limit: number
  readonly newest: boolean
  readonly inOrder: boolean
}

async function readWindow(db: Source, selection: Selection, window: Window): Promise<StoredEvent[]> {
  const direction = window.newest ? 'DESC' : 'ASC'
  const { where, prefilter } = selection
  // Sorting by `id + 0` keeps the planner from reading the primary key in order.
  const selected = `(SELECT * FROM ${db.table('audit')} WHERE id BETWEEN ${window.from} AND ${window.to} AND ${where}) e`
  const rows = await db.query<EventRow>(
    `SELECT ${EVENT_COLUMNS} FROM ${db.table('audit')} WHERE id = ANY (ARRAY(
       SELECT e.id FROM ${[selected, ...(prefilter?.from ?? [])].join(', ')} WHERE ${prefilter?.where ?? 'true'}
       ORDER BY ${window.inOrder ? 'e.id' : 'e.id + 0'} ${direction} LIMIT ${window.limit}))
     ORDER BY id ${direction}`,
    selection.values,
    { unprepared: true },
  )
  return rows.map(parseEvent)
}
