import type { Actor } from '../contract/identity.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Mask } from '../contract/policy.ts'
import type { RecordedVerdict } from '../contract/tool.ts'

/** A row as `{ column: text or null }`: unlike `to_jsonb(row)`, this keeps every value exactly. */
export type RowImage = Readonly<Record<string, string | null>>

/** What all events of one call share. */
export interface EventOrigin {
  readonly callId: string
  readonly runId: string | undefined
  readonly actorType: Actor['type']
  readonly actorId: string
  readonly subjectId: string | undefined
  readonly tenantId: string | undefined
}

/** `meta` of a call's event. */
export interface CallMeta {
  /** Must be the first key, and no other event's `meta` may start with it: that is how `verify` knows a call. */
  readonly tool: string
  readonly args?: JsonObject
  /** The subject at the time of the call, for backtests. Its id and tenant are in the event's columns. */
  readonly subject?: {
    readonly roles: readonly string[]
    readonly teamId?: string
    readonly attributes?: object
  }
  readonly actorLabel?: string
  readonly onBehalfOf?: string
  readonly delegated?: true
  readonly apiKeyId?: string
  readonly clientId?: string
  /** What the policies decided. A policy that simply allowed the call is left out. */
  readonly verdicts?: readonly RecordedVerdict[]
  /** The merged mask that the caller's result went through. */
  readonly mask?: Mask
  readonly approvalKey?: string
  readonly approvedBy?: string
  readonly dryRun?: true
  /** The earlier call whose stored result this call was given. */
  readonly repeatOf?: string
  readonly undoable?: false
  /** The names of the jobs that the call enqueued. */
  readonly jobs?: readonly string[]
  readonly notes?: JsonObject
  /** How many refusals this event stands for, when `FloodCounter` has merged them. */
  readonly count?: number
}

/** `meta` of a row's event; null if neither member applies. */
export interface RowMeta {
  readonly cascade?: true
  readonly cause?: 'hook'
  /** In a call of several steps: which one made the change. */
  readonly step?: number
  /** Columns that were written, but are marked `"audit": "omit"`. */
  readonly omitted?: readonly string[]
}

export interface NewEvent {
  /** Set on a call's own event, whose `meta` is a `CallMeta`. Any other event is known by its action. */
  readonly kind?: 'call'
  readonly origin: EventOrigin
  readonly action: string
  /** The object's name, or the table's label. */
  readonly object?: string | undefined
  /** The key's text, or a JSON array of the texts when it has several columns. */
  readonly objectId?: string | undefined
  /** The written columns: for a create, the whole row. */
  readonly changes?: RowImage | undefined
  readonly before?: RowImage | undefined
  readonly after?: RowImage | undefined
  /** Present for a refusal or a failure. */
  readonly errorCode?: string | undefined
  readonly meta?: object | undefined
}
