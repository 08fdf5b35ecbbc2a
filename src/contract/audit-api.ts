import type { AuditEvent, AuditPage, AuditQuery } from './audit.ts'
import type { Change, RecordId, Row } from './data.ts'
import type { HostCallOptions } from './executor.ts'
import type { Caller, HostActor, Principal } from './identity.ts'
import type { JsonObject } from './json.ts'
import type { Policy } from './policy.ts'
import type { Progress, RecordedVerdict } from './tool.ts'

export type Outcome = NonNullable<AuditQuery['outcome']>

export type AuditFilter = Omit<AuditQuery, 'limit' | 'cursor'>

export interface ReadOptions {
  /** Read as this subject would. Left out, a host sees everything. */
  readonly subject?: Principal
}

export interface StatsQuery extends Pick<AuditFilter, 'actor' | 'subject' | 'tool' | 'from' | 'to'> {
  /** A whole number of minutes, as milliseconds. By default, a round size that gives at most 60 buckets. */
  readonly bucketMs?: number
}

/** Calls by outcome, oldest bucket first, empty buckets included. The default range is the last 24 hours. */
export interface AuditStats {
  readonly bucketMs: number
  readonly buckets: readonly ({ readonly start: string } & Readonly<Record<Outcome, number>>)[]
  readonly totals: Readonly<Record<Outcome, number>>
}

export interface SealStatus {
  /** When the newest seal was made; null before the first. */
  readonly sealedAt: string | null
  /** The time of the oldest event that is not sealed yet; null when all are. */
  readonly unsealedSince: string | null
  /** The newest seal as a checkpoint; null before the first. */
  readonly checkpoint: string | null
}

/** The head of the chain. Keep `checkpoint` where the database's administrators cannot change it. */
export interface Checkpoint {
  /** `<seal>:<hash>`, as `verify` takes it. */
  readonly checkpoint: string
  readonly seal: number
  readonly lastEventId: string
  readonly hash: string
}

export interface Tampering {
  readonly kind: 'events' | 'seal' | 'redaction' | 'checkpoint'
  readonly message: string
  /** The event ids that can no longer be trusted. */
  readonly firstId: string
  readonly lastId: string
}

export interface Verification {
  readonly ok: boolean
  /** The first bad range, when `ok` is false. */
  readonly problem?: Tampering
  /** What was checked before any problem. */
  readonly seals: number
  readonly events: number
  readonly redactedEvents: number
  /** Events that are not sealed yet. */
  readonly unsealedEvents: number
  /** Events older than this were pruned. */
  readonly prunedBefore: string | null
}

export interface LongWork {
  readonly onProgress?: ((update: Progress) => void) | undefined
}

export interface VerifyOptions extends LongWork {
  readonly checkpoint?: string | Pick<Checkpoint, 'checkpoint'> | undefined
}

/** Who asks for a redaction or a pruning, and why: both are recorded. */
export interface Maintenance {
  readonly actor?: HostActor | undefined
  readonly reason?: string | undefined
}

export interface Redaction {
  readonly callId: string
  readonly events: number
  readonly approvals: number
  readonly storedResults: number
  /** Stored agent runs that lost their goal and the model's words. */
  readonly agentRuns: number
  /** Jobs that had been given up, and are now deleted. */
  readonly abandonedJobs: number
  /** Jobs that keep their payload until they have run. Redact again if one is given up. */
  readonly jobsStillDue: number
}

export interface PruneOptions extends Maintenance, LongWork {
  readonly before: string | Date
  /** Prune although the chain does not verify, which destroys the evidence of that. */
  readonly force?: boolean | undefined
}

export interface ExportOptions extends AuditFilter, LongWork {
  readonly format?: 'jsonl' | 'csv'
}

/** One of: a call, a run, or an actor with `from` and `to`. */
export interface UndoRequest {
  readonly callId?: string | undefined
  readonly runId?: string | undefined
  readonly actor?: string | undefined
  readonly from?: string | Date | undefined
  readonly to?: string | Date | undefined
  /** Undo calls that enqueued a job too, although the job cannot be taken back. */
  readonly force?: boolean | undefined
}

export interface UndoResult {
  /** The undo's own call, which can be undone in turn. */
  readonly callId: string
  readonly changes: readonly Change[]
  readonly warnings?: readonly string[]
  readonly dryRun?: true
  readonly verdict?: 'allow' | 'hold' | 'deny'
  readonly reason?: string
}

/** In the `conflicts` of a `replay.conflict` error. */
export interface UndoConflict {
  readonly object: string
  readonly id: RecordId | null
  readonly reason: 'changed' | 'deleted' | 'exists' | 'referenced' | 'orphaned'
  readonly fields?: readonly string[]
}

export interface BacktestRange
  extends Pick<AuditFilter, 'from' | 'to' | 'actor' | 'subject' | 'tool' | 'runId' | 'callId'>,
    LongWork {}

export interface BacktestCall extends Pick<AuditEvent, 'callId' | 'ts' | 'actorId' | 'subjectId'> {
  readonly tool: string
  readonly args: JsonObject | null
  /** What happened then. A call that ran on an approval counts as `held`. */
  readonly was: Outcome
}

export interface BacktestFinding extends BacktestCall {
  readonly now: Exclude<Outcome, 'failed'>
  readonly verdicts: readonly RecordedVerdict[]
}

export interface Backtest {
  readonly calls: number
  readonly unchanged: number
  /** Calls that the policies would now treat differently, oldest first. */
  readonly changed: readonly BacktestFinding[]
  readonly unjudged: readonly (BacktestCall & { readonly reason: string })[]
}

/** The audit as one reader may see it. An id is a `RecordId`, or an event's `objectId`. */
export interface AuditReader {
  /** Newest first. */
  query(query?: AuditQuery): Promise<AuditPage>
  /** A record's row events, newest first. */
  history(object: string, id: RecordId, page?: Pick<AuditQuery, 'limit' | 'cursor'>): Promise<AuditPage>
  /** The record at that time, or null if it did not exist. Needs replay. */
  asOf(object: string, id: RecordId, time: string | Date): Promise<Row | null>
  stats(query?: StatsQuery): Promise<AuditStats>
  sealStatus(): Promise<SealStatus>
}

/** `engine.audit`. Failures are thrown as `EngineError`. */
export interface AuditApi extends Pick<AuditReader, 'stats' | 'sealStatus'> {
  query(query?: AuditQuery, options?: ReadOptions): Promise<AuditPage>
  history(
    object: string,
    id: RecordId,
    options?: Pick<AuditQuery, 'limit' | 'cursor'> & ReadOptions,
  ): Promise<AuditPage>
  asOf(object: string, id: RecordId, time: string | Date, options?: ReadOptions): Promise<Row | null>
  /** The reads, as a network caller may see them. */
  as(caller: Caller): AuditReader
  /** Calls `undo_changes` for `subject`, under its grants and the policies. Text is a call's id. */
  undo(
    request: string | (UndoRequest & { readonly dryRun?: boolean }),
    options: HostCallOptions,
  ): Promise<UndoResult>
  verify(options?: VerifyOptions): Promise<Verification>
  /** Seals all unsealed events. */
  checkpoint(): Promise<Checkpoint>
  /** Pieces of text that end in a line break, oldest event first. */
  export(options?: ExportOptions): AsyncIterable<string>
  redact(object: string, id: RecordId, options?: Maintenance): Promise<Redaction>
  prune(options: PruneOptions): Promise<{ readonly events: number }>
  /** Judges recorded calls again. Nothing executes. */
  backtest(policies: readonly Policy[], range?: BacktestRange): Promise<Backtest>
}
