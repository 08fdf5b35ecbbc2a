import type { Span, StateNode } from '../contract/agent-graph.ts'
import type { StoredNode } from '../contract/agent-run.ts'
import { positionsIn, textOfParts } from '../util/agent-graph.ts'

/** A node as the table holds it. */
export type NodeRow = Omit<StoredNode, 'id' | 'parents' | 'outcome'> & { readonly parents: readonly Span[] }

// A model may call a tool by any name, and so put what it has read there.
const TOOL_NAME = /^[\w.-]{1,128}$/

/** Keeps a node's structure, and the model's words if allowed. Arguments and results are never kept. */
export function toNodeRow(node: StateNode, goalPosition: number, keepWords: boolean): NodeRow {
  const parents = node.parents
    .filter(([, last]) => last >= goalPosition)
    .map(([first, last]): Span => [Math.max(first - goalPosition, 0), last - goalPosition])
  const row = { kind: node.kind, parents, at: node.at }
  const words = (text: string) => (text === '' ? {} : keepWords ? { text } : { withheld: true as const })
  switch (node.kind) {
    case 'step':
      return { ...row, usage: node.usage, ...words(textOfParts(node.parts)) }
    case 'answer':
      return { ...row, ...words(node.text) }
    case 'call':
      return { ...row, tool: TOOL_NAME.test(node.tool) ? node.tool : '(unknown)' }
    case 'hold':
      return { ...row, callId: node.callId, approvalKey: node.approvalKey }
    case 'result':
      return { ...row, callId: node.callId, errorCode: node.errorCode }
    default:
      return row
  }
}

/** A run's nodes for one reader, with each call showing how it stands. */
export function toStoredNodes(
  rows: readonly NodeRow[],
  goal: string | null,
  showWords: boolean,
): StoredNode[] {
  const nodes: StoredNode[] = []
  for (const [id, { text, ...row }] of rows.entries()) {
    const words = row.kind === 'goal' ? goal : text === undefined || showWords ? text : null
    const node: StoredNode = {
      ...row,
      id,
      parents: positionsIn(row.parents),
      ...(words === null ? { withheld: true } : words !== undefined && { text: words }),
      ...(row.kind === 'call' && { outcome: 'open' }),
    }
    nodes.push(node)
    if (node.kind === 'hold' || node.kind === 'result') showOnCall(nodes, node)
  }
  return nodes
}

function showOnCall(
  nodes: StoredNode[],
  { kind, parents, callId, approvalKey, errorCode }: StoredNode,
): void {
  const call = parents.map((id) => nodes[id]).find((parent) => parent?.kind === 'call')
  if (!call) return
  nodes[call.id] = {
    ...call,
    outcome: kind === 'hold' ? 'held' : errorCode ? 'error' : 'ok',
    ...(callId && { callId }),
    ...(approvalKey && { approvalKey }),
    ...(errorCode && { errorCode }),
  }
}
