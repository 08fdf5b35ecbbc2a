import type { JsonObject } from './json.ts'
import type { ContentBlock } from './tool.ts'

export interface Usage {
  readonly inputTokens: number
  readonly outputTokens: number
  /** The part of `inputTokens` that the provider read from its cache. */
  readonly cachedInputTokens: number
  readonly totalTokens: number
}

/** Data that a provider needs back in later prompts, such as the signature of its reasoning. */
export type ProviderMetadata = Readonly<Record<string, JsonObject>>

/** One piece of a model's reply. A `call` marks the place of the step's next call node. */
export type StepPart =
  | { readonly type: 'text' | 'reasoning'; readonly text: string; readonly metadata?: ProviderMetadata }
  | { readonly type: 'call' }

export interface GoalData {
  readonly kind: 'goal'
  readonly runId: string
  readonly text: string
}

/** A model step. Its parents are the nodes that were in its prompt. */
export interface StepData {
  readonly kind: 'step'
  readonly model: string
  readonly parts: readonly StepPart[]
  readonly finishReason: string
  readonly usage: Usage
}

export interface CallData {
  readonly kind: 'call'
  readonly tool: string
  /** The arguments, as the JSON text that the model wrote. */
  readonly input: string
  /** The provider's name for this call, unique within its step. */
  readonly toolCallId: string
  readonly metadata?: ProviderMetadata
}

/** A call waits for approval. Its result follows after the decision. */
export interface HoldData {
  readonly kind: 'hold'
  readonly approvalKey: string
  readonly message: string
  /** The engine's call, as the audit names it. */
  readonly callId?: string
}

export interface ResultData {
  readonly kind: 'result'
  readonly content: readonly ContentBlock[]
  /** Present for a refusal or a failure. */
  readonly errorCode?: string
  readonly callId?: string
}

/** A version of something that a result named. Its parents are that result and the version before. */
export interface ResourceData {
  readonly kind: 'resource'
  readonly resource: string
  readonly version: string
}

export interface AnswerData {
  readonly kind: 'answer'
  readonly text: string
}

export type NodeData = GoalData | StepData | CallData | HoldData | ResultData | ResourceData | AnswerData

/** `id` is the SHA-256 of the node's data and parents. `at` is no part of it. */
export type GraphNode<Data extends NodeData = NodeData> = Data & {
  readonly id: string
  readonly parents: readonly string[]
  readonly at: string
}

/** An inclusive range of node positions. A prompt's hundreds of nodes compress to a few spans. */
export type Span = readonly [first: number, last: number]

/** A node as it is saved. */
export type StateNode = NodeData & {
  readonly id: string
  readonly parents: readonly Span[]
  readonly at: string
}
