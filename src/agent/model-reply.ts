import type {
  LanguageModelV2Usage,
  LanguageModelV4Content,
  LanguageModelV4FinishReason,
  LanguageModelV4StreamPart,
  LanguageModelV4Usage,
} from '@ai-sdk/provider'
import type { CallData, StepPart, Usage } from '../contract/agent-graph.ts'

/** What `doGenerate` gives. Specification v2 has a bare finish reason and flat usage. */
export interface Generated {
  readonly content: readonly LanguageModelV4Content[]
  readonly finishReason?: LanguageModelV4FinishReason | string | undefined
  readonly usage?: LanguageModelV4Usage | LanguageModelV2Usage | undefined
}

export interface Reply {
  readonly parts: readonly StepPart[]
  readonly calls: readonly CallData[]
  readonly finishReason: string
  readonly usage: Usage
}

export interface Delta {
  readonly type: 'text-delta' | 'reasoning-delta'
  readonly text: string
}

type TextContent = Extract<LanguageModelV4Content, { type: 'text' | 'reasoning' }>

export function toReply({ content, finishReason = 'stop', usage }: Generated): Reply {
  const parts: StepPart[] = []
  const calls: CallData[] = []
  for (const part of content) {
    if (part.type === 'text' || part.type === 'reasoning') {
      parts.push({ type: part.type, text: part.text, metadata: part.providerMetadata })
    } else if (part.type === 'tool-call' && !part.providerExecuted) {
      // Some servers give all of a step's calls the same id, or none.
      const isDistinct = part.toolCallId && calls.every((call) => call.toolCallId !== part.toolCallId)
      const toolCallId = isDistinct ? part.toolCallId : `${part.toolCallId || 'call'}_${calls.length}`
      parts.push({ type: 'call' })
      calls.push({
        kind: 'call',
        tool: part.toolName,
        // The specification asks for JSON text, but a hand-written model often gives the object itself.
        input: typeof part.input === 'string' ? part.input : JSON.stringify(part.input ?? {}),
        toolCallId,
        metadata: part.providerMetadata,
      })
    }
  }
  const reason = typeof finishReason === 'string' ? finishReason : finishReason.unified
  return { parts, calls, finishReason: reason, usage: toUsage(usage) }
}

function toUsage(usage: Generated['usage'] = { inputTokens: 0, outputTokens: 0, totalTokens: 0 }): Usage {
  const total = (tokens: number | undefined | { total: number | undefined }) =>
    (typeof tokens === 'object' ? tokens.total : tokens) || 0
  const [inputTokens, outputTokens] = [total(usage.inputTokens), total(usage.outputTokens)]
  const cacheRead = typeof usage.inputTokens === 'object' ? usage.inputTokens.cacheRead : undefined
  const cachedInputTokens = ('cachedInputTokens' in usage ? usage.cachedInputTokens : cacheRead) || 0
  return { inputTokens, outputTokens, cachedInputTokens, totalTokens: inputTokens + outputTokens }
}

/** Collects a stream into the result that `doGenerate` would return, and forwards each text delta as it arrives. */
export async function collectStream(
  stream: ReadableStream<LanguageModelV4StreamPart>,
  onDelta: (delta: Delta) => void,
): Promise<Generated> {
  const content: LanguageModelV4Content[] = []
  const blocks = new Map<string, TextContent>()
  let finish: Omit<Generated, 'content'> | undefined

  for await (const part of stream) {
    if (part.type === 'error') throw part.error
    if (part.type === 'finish') finish = part
    if (part.type === 'tool-call') content.push(part)
    if (!isTextStreamPart(part)) continue

    const type = part.type.startsWith('text') ? 'text' : 'reasoning'
    const key = `${type} ${part.id}`
    let block = blocks.get(key)
    if (!block || part.type.endsWith('start')) {
      block = { type, text: '' } as TextContent
      blocks.set(key, block)
      content.push(block)
    }
    // A signature arrives with the last delta, or at the block's end.
    for (const [provider, values] of Object.entries(part.providerMetadata ?? {})) {
      const known: TextContent['providerMetadata'] = block.providerMetadata
      block.providerMetadata = { ...known, [provider]: { ...known?.[provider], ...values } }
    }
    if ('delta' in part && part.delta !== '') {
      block.text += part.delta
      onDelta({ type: `${type}-delta`, text: part.delta })
    }
  }
  if (!finish || isCutOff(finish)) throw new Error('The stream ended before the reply was complete.')
  return { content, finishReason: finish.finishReason, usage: finish.usage }
}

/** When a stream is cut off, some providers still emit a `finish` part, with no reason and no usage. */
function isCutOff({ finishReason, usage }: Omit<Generated, 'content'>): boolean {
  const hasNoReason =
    typeof finishReason === 'string'
      ? finishReason === 'unknown'
      : finishReason?.unified === 'other' && !finishReason.raw
  return hasNoReason && toUsage(usage).outputTokens === 0
}

type TextStreamPart = Extract<
  LanguageModelV4StreamPart,
  { type: `${TextContent['type']}-${'start' | 'delta' | 'end'}` }
>

function isTextStreamPart(part: LanguageModelV4StreamPart): part is TextStreamPart {
  return /^(?:text|reasoning)-(?:start|delta|end)$/.test(part.type)
}
