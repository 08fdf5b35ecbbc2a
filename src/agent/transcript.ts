import canonicalize from 'canonicalize'
import type {
  AnswerData,
  CallData,
  GoalData,
  GraphNode,
  HoldData,
  NodeData,
  ResourceData,
  ResultData,
  StepData,
  Usage,
} from '../contract/agent-graph.ts'
import { AgentError } from './errors.ts'
import { Graph, sha256 } from './graph.ts'

/** A tool call with its hold or result. */
export interface Exchange {
  readonly call: GraphNode<CallData>
  readonly turn: Turn
  readonly idempotencyKey: string
  hold?: GraphNode<HoldData>
  result?: GraphNode<ResultData>
  /** The name of this result's resource, if a later result has a different version of it. */
  superseded?: string
}

/** A goal, or a model step with its calls. A prompt includes or omits a turn as a whole. */
export interface Turn {
  readonly index: number
  readonly node: GraphNode<GoalData> | GraphNode<StepData>
  readonly run: Run
  readonly exchanges: Exchange[]
  answer?: GraphNode<AnswerData>
  /** Incremented whenever the turn's messages would change. */
  revision: number
}

/** One goal, and the work on it. */
export interface Run {
  readonly goal: GraphNode<GoalData>
  /** The goal's turn first. */
  readonly turns: Turn[]
  /** How often each tool has been called with each set of arguments. */
  readonly repeats: Map<string, number>
  calls: number
  usage: Usage
}

interface LatestResource {
  readonly node: GraphNode<ResourceData>
  readonly exchanges: Exchange[]
}

const NO_USAGE: Usage = { inputTokens: 0, outputTokens: 0, cachedInputTokens: 0, totalTokens: 0 }

/** The graph, indexed as a conversation. Everything here is derived from the nodes, so a resume rebuilds it exactly. */
export class Transcript {
  readonly graph = new Graph()
  readonly runs: Run[] = []
  readonly turns: Turn[] = []
  /** By name, the most recently seen last. */
  readonly resources = new Map<string, LatestResource>()
  /** By the id of a goal or a step. */
  readonly turnsById = new Map<string, Turn>()
  /** By the id of a call or a result. */
  readonly #exchanges = new Map<string, Exchange>()

  add<Data extends NodeData>(data: Data, parents: readonly (GraphNode | undefined)[]): GraphNode<Data> {
    const node = this.graph.append(
      data,
      parents.filter((parent) => parent !== undefined),
    )
    this.follow(node)
    return node
  }

  /** The calls that have no result. Only the last step can have any. */
  openExchanges(): Exchange[] {
    return this.turns.at(-1)?.exchanges.filter((exchange) => !exchange.result) ?? []
  }

  follow(node: GraphNode): void {
    if (node.kind === 'goal') {
      this.runs.push({ goal: node, turns: [], repeats: new Map(), calls: 0, usage: NO_USAGE })
    }
    if (node.kind === 'goal' || node.kind === 'step') return this.#beginTurn(node)
    const turn = this.turns.at(-1) ?? misplaced(node)
    turn.revision++
    if (node.kind === 'answer') turn.answer = node
    else if (node.kind === 'call') this.#beginExchange(node, turn)
    else if (node.kind === 'hold') this.#exchangeOf(node).hold = node
    else if (node.kind === 'resource') this.#supersede(node)
    else this.#exchanges.set(node.id, Object.assign(this.#exchangeOf(node), { result: node }))
  }

  #beginTurn(node: Turn['node']): void {
    const run = this.runs.at(-1) ?? misplaced(node)
    const turn: Turn = { index: this.turns.length, node, run, exchanges: [], revision: 0 }
    this.turns.push(turn)
    this.turnsById.set(node.id, turn)
    run.turns.push(turn)
    if (node.kind === 'step') run.usage = addUsage(run.usage, node.usage)
  }

  /**
   * The idempotency key depends on what the call does, not on the step that made it. So if a run resumes from an
   * older state and the model repeats a write that has already committed, the write does not run twice.
   */
  #beginExchange(call: GraphNode<CallData>, turn: Turn): void {
    const { run } = turn
    const request = sha256(JSON.stringify([run.goal.id, call.tool, canonicalInput(call.input)]))
    const repeat = run.repeats.get(request) ?? 0
    run.repeats.set(request, repeat + 1)
    run.calls++
    const exchange = { call, turn, idempotencyKey: `${request}-${repeat}` }
    turn.exchanges.push(exchange)
    this.#exchanges.set(call.id, exchange)
  }

  #supersede(node: GraphNode<ResourceData>): void {
    const previous = this.resources.get(node.resource)
    const exchanges = previous?.exchanges ?? []
    if (previous?.node.version !== node.version) {
      for (const older of exchanges.splice(0)) {
        older.superseded = node.resource
        older.turn.revision++
      }
    }
    exchanges.push(this.#exchangeOf(node))
    this.resources.delete(node.resource)
    this.resources.set(node.resource, { node, exchanges })
  }

  #exchangeOf(node: GraphNode): Exchange {
    return node.parents.map((id) => this.#exchanges.get(id)).find(Boolean) ?? misplaced(node)
  }
}

function misplaced({ kind }: GraphNode): never {
  throw new AgentError('agent.invalidState', `The state cannot be resumed: a ${kind} node is out of place.`)
}

function canonicalInput(input: string): string | undefined {
  try {
    return canonicalize(JSON.parse(input))
  } catch {
    return input
  }
}

function addUsage(a: Usage, b: Usage): Usage {
  return {
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    cachedInputTokens: a.cachedInputTokens + b.cachedInputTokens,
    totalTokens: a.totalTokens + b.totalTokens,
  }
}
