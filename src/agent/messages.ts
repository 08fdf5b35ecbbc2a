import type {
  LanguageModelV4Message,
  LanguageModelV4ToolCallPart,
  LanguageModelV4ToolResultPart,
  SharedV4ProviderOptions,
} from '@ai-sdk/provider'
import type { GraphNode, ProviderMetadata, StepData } from '../contract/agent-graph.ts'
import { argumentsOf, textOfContent } from './content.ts'
import type { Exchange, Turn } from './transcript.ts'

export type Message = LanguageModelV4Message

type AssistantPart = Extract<Message, { role: 'assistant' }>['content'][number]

export function userMessage(text: string): Message {
  return { role: 'user', content: [{ type: 'text', text }] }
}

/** A turn as the model sees it, with no text, arguments or result longer than `maxChars`. */
export function messagesOf(turn: Turn, maxChars: number): Message[] {
  const { node, exchanges, answer } = turn
  if (node.kind === 'goal') return [userMessage(node.text)]
  const content = assistantParts(node, exchanges, maxChars)
  // Providers refuse an empty message.
  const said: Message[] = content.length > 0 ? [{ role: 'assistant', content }] : []
  if (answer) return said
  if (exchanges.length === 0) return [...said, userMessage('Your reply was cut off. Go on from there.')]
  return [...said, { role: 'tool', content: exchanges.map((exchange) => resultPart(exchange, maxChars)) }]
}

/** The nodes that a turn's messages show. */
export function nodesOf({ node, exchanges, answer }: Turn): GraphNode[] {
  const paired = exchanges.flatMap(({ call, result }) => (result ? [call, result] : [call]))
  return answer ? [node, answer] : [node, ...paired]
}

function assistantParts(step: StepData, exchanges: readonly Exchange[], maxChars: number): AssistantPart[] {
  const calls = exchanges.map((exchange) => callPart(exchange, maxChars))
  return step.parts.flatMap((part): AssistantPart[] => {
    if (part.type === 'call') return calls.splice(0, 1)
    // A signature covers the exact text of its reasoning, so that is never shortened.
    if (part.type === 'reasoning') return [{ type: 'reasoning', text: part.text, ...carry(part.metadata) }]
    if (part.text.trim() === '') return []
    return [{ type: 'text', text: shorten(part.text, maxChars), ...carry(part.metadata) }]
  })
}

function callPart({ call }: Exchange, maxChars: number): LanguageModelV4ToolCallPart {
  const input =
    call.input.length > maxChars
      ? { shortened: shorten(call.input, maxChars) }
      : (argumentsOf(call) ?? { invalid: call.input })
  return {
    type: 'tool-call',
    toolCallId: call.toolCallId,
    toolName: call.tool,
    input,
    ...carry(call.metadata),
  }
}

function resultPart({ call, result, superseded }: Exchange, maxChars: number): LanguageModelV4ToolResultPart {
  const text =
    superseded === undefined
      ? textOfContent(result?.content ?? [])
      : `[Succeeded. Superseded by a later version of ${superseded}.]`
  return {
    type: 'tool-result',
    toolCallId: call.toolCallId,
    toolName: call.tool,
    output: {
      type: result?.errorCode ? 'error-text' : 'text',
      value: shorten(text, maxChars) || '(no output)',
    },
  }
}

function carry(metadata: ProviderMetadata | undefined): { providerOptions?: SharedV4ProviderOptions } {
  return metadata ? { providerOptions: metadata as SharedV4ProviderOptions } : {}
}

/** Keeps the end too, where a log has its error and a page its cursor. */
function shorten(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text
  const tail = Math.ceil(maxChars / 5)
  const note = `\n[${text.length - maxChars} characters are left out here to fit the prompt.]\n`
  return `${text.slice(0, maxChars - tail)}${note}${text.slice(-tail)}`.toWellFormed()
}
