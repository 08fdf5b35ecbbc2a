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

/** An engine, as an Agent reaches it for one subject. */
export interface EngineLink {
  call(
    tool: string,
    args: unknown,
    options: Pick<CallRequest, 'runId' | 'idempotencyKey' | 'signal' | 'onProgress'>,
  ): Promise<CallOutcome>
  record(update: RunUpdate): Promise<void>
}

// Registered, since a project's config may import a second copy of this package.
export const ENGINE_LINK = Symbol.for('toolweave.EngineLink')

/** One of an engine's tools, bound to a subject. */
export interface GovernedTool extends ToolDefinition {
  /** With the name and handler as they were made: an Agent goes by the link, and would skip a wrapped handler. */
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

/** A stored node has no arguments and no result: the audit has those, behind the reader's own grants. */
export interface StoredNode {
  /** Its position in the run. A content address would let a reader confirm a guess at a result. */
  readonly id: number
  readonly kind: NodeData['kind']
  readonly parents: readonly number[]
  readonly at: string
  /** The goal; and the words of a step or an answer, for the run's own subject. */
  readonly text?: string
  /** The node has words that were not stored, or that this reader may not see. */
  readonly withheld?: true
  readonly usage?: Usage
  readonly tool?: string
  /** On a call: how it stands. */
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
