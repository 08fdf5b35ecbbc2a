import type { Span, StateNode } from '../contract/agent-graph.ts'
import { messageOf } from '../contract/errors.ts'
import { positionsIn } from '../util/agent-graph.ts'
import { isObject } from '../util/json.ts'
import { AgentError } from './errors.ts'
import type { Graph } from './graph.ts'
import type { Transcript } from './transcript.ts'

const FORMAT = 1

/** Everything that an Agent needs to resume, as plain JSON. It contains all the data that the run has read. */
export interface AgentState {
  readonly format: typeof FORMAT
  readonly head: string
  readonly nodes: readonly StateNode[]
}

export function stateOf(graph: Graph): AgentState {
  return { format: FORMAT, head: graph.head, nodes: graph.saved.slice() }
}

/** Replays a saved state into an empty transcript, checking each node against its hash. */
export function restoreState(given: unknown, transcript: Transcript): void {
  const state = typeof given === 'string' ? parseState(given) : given
  if (!isObject(state) || !Array.isArray(state.nodes)) throw invalid('it is not what getState() gives')
  if (state.format !== FORMAT) {
    throw invalid(`its format is ${JSON.stringify(state.format)}, and this version reads format ${FORMAT}`)
  }
  const { graph } = transcript
  for (const [position, saved] of state.nodes.entries()) {
    if (!isNode(saved, position)) throw invalid(`node ${position} is malformed`)
    const { id, parents, at, ...data } = saved
    const parentNodes = positionsIn(parents).flatMap((parent) => graph.nodes[parent] ?? [])
    const node = graph.append(data, parentNodes, at)
    if (node.id !== id) throw invalid(`node ${position} does not match its address, so it was changed`)
    transcript.follow(node)
  }
  if (graph.head !== state.head) throw invalid('nodes are missing or out of order')
}

function parseState(text: string): unknown {
  try {
    return JSON.parse(text.replace(/^\uFEFF/, ''))
  } catch (error) {
    throw invalid(`it is not JSON (${messageOf(error)})`)
  }
}

function isNode(node: unknown, position: number): node is StateNode {
  return isObject(node) && typeof node.at === 'string' && areSpansBefore(node.parents, position)
}

function areSpansBefore(spans: unknown, position: number): spans is Span[] {
  if (!Array.isArray(spans)) return false
  let reached = -1
  for (const span of spans) {
    const [first, last] = Array.isArray(span) ? span : []
    if (!(Number.isInteger(first) && Number.isInteger(last) && reached < first && first <= last)) return false
    reached = last
  }
  return reached < position
}

function invalid(reason: string): AgentError {
  return new AgentError('agent.invalidState', `The state cannot be resumed: ${reason}.`)
}
