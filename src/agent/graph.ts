import { hash } from 'node:crypto'
import canonicalize from 'canonicalize'
import type { GraphNode, NodeData, Span, StateNode } from '../contract/agent-graph.ts'

export function sha256(text: string): string {
  return hash('sha256', text)
}

/** Append-only nodes, each named by the hash of its data and its parents. */
export class Graph {
  readonly nodes: GraphNode[] = []
  /** The same nodes in their saved form, so that `getState` needs no deep copy. */
  readonly saved: StateNode[] = []
  /** A hash of every id in order, used to detect a lost or reordered node. */
  head = ''
  readonly #positions = new Map<string, number>()

  append<Data extends NodeData>(
    data: Data,
    parents: readonly GraphNode[],
    at = new Date().toISOString(),
  ): GraphNode<Data> {
    const positions = parents.map((parent) => this.positionOf(parent.id)).sort((a, b) => a - b)
    const parentIds = positions.map((position) => this.nodes[position]?.id ?? '')
    const content = frozenCopy(data)
    const id = sha256(`${canonicalize(content)}${parentIds.join('')}`)
    const node: GraphNode = Object.freeze({
      id,
      ...(content as NodeData),
      parents: Object.freeze(parentIds),
      at,
    })
    this.#positions.set(id, this.nodes.length)
    this.nodes.push(node)
    this.saved.push(Object.freeze({ ...node, parents: frozenCopy(spansOf(positions)) }))
    this.head = sha256(this.head + id)
    return node as Data & GraphNode
  }

  positionOf(id: string): number {
    const position = this.#positions.get(id)
    if (position === undefined) throw new Error(`The graph has no node ${id}.`)
    return position
  }
}

/** A frozen JSON round trip of the value, so that a node has the same hash after it is saved and restored. */
function frozenCopy<T>(value: T): T {
  return JSON.parse(JSON.stringify(value), (_, part) =>
    typeof part === 'string' ? part.toWellFormed() : Object.freeze(part),
  )
}

function spansOf(ascending: readonly number[]): Span[] {
  const spans: [number, number][] = []
  for (const position of ascending) {
    const last = spans.at(-1)
    if (last?.[1] === position - 1) last[1] = position
    else spans.push([position, position])
  }
  return spans
}
