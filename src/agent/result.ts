import type { GraphNode, StepData, Usage } from '../contract/agent-graph.ts'
import type { RunStatus } from '../contract/agent-run.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Progress } from '../contract/tool.ts'
import { textOfParts } from '../util/agent-graph.ts'
import { argumentsOf, textOfContent } from './content.ts'
import type { AgentError } from './errors.ts'
import type { Delta } from './model-reply.ts'
import type { AgentState } from './state.ts'
import type { Exchange, Run, Turn } from './transcript.ts'

export interface AgentCall {
  /** The id of its node. */
  readonly id: string
  readonly tool: string
  /** Undefined where the model did not write a JSON object. */
  readonly args: JsonObject | undefined
  readonly outcome: 'open' | 'held' | 'ok' | 'error'
  /** The result's text, or why the call is held. */
  readonly output?: string
  readonly errorCode?: string
  /** The engine's call, as the audit names it. */
  readonly callId?: string
  readonly approvalKey?: string
}

export interface AgentStep {
  /** The id of its node. */
  readonly id: string
  readonly text: string
  readonly calls: readonly AgentCall[]
  readonly finishReason: string
  readonly usage: Usage
}

/** The state of a run. Its steps and usage are totals since its goal was given, across resumes. */
export interface AgentResult {
  readonly runId: string
  readonly status: Exclude<RunStatus, 'running'>
  /** The answer; empty until the run is `completed`. */
  readonly text: string
  /** Why the run is `limited`, `aborted` or `failed`. */
  readonly error?: AgentError
  /** The calls that a `paused` run waits on. */
  readonly held: readonly AgentCall[]
  readonly steps: readonly AgentStep[]
  readonly usage: Usage
  readonly state: AgentState
}

export type AgentEvent =
  | { readonly type: 'start'; readonly runId: string }
  /** `promptTokens` is the estimate that is compared with `maxPromptTokens`. */
  | { readonly type: 'step-start'; readonly promptTokens: number }
  | Delta
  | { readonly type: 'step-finish'; readonly step: AgentStep }
  | { readonly type: 'tool-call' | 'tool-held' | 'tool-result'; readonly call: AgentCall }
  | { readonly type: 'tool-progress'; readonly call: AgentCall; readonly progress: Progress }
  | { readonly type: 'finish'; readonly result: AgentResult }

export function describeCall({ call, hold, result }: Exchange): AgentCall {
  const callId = (result ?? hold)?.callId
  return {
    id: call.id,
    tool: call.tool,
    args: argumentsOf(call),
    outcome: result ? (result.errorCode ? 'error' : 'ok') : hold ? 'held' : 'open',
    ...(hold && { approvalKey: hold.approvalKey, output: hold.message }),
    ...(result && { output: textOfContent(result.content) }),
    ...(result?.errorCode && { errorCode: result.errorCode }),
    ...(callId && { callId }),
  }
}

export function describeStep(node: GraphNode<StepData>, { exchanges }: Turn): AgentStep {
  const { id, parts, finishReason, usage } = node
  return { id, text: textOfParts(parts), calls: exchanges.map(describeCall), finishReason, usage }
}

export function describeRun(run: Run): Pick<AgentResult, 'runId' | 'text' | 'held' | 'steps' | 'usage'> {
  const steps = run.turns.flatMap((turn) => (turn.node.kind === 'step' ? describeStep(turn.node, turn) : []))
  return {
    runId: run.goal.runId,
    text: run.turns.at(-1)?.answer?.text ?? '',
    held: steps.at(-1)?.calls.filter((call) => call.outcome === 'held') ?? [],
    steps,
    usage: run.usage,
  }
}
