import type { Caller } from './identity.ts'
import type { Page } from './data.ts'
import type { NodeData, StateNode, Usage } from './agent-graph.ts'
import type { CallOutcome, CallRequest } from './executor.ts'
import type { ToolDefinition } from './tool.ts'

/** `paused` waits for an approval, and `limited` has met a step, token or time limit. */
export type RunStatus = 'running' | 'completed' | 'paused' | 'limited' | 'aborted' | 'failed'

interface RunSummary {
  readonly model: string
  readonly steps: number
  readonly calls: number
  readonly usage: Usage
  readonly errorCode?: string
}

/** What an Agent tells its engine after each step. */
export interface RunUpdate {
  readonly runId: string
  readonly status: RunStatus
  readonly summary: RunSummary
  /** The position of the run's goal in the Agent's graph. */
  readonly goalPosition: number
  /** The position of `nodes[0]`. What is stored from there on is replaced. */
  readonly from: number
  readonly nodes: readonly StateNode[]
}

/** An Agent's connection to an engine, bound to one subject. */
export interface EngineLink {
  call(
    tool: string,
    args: unknown,
    options: Pick<CallRequest, 'runId' | 'idempotencyKey' | 'signal' | 'onProgress'>,
  ): Promise<CallOutcome>
  record(update: RunUpdate): Promise<void>
}

// A registered symbol, since a project's config may import a second copy of this package.
export const ENGINE_LINK = Symbol.for('toolweave.EngineLink')

/** One of an engine's tools, bound to a subject. */
export interface GovernedTool extends ToolDefinition {
  /**
   * Records the original name and handler. An Agent calls the link directly, so it must detect a replaced
   * handler.
   */
  readonly [ENGINE_LINK]: { readonly link: EngineLink; readonly name: string; readonly handler: unknown }
}

export interface StoredRun extends RunSummary {
  readonly runId: string
  readonly status: RunStatus
  /** Null where it was erased, because the run wrote a field that is kept out of the audit. */
  readonly goal: string | null
  readonly subjectId: string
  readonly actorId: string
  readonly startedAt: string
  readonly updatedAt: string
}

/** A stored node has no arguments or result. Those are in the audit, where the reader's grants apply. */
export interface StoredNode {
  /** Its position in the run. A content hash would let a reader confirm a guess at a hidden result. */
  readonly id: number
  readonly kind: NodeData['kind']
  readonly parents: readonly number[]
  readonly at: string
  /** The text of a goal. The text of a step or an answer is given only to the run's own subject. */
  readonly text?: string
  /** The node has text that was not stored, or that this reader may not see. */
  readonly withheld?: true
  readonly usage?: Usage
  readonly tool?: string
  /** The state of a call node. */
  readonly outcome?: 'open' | 'held' | 'ok' | 'error'
  /** The engine's call. On a call node, its latest attempt. */
  readonly callId?: string
  readonly approvalKey?: string
  readonly errorCode?: string
}

export interface StoredRunGraph extends StoredRun {
  readonly nodes: readonly StoredNode[]
}

export interface RunQuery {
  readonly status?: RunStatus
  readonly subject?: string
  readonly limit?: number
  readonly cursor?: string
}

/** Agent runs, kept for people to look at. A run resumes from its state, never from here. */
export interface RunStore {
  save(caller: Caller, update: RunUpdate): Promise<void>
  /** Newest first: the tenant's runs for a reader of the audit, and their own for anyone else. */
  list(caller: Caller, query?: RunQuery): Promise<Page<StoredRun>>
  get(caller: Caller, runId: string): Promise<StoredRunGraph | null>
  /** Erases a run's graph and words. Its audit events stay. */
  delete(runId: string): Promise<boolean>
  /** Erases the runs that were last active before a time, and counts them. */
  prune(before: string | Date): Promise<number>
}
