import { setMaxListeners } from 'node:events'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { messageOf } from '../contract/errors.ts'
import type { ToolResult } from '../contract/tool.ts'
import { textOfParts } from '../util/agent-graph.ts'
import { errorOf } from '../util/tool-result.ts'
import { type SaveCheckpoint, createCheckpoint } from './checkpoints.ts'
import { resourceOf } from './content.ts'
import { AgentError, type AgentErrorCode } from './errors.ts'
import { askModel, nameOfModel } from './model.ts'
import { type AgentOptions, DEFAULTS, type RunOptions } from './options.ts'
import type { PromptBuilder } from './prompt-builder.ts'
import { type AgentEvent, type AgentResult, describeCall, describeRun, describeStep } from './result.ts'
import { stateOf } from './state.ts'
import type { Toolbox } from './toolbox.ts'
import type { Exchange, Run, Transcript } from './transcript.ts'

export interface AgentParts {
  readonly options: AgentOptions
  readonly transcript: Transcript
  readonly promptBuilder: PromptBuilder
  readonly toolbox: Toolbox
}

type RunEnding = Pick<AgentResult, 'status' | 'error'>

const LIMITS = new Set<AgentErrorCode>([
  'agent.maxSteps',
  'agent.maxTokens',
  'agent.maxOutputTokens',
  'agent.maxPromptTokens',
  'agent.timeout',
])

/** Continues a run until it has an answer, is held for approval, or has to stop. */
export class Loop {
  readonly #parts: AgentParts
  readonly #run: Run
  readonly #options: RunOptions
  readonly #emit: ((event: AgentEvent) => void) | undefined
  readonly #checkpoint: SaveCheckpoint
  readonly #stop = new AbortController()

  /** With a listener, the model's replies are streamed. */
  constructor(parts: AgentParts, run: Run, options: RunOptions, listener?: (event: AgentEvent) => void) {
    const { model, onState } = parts.options
    this.#parts = parts
    this.#run = run
    this.#options = options
    this.#emit = listener
    const destinations = { onState, links: parts.toolbox.links, model: nameOfModel(model) }
    this.#checkpoint = createCheckpoint(parts.transcript.graph, run, destinations)
    // Every parallel call adds an abort listener, so lift Node's warning limit.
    setMaxListeners(0, this.#stop.signal)
  }

  readonly abort = (): void => this.#stop.abort(new AgentError('agent.aborted', 'The run was aborted.'))

  /** Never rejects: how the run ended is in the result. */
  async finish(): Promise<AgentResult> {
    const { signal, timeoutMs = this.#parts.options.timeoutMs } = this.#options
    const expire = () =>
      this.#stop.abort(new AgentError('agent.timeout', `The run took over ${timeoutMs} ms.`))
    const timer = timeoutMs === undefined ? undefined : setTimeout(expire, timeoutMs)
    if (signal?.aborted) this.abort()
    signal?.addEventListener('abort', this.abort)

    this.#emit?.({ type: 'start', runId: this.#run.goal.runId })
    let ending = await this.#work().catch((error: unknown) => this.#endingOf(error))
    clearTimeout(timer)
    signal?.removeEventListener('abort', this.abort)
    await this.#checkpoint(ending.status, ending.error?.code).catch((error: AgentError) => {
      if (ending.status !== 'failed') ending = { status: 'failed', error }
    })
    const result = { ...describeRun(this.#run), ...ending, state: stateOf(this.#parts.transcript.graph) }
    this.#emit?.({ type: 'finish', result })
    return result
  }

  async #work(): Promise<RunEnding> {
    const { transcript, options } = this.#parts
    const { maxSteps = options.maxSteps ?? DEFAULTS.maxSteps, maxTokens = options.maxTokens ?? Infinity } =
      this.#options
    this.#stop.signal.throwIfAborted()
    await this.#checkpoint('running')

    for (let steps = 0, tokens = 0; !this.#run.turns.at(-1)?.answer; steps++) {
      await this.#makeCalls(steps === 0)
      // A model and tools that answer at once would otherwise starve timers, and the rest of the process.
      await nextTurn()
      this.#stop.signal.throwIfAborted()
      if (transcript.openExchanges().length > 0) return { status: 'paused' }
      if (steps >= maxSteps)
        throw new AgentError('agent.maxSteps', `No answer after ${steps} steps (maxSteps).`)
      if (tokens >= maxTokens) {
        throw new AgentError(
          'agent.maxTokens',
          `No answer after ${tokens} tokens; maxTokens is ${maxTokens}.`,
        )
      }
      tokens += await this.#takeStep()
    }
    return { status: 'completed' }
  }

  /** Returns the number of tokens that the step used. */
  async #takeStep(): Promise<number> {
    const { transcript, promptBuilder, toolbox, options } = this.#parts
    const prompt = promptBuilder.next()
    this.#emit?.({ type: 'step-start', promptTokens: prompt.tokens })
    const { parts, calls, finishReason, usage } = await askModel({
      model: options.model,
      instructions: options.instructions ?? DEFAULTS.instructions,
      tools: toolbox.definitions,
      messages: prompt.messages,
      modelSettings: options.modelSettings ?? {},
      maxRetries: options.maxRetries ?? DEFAULTS.maxRetries,
      signal: this.#stop.signal,
      onDelta: this.#emit,
    })

    const model = nameOfModel(options.model)
    const step = transcript.add({ kind: 'step', model, parts, finishReason, usage }, prompt.nodes)
    for (const call of calls) transcript.add(call, [step])
    const isCutOff = calls.length === 0 && finishReason === 'length'
    if (calls.length === 0 && !isCutOff) transcript.add({ kind: 'answer', text: textOfParts(parts) }, [step])
    const turn = transcript.turnsById.get(step.id)
    if (turn) this.#emit?.({ type: 'step-finish', step: describeStep(step, turn) })

    if (isCutOff)
      throw new AgentError('agent.maxOutputTokens', "The reply was cut off at the model's output limit.")
    // Save the calls before making them, so that after a crash they are retried with the same idempotency keys.
    if (calls.length > 0) await this.#checkpoint('running')
    // If the provider reports no usage, count our own estimate against the limit.
    return usage.totalTokens || prompt.tokens
  }

