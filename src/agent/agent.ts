import { randomUUID } from 'node:crypto'
import { Readable } from 'node:stream'
import type { GraphNode } from '../contract/agent-graph.ts'
import { createFileSystemTools } from '../workspace/index.ts'
import { AgentError } from './errors.ts'
import { unfinished } from './local-call.ts'
import { type AgentParts, Loop } from './loop.ts'
import {
  type AgentOptions,
  checkAgentOptions,
  checkRunOptions,
  DEFAULTS,
  type RunOptions,
} from './options.ts'
import { PromptBuilder } from './prompt-builder.ts'
import type { AgentEvent, AgentResult } from './result.ts'
import { type AgentState, restoreState, stateOf } from './state.ts'
import { Toolbox } from './toolbox.ts'
import { type Run, Transcript } from './transcript.ts'

export interface AgentGraph {
  /** In the order in which they were added. The edges are each node's `parents`. */
  readonly nodes: readonly GraphNode[]
}

/** A run that has begun. Leaving the iteration early aborts it. */
export interface AgentStream<Item> extends AsyncIterable<Item> {
  readonly result: Promise<AgentResult>
}

/**
 * Works towards goals with a language model and tools, and keeps all that happens in a graph.
 *
 *     const { text } = await new Agent({ model, tools: [lookupOrder] }).run('Where is order 123?')
 */
export class Agent {
  readonly #parts: AgentParts
  #isRunning = false

  constructor(options: AgentOptions) {
    checkAgentOptions(options)
    const transcript = new Transcript()
    if (options.state !== undefined) restoreState(options.state, transcript)
    const toolbox = new Toolbox(options.tools ?? createFileSystemTools(), options.subject)
    const {
      instructions = DEFAULTS.instructions,
      maxPromptTokens = DEFAULTS.maxPromptTokens,
      countTokens = DEFAULTS.countTokens,
    } = options
    const fixedTokens = countTokens(
      JSON.stringify([{ role: 'system', content: instructions }, toolbox.definitions]),
    )
    const promptBuilder = new PromptBuilder(transcript, { maxPromptTokens, fixedTokens, countTokens })
    this.#parts = { options: { ...options }, transcript, toolbox, promptBuilder }
  }

  /** Runs a new goal or, without one, resumes the last. Rejects only on misuse: check the result's `status`. */
  async run(goal?: string, options: RunOptions = {}): Promise<AgentResult> {
    return this.#start(goal, options).result
  }

  /** Like `run`, but streams every event. The last event is `finish`. */
  streamEvents(goal?: string, options: RunOptions = {}): AgentStream<AgentEvent> {
    const events = new Readable({ objectMode: true, read() {} })
    const { result, abort } = this.#start(goal, options, (event) => events.push(event))
    return {
      result,
      async *[Symbol.asyncIterator]() {
        try {
          for await (const event of events as AsyncIterable<AgentEvent>) {
            // Wait for the run to end, so that a listener can start the next goal as soon as it sees `finish`.
            if (event.type === 'finish') await result
            yield event
            if (event.type === 'finish') return
          }
        } finally {
          abort()
          await result
        }
      },
    }
  }

  /** Like `run`, but streams the model's text. A failed run throws here, so that the failure is not missed. */
  stream(goal?: string, options: RunOptions = {}): AgentStream<string> {
    const events = this.streamEvents(goal, options)
    return {
      result: events.result,
      async *[Symbol.asyncIterator]() {
        let gap = ''
        for await (const event of events) {
          if (event.type === 'text-delta') {
            yield gap + event.text
            gap = ''
          }
          if (event.type === 'step-finish' && event.step.text !== '') gap = '\n\n'
          if (event.type === 'finish' && event.result.status === 'failed') throw event.result.error
        }
      },
    }
  }

  getState(): AgentState {
    return stateOf(this.#parts.transcript.graph)
  }

  getGraph(): AgentGraph {
    return { nodes: this.#parts.transcript.graph.nodes.slice() }
  }

  #start(goal: string | undefined, options: RunOptions, listener?: (event: AgentEvent) => void) {
    if (this.#isRunning) {
      throw new AgentError(
        'agent.busy',
        'This Agent is running. Wait for it, or make another for parallel work.',
      )
    }
    checkRunOptions(options)
    const loop = new Loop(this.#parts, this.#runFor(goal, options.runId), options, listener)
    this.#isRunning = true
    const result = loop.finish().finally(() => {
      this.#isRunning = false
    })
    return { result, abort: loop.abort }
  }

  /** Repeating the goal of an unfinished run resumes that run, so that a retried job does not start over. */
  #runFor(goal: string | undefined, runId: string | undefined): Run {
    const { runs } = this.#parts.transcript
    const last = runs.at(-1)
    const isRetry =
      last?.goal.text === goal &&
      (runId === undefined ? !last?.turns.at(-1)?.answer : runId === last?.goal.runId)
    if (goal !== undefined && !isRetry) this.#addGoal(goal, runId ?? randomUUID())
    const run = runs.at(-1)
    if (!run) throw new AgentError('agent.invalidGoal', 'There is no run to resume. Give a goal, or a state.')
    if (runId !== undefined && runId !== run.goal.runId) {
      throw new AgentError(
        'agent.invalidOptions',
        `The run to resume is "${run.goal.runId}", not "${runId}".`,
      )
    }
    return run
  }

  #addGoal(text: string, runId: string): void {
    const { transcript, promptBuilder } = this.#parts
    if (typeof text !== 'string' || text.trim() === '') {
      throw new AgentError('agent.invalidGoal', 'A goal must be text that is not empty.')
    }
    if (transcript.runs.some((run) => run.goal.runId === runId)) {
      throw new AgentError(
        'agent.invalidOptions',
        `"${runId}" already names a run. Each goal needs its own id.`,
      )
    }
    promptBuilder.checkGoal(text)
    for (const { call, hold } of transcript.openExchanges()) {
      const { content } = unfinished(
        'tool.abandoned',
        `A new goal came while this call was ${hold ? 'held' : 'open'}.`,
      )
      transcript.add({ kind: 'result', content, errorCode: 'tool.abandoned' }, [call, hold])
    }
    transcript.add({ kind: 'goal', runId, text }, [transcript.graph.nodes.at(-1)])
  }
}
