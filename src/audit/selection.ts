import { invalidRequest } from '../contract/errors.ts'
import type { AuditFilter } from '../contract/audit-api.ts'
import type { Text } from '../db/database.ts'
import { arrayText } from '../db/sql.ts'
import { suggestName } from '../util/suggest-name.ts'
import { IS_CALL_SQL, IS_ROW_SQL, isRowAction, OUTCOMES } from './classify.ts'
import { parseEnd, parseTime } from './time.ts'

/** How to find one record's events. */
export interface RecordLocation {
  /** Each spelling of the record's key, such as `Bob` and `bob` in `citext`. */
  readonly objectIds: readonly string[]
  /** The ids of updates that changed a row's key to this one. Their `object_id` is the old key. */
  readonly keyChangeIds: readonly string[]
}

/** A filter whose `objectId` has been looked up. */
export type EventFilter = {
  readonly [Name in Exclude<keyof AuditFilter, 'objectId'>]?: AuditFilter[Name] | undefined
} & { readonly objectId?: RecordLocation | undefined }

/** Limits a search to what a reader may see. Grants then hide more, event by event. */
export interface ReaderBounds {
  readonly tenantId: string | null
  /** Only this subject's events. */
  readonly subjectId?: string | undefined
  /** No row events of these objects. */
  readonly hiddenObjects?: readonly string[]
}

/** A condition on events, with its values from `$1` on. */
export interface Selection {
  readonly where: string
  readonly values: readonly Text[]
  /** Whether a B-tree index finds these events, as it does for a call, a run or a record. */
  readonly usesBtree: boolean
  /** A further condition on each event `e`, with the items that it adds to the FROM list. */
  readonly prefilter?: { readonly from: readonly string[]; readonly where: string }
}

const COLUMNS = {
  object: 'object',
  runId: 'run_id',
  actor: 'actor_id',
  subject: 'subject_id',
  action: 'action',
  tool: 'tool',
  outcome: 'outcome',
} as const

const FILTER_NAMES = [...Object.keys(COLUMNS), 'objectId', 'callId', 'kind', 'from', 'to']
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i

/** Checks a caller's filter and turns it into SQL. `from` and `to` are both inclusive. */
export function selectEvents(filter: EventFilter, bounds?: ReaderBounds): Selection {
  checkFilter(filter)
  const values: string[] = []
  const bind = (value: string) => `$${values.push(value)}`
  const conditions: string[] = []
  const { callId, from, to } = filter
  const kind = filter.kind ?? impliedKind(filter)

  for (const [name, column] of Object.entries(COLUMNS)) {
    const value = filter[name as keyof typeof COLUMNS]
    if (value !== undefined) conditions.push(value.includes('\0') ? 'false' : `${column} = ${bind(value)}`)
  }
  if (filter.objectId) conditions.push(locationSql(filter.objectId, bind))
  if (callId !== undefined) conditions.push(UUID.test(callId) ? `call_id = ${bind(callId)}` : 'false')
  if (from !== undefined) conditions.push(`ts >= ${bind(parseTime(from, 'from'))}`)
  if (to !== undefined) conditions.push(`ts <= ${bind(parseEnd(to))}`)
  if (kind === 'row') conditions.push(IS_ROW_SQL)
  if (kind === 'call') conditions.push(IS_CALL_SQL)

  if (bounds) {
    conditions.push(bounds.tenantId === null ? 'tenant_id IS NULL' : `tenant_id = ${bind(bounds.tenantId)}`)
    if (bounds.subjectId !== undefined) conditions.push(`subject_id = ${bind(bounds.subjectId)}`)
    if (bounds.hiddenObjects?.length) {
      conditions.push(`NOT (${IS_ROW_SQL} AND object = ANY (${bind(arrayText(bounds.hiddenObjects))}))`)
    }
  }
  const ofRecord = kind === 'row' && filter.object !== undefined && filter.objectId !== undefined
  return {
    where: conditions.join(' AND ') || 'true',
    values,
    usesBtree: ofRecord || callId !== undefined || filter.runId !== undefined,
  }
}

export function locationSql(
  { objectIds, keyChangeIds }: RecordLocation,
  bind: (value: string) => string,
): string {
  const ids = objectIds.filter((objectId) => !objectId.includes('\0'))
  const hasKey = ids.length > 0 ? `object_id IN (${ids.map(bind).join(', ')})` : 'false'
  return keyChangeIds.length > 0
    ? `(${hasKey} OR id = ANY (${bind(arrayText(keyChangeIds))}::bigint[]))`
    : hasKey
}

/** A filter by record means its row events, unless it also has a tool, an outcome or another action. */
function impliedKind({ objectId, tool, outcome, action }: EventFilter): 'row' | undefined {
  const rowAction = action === undefined || isRowAction(action)
  return objectId !== undefined && tool === undefined && outcome === undefined && rowAction
    ? 'row'
    : undefined
}

function checkFilter(filter: EventFilter): void {
  for (const [name, value] of Object.entries(filter)) {
    if (value === undefined) continue
    if (!FILTER_NAMES.includes(name)) {
      throw invalidRequest(
        `The audit has no filter "${name.slice(0, 100)}".`,
        suggestName(name, FILTER_NAMES),
      )
    }
    if (typeof value !== 'string' && !['objectId', 'from', 'to'].includes(name)) {
      throw invalidRequest(`"${name}" must be text.`)
    }
  }
  if (filter.kind !== undefined && filter.kind !== 'call' && filter.kind !== 'row') {
    throw invalidRequest('"kind" must be "call" or "row".')
  }
  if (filter.outcome !== undefined && !OUTCOMES.includes(filter.outcome)) {
    throw invalidRequest(`"outcome" must be one of: ${OUTCOMES.join(', ')}.`)
  }
}
