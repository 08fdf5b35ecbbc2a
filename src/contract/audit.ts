import type { Page, RecordId, Row } from './data.ts'
import type { JsonObject } from './json.ts'

/** An event, decoded for a reader. */
export interface AuditEvent {
  readonly id: string
  readonly ts: string
  readonly actorType: string
  readonly actorId: string
  readonly subjectId: string | null
  /** `create`, `update` or `delete` for a changed row; otherwise a label such as `mcp.tool.<name>`. */
  readonly action: string
  readonly object: string | null
  readonly objectId: string | null
  readonly changes: Row | null
  readonly before: Row | null
  readonly after: Row | null
  readonly isError: boolean
  readonly errorCode: string | null
  readonly meta: JsonObject | null
  readonly callId: string
  readonly runId: string | null
}

export interface AuditQuery {
  readonly object?: string
  readonly objectId?: RecordId
  readonly callId?: string
  readonly runId?: string
  readonly actor?: string
  readonly subject?: string
  readonly action?: string
  readonly tool?: string
  readonly kind?: 'call' | 'row'
  readonly outcome?: 'allowed' | 'held' | 'denied' | 'failed'
  readonly from?: string | Date
  readonly to?: string | Date
  readonly limit?: number
  readonly cursor?: string
}

export type AuditPage = Page<AuditEvent>
