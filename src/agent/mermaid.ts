import type { GraphNode } from '../contract/agent-graph.ts'
import { textOfParts } from '../util/agent-graph.ts'
import { textOfContent } from './content.ts'

const MAX_LABEL_CHARS = 80

const SHAPES: Record<GraphNode['kind'], readonly [open: string, close: string]> = {
  goal: ['([', '])'],
  step: ['(', ')'],
  call: ['[[', ']]'],
  hold: ['{{', '}}'],
  result: ['[', ']'],
  resource: ['[(', ')]'],
  answer: ['([', '])'],
}

/**
 * Draws a graph as a Mermaid flowchart. A step is linked only to the newest nodes of its prompt, to keep the chart
 * readable. `allEdges` draws every link.
 */
export function toMermaid(
  { nodes }: { readonly nodes: readonly GraphNode[] },
  { allEdges = false } = {},
): string {
  const positions = new Map(nodes.map((node, position) => [node.id, position]))
  const lines = ['flowchart TD']
  let turnStart = 0
  for (const [position, node] of nodes.entries()) {
    const [open, close] = SHAPES[node.kind]
    lines.push(`  n${position}${open}"${toLabel(describe(node))}"${close}`)
    let parents = node.parents.flatMap((id) => positions.get(id) ?? [])
    if (node.kind === 'step' && !allEdges) {
      const newest = parents.filter((parent) => parent >= turnStart)
      const results = newest.filter((parent) => nodes[parent]?.kind === 'result')
      parents = results.length > 0 ? results : newest
    }
    if (node.kind === 'step' || node.kind === 'goal') turnStart = position
    for (const parent of parents) lines.push(`  n${parent} --> n${position}`)
  }
  return `${lines.join('\n')}\n`
}

function describe(node: GraphNode): string {
  switch (node.kind) {
    case 'step':
      return `step ${textOfParts(node.parts)}`
    case 'call':
      return `${node.tool} ${node.input}`
    case 'hold':
      return `held ${node.message}`
    case 'result':
      return `${node.errorCode ? 'failed' : 'result'} ${textOfContent(node.content)}`
    case 'resource':
      return `${node.resource} @ ${node.version}`
    default:
      return `${node.kind} ${node.text}`
  }
}

/** Escapes every symbol as an entity, so that no text is interpreted as Mermaid, Markdown or HTML. */
function toLabel(text: string): string {
  const cut = text.length > MAX_LABEL_CHARS ? `${text.slice(0, MAX_LABEL_CHARS).toWellFormed()}…` : text
  return cut
    .replace(/[\p{C}\p{Z}]+/gu, ' ')
    .trim()
    .replace(/[^\p{L}\p{M}\p{N} .,…]/gu, (sign) => `#${sign.codePointAt(0)};`)
}
