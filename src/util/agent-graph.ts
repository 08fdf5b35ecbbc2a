import type { Span, StepPart } from '../contract/agent-graph.ts'

export function positionsIn(spans: readonly Span[]): number[] {
  return spans.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, step) => first + step))
}

export function textOfParts(parts: readonly StepPart[]): string {
  return parts.map((part) => (part.type === 'text' ? part.text : '')).join('')
}