  async #makeCalls(resumed: boolean): Promise<void> {
    const { transcript, options } = this.#parts
    const open = transcript.openExchanges()
    const waiting = open.values()
    const failures: unknown[] = []
    const work = async () => {
      for (const exchange of waiting) {
        await this.#makeCall(exchange, resumed).catch((error: unknown) => failures.push(error))
        if (failures.length > 0) return
      }
    }
    const workers = Math.min(open.length, options.maxParallelCalls ?? DEFAULTS.maxParallelCalls)
    await Promise.all(Array.from({ length: workers }, work))
    if (failures.length > 0) throw failures[0]
  }

  async #makeCall(exchange: Exchange, resumed: boolean): Promise<void> {
    const { toolbox, options } = this.#parts
    const { signal } = this.#stop
    this.#emit?.({ type: 'tool-call', call: describeCall(exchange) })
    const { result, callId, unsettled } = await toolbox.attempt(exchange, {
      runId: this.#run.goal.runId,
      subject: options.subject,
      signal,
      resumed,
      onProgress: (progress) =>
        this.#emit?.({ type: 'tool-progress', call: describeCall(exchange), progress }),
    })
    if (unsettled && signal.aborted) return
    if (unsettled) {
      const reason = errorOf(result)?.message
      throw new AgentError(
        'agent.callUnsettled',
        `It is not known whether "${exchange.call.tool}" has run: ${reason} Resume the run to find out.`,
      )
    }
    this.#record(exchange, result, callId)
    this.#emit?.({ type: exchange.result ? 'tool-result' : 'tool-held', call: describeCall(exchange) })
    await this.#checkpoint('running')
  }

  #record({ call, hold }: Exchange, result: ToolResult, callId: string | undefined): void {
    const { transcript } = this.#parts
    const error = errorOf(result)
    if (error?.code === 'mcp.approval.pending' && typeof error.approvalKey === 'string') {
      const { approvalKey, message } = error
      // Do not record the same hold twice, or a waiting run would grow each time it is resumed.
      if (hold?.approvalKey === approvalKey && hold.message === message) return
      transcript.add({ kind: 'hold', approvalKey, message, callId }, [call, hold])
      return
    }
    const node = transcript.add({ kind: 'result', content: result.content, errorCode: error?.code, callId }, [
      call,
      hold,
    ])
    const resource = error ? undefined : resourceOf(result)
    if (resource) transcript.add(resource, [node, transcript.resources.get(resource.resource)?.node])
  }

  #endingOf(thrown: unknown): RunEnding {
    const { aborted, reason } = this.#stop.signal
    const cause: unknown = aborted ? reason : thrown
    const error =
      cause instanceof AgentError ? cause : new AgentError('agent.internal', messageOf(cause), cause)
    if (error.code === 'agent.aborted') return { status: 'aborted', error }
    return { status: LIMITS.has(error.code) ? 'limited' : 'failed', error }
  }
}
