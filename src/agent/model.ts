import { setTimeout as sleep } from 'node:timers/promises'
import type {
  LanguageModelV4,
  LanguageModelV4CallOptions,
  LanguageModelV4FunctionTool,
} from '@ai-sdk/provider'
import { messageOf } from '../contract/errors.ts'
import { isObject } from '../util/json.ts'
import { abortable } from './abortable.ts'
import { AgentError } from './errors.ts'
import type { Message } from './messages.ts'
import { collectStream, type Delta, type Reply, toReply } from './model-reply.ts'

/** Any AI SDK language model, or a model id for the SDK's default provider. */
export type AgentModel =
  | string
  | {
      readonly specificationVersion: 'v2' | 'v3' | 'v4'
      readonly provider: string
      readonly modelId: string
      doGenerate(options: never): PromiseLike<unknown>
      doStream(options: never): PromiseLike<unknown>
    }

/** Passed to the provider with every step. */
export type ModelSettings = Omit<LanguageModelV4CallOptions, 'prompt' | 'tools' | 'abortSignal'>

export interface ModelRequest {
  readonly model: AgentModel
  readonly instructions: string
  readonly tools: readonly LanguageModelV4FunctionTool[]
  readonly messages: readonly Message[]
  readonly modelSettings: ModelSettings
  readonly maxRetries: number
  readonly signal: AbortSignal
  /** Given when the reply is to be streamed. */
  readonly onDelta: ((delta: Delta) => void) | undefined
}

const BROKEN_OFF = new Set(['error', 'content-filter', 'interrupted'])
const FIRST_RETRY_MS = 1_000
const MAX_RETRY_MS = 60_000

export function checkModel(model: unknown): void {
  if (typeof model === 'string' && model !== '') return
  const version = isObject(model) ? model.specificationVersion : undefined
  if (version === 'v2' || version === 'v3' || version === 'v4') return
  const found = typeof version === 'string' ? `; this one is of specification ${version}` : ''
  throw new AgentError(
    'agent.invalidOptions',
    `"model" must be an AI SDK language model of specification v2, v3 or v4, such as anthropic('<model id>')${found}.`,
  )
}

export function nameOfModel(model: AgentModel): string {
  return typeof model === 'string' ? model : `${model.provider}/${model.modelId}`
}

export async function askModel(request: ModelRequest): Promise<Reply> {
  const { signal, onDelta } = request
  for (let attempt = 0; ; attempt++) {
    let hasStreamedText = false
    const passOn = (delta: Delta) => {
      hasStreamedText = true
      if (!signal.aborted) onDelta?.(delta)
    }
    try {
      return await abortable(signal, () => askOnce(request, passOn))
    } catch (error) {
      signal.throwIfAborted()
      // Do not retry once text has been streamed to the listener, because it would be sent twice.
      const waitMs =
        hasStreamedText || attempt >= request.maxRetries ? undefined : retryDelayMs(error, attempt)
      if (waitMs === undefined) throw modelFailure(error)
      await sleep(waitMs, undefined, { signal })
    }
  }
}

async function askOnce(request: ModelRequest, passOn: (delta: Delta) => void): Promise<Reply> {
  const { instructions, tools, messages, signal } = request
  const model = await resolveModel(request.model)
  const prompt: Message[] = [{ role: 'system', content: instructions }, ...messages]
  const options: LanguageModelV4CallOptions = {
    ...(tools.length > 0 && { tools: [...tools], toolChoice: { type: 'auto' } }),
    ...request.modelSettings,
    prompt: withCacheHints(prompt, nameOfModel(model)),
    abortSignal: signal,
  }
  const reply = toReply(
    request.onDelta
      ? await collectStream((await model.doStream(options)).stream, passOn)
      : await model.doGenerate(options),
  )
  if (BROKEN_OFF.has(reply.finishReason)) {
    throw new Error(`The provider ended the reply with "${reply.finishReason}".`)
  }
  return reply
}

/** Model specifications v2 to v4 accept the same requests from us. `toReply` handles their different replies. */
async function resolveModel(model: AgentModel): Promise<LanguageModelV4> {
  if (typeof model !== 'string') return model as LanguageModelV4
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? (await import('ai')).gateway
  return provider.languageModel(model) as LanguageModelV4
}

const CACHE_HINT = {
  anthropic: { cacheControl: { type: 'ephemeral' } },
  bedrock: { cachePoint: { type: 'default' } },
}

/**
 * Claude caches a prompt only up to marked messages; other providers detect a common prefix themselves. Marking the
 * end of the previous prompt keeps the cache hit, however many blocks the newest step has added.
 */
function withCacheHints(prompt: Message[], modelName: string): Message[] {
  if (!/anthropic|claude/i.test(modelName)) return prompt
  const previousEnd = prompt.findLastIndex((message) => message.role === 'assistant') - 1
  const marked = [0, previousEnd, prompt.length - 1]
  return prompt.map((message, place) =>
    marked.includes(place) ? { ...message, providerOptions: CACHE_HINT } : message,
  )
}

function retryDelayMs(error: unknown, attempt: number): number | undefined {
  if (!isObject(error) || error.isRetryable !== true) return undefined
  const headers = isObject(error.responseHeaders) ? error.responseHeaders : {}
  const asked = [Number(headers['retry-after-ms']), Number(headers['retry-after']) * 1_000].find(
    (ms) => ms >= 0,
  )
  return Math.min(asked ?? FIRST_RETRY_MS * 2 ** attempt, MAX_RETRY_MS)
}

function modelFailure(error: unknown): AgentError {
  // An error inside a stream is often the provider's JSON object, not an Error.
  const reason = isObject(error) && typeof error.message === 'string' ? error.message : messageOf(error)
  const status = isObject(error) && typeof error.statusCode === 'number' ? ` (HTTP ${error.statusCode})` : ''
  return new AgentError('agent.modelFailed', `The model failed${status}: ${reason}`, error)
}
