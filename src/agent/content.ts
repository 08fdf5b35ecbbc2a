import type { CallData, ResourceData } from '../contract/agent-graph.ts'
import type { JsonObject } from '../contract/json.ts'
import type { ContentBlock, ToolResult } from '../contract/tool.ts'
import { asObject } from '../util/json.ts'

/** A call's arguments, or undefined where the model did not write a JSON object. */
export function argumentsOf({ input }: CallData): JsonObject | undefined {
  // Some providers send nothing at all for a tool that takes no arguments.
  return input.trim() === '' ? {} : asObject(input)
}

/** A result as text for the model. Other kinds of block appear as a placeholder; the graph keeps them in full. */
export function textOfContent(content: readonly ContentBlock[]): string {
  return content.map(textOfBlock).join('\n')
}

function textOfBlock(block: ContentBlock): string {
  if (block.type === 'text') return block.text
  if (block.type === 'resource') return block.resource.text ?? `[${block.resource.uri}, not shown]`
  if (block.type === 'resource_link') return `[${block.name}: ${block.uri}]`
  return `[${block.mimeType}, not shown]`
}

/** The `resource` and `version` at the top of a result, if it has both. */
export function resourceOf({ content, structuredContent }: ToolResult): ResourceData | undefined {
  const text = textOfContent(content.slice(0, 1))
  const value = structuredContent ?? (text.includes('"resource"') ? asObject(text) : undefined)
  const { resource, version } = value ?? {}
  if (typeof resource !== 'string' || (typeof version !== 'string' && typeof version !== 'number'))
    return undefined
  return { kind: 'resource', resource, version: String(version) }
}
