import type { GraphNode } from '../contract/agent-graph.ts'
import { AgentError } from './errors.ts'
import { type Message, messagesOf, nodesOf, userMessage } from './messages.ts'
import { RelevanceIndex } from './relevance.ts'
import type { Transcript, Turn } from './transcript.ts'

export interface Budget {
  readonly maxPromptTokens: number
  /** The tokens that the instructions and tool definitions use in every prompt. */
  readonly fixedTokens: number
  readonly countTokens: (text: string) => number
}

export interface Prompt {
  readonly messages: readonly Message[]
  readonly nodes: readonly GraphNode[]
  readonly tokens: number
}

interface RenderedTurn extends Prompt {
  readonly revision: number
}

/** Fractions of the budget left after the goal and the last step. The remainder lets the prompt grow. */
const SHARES = { recent: 0.25, resources: 0.25, earlierGoals: 0.1, relevant: 0.1 }
const MAX_TURN_SHARE = 0.7
const MAX_CANDIDATES = 200
const MIN_CHARS = 40

/**
 * Builds each prompt by appending the newest turn to the previous prompt, so that provider caches hit. When that
 * would exceed the budget, it selects turns again, leaving room for many more steps.
 */
export class PromptBuilder {
  readonly #transcript: Transcript
  readonly #budget: Budget
  readonly #room: number
  readonly #relevance = new RelevanceIndex()
  readonly #rendered = new Map<Turn, RenderedTurn>()

  constructor(transcript: Transcript, budget: Budget) {
    this.#transcript = transcript
    this.#budget = budget
    const longestNote = this.#count([omissionNote(Number.MAX_SAFE_INTEGER)])
    this.#room = budget.maxPromptTokens - budget.fixedTokens - longestNote
  }

  /** Throws if the goal alone exceeds the budget. Call it before adding the goal to the graph. */
  checkGoal(text: string): void {
    const tokens = this.#count([userMessage(text)])
    if (tokens > this.#room) throw this.#tooLarge('The goal', tokens)
  }

  next(): Prompt {
    const { turns } = this.#transcript
    this.#relevance.catchUp(turns)
    let chosen = this.#continued()
    // A new goal makes other turns relevant.
    const refocus = chosen.length < turns.length && turns.at(-1)?.node.kind === 'goal'
    if (refocus || this.#tokensOf(chosen) > this.#room) chosen = this.#selectTurns()

    const messages: Message[] = []
    const nodes: GraphNode[] = []
    for (const turn of chosen) {
      const rendered = this.#render(turn)
      messages.push(...rendered.messages)
      nodes.push(...rendered.nodes)
    }
    const note = chosen.length < turns.length ? [omissionNote(turns.length - chosen.length)] : []
    messages.splice(1, 0, ...note)
    return { messages, nodes, tokens: this.#budget.fixedTokens + this.#tokensOf(chosen) + this.#count(note) }
  }

  /** The previous prompt plus newer turns. It is derived from the graph, so a resumed run gets the same prompt. */
  #continued(): Turn[] {
    const { turns, turnsById } = this.#transcript
    const step = turns.findLast((turn) => turn.node.kind === 'step')
    const shown = step?.node.parents.map((id) => turnsById.get(id)).filter((turn) => turn !== undefined)
    return [...(shown ?? []), ...turns.slice(step?.index ?? 0)]
  }

  #selectTurns(): Turn[] {
    const { turns, runs, resources } = this.#transcript
    const kept = new Set(turns.slice(-1).flatMap(withGoal))
    const essential = [...kept]
    const free = this.#room - this.#tokensOf(essential)
    if (free < 0) throw this.#tooLarge('The goal with the last step', this.#room - free)

    const keep = (candidates: readonly Turn[], share: number, { unbroken = false } = {}) => {
      let left = free * share
      for (const candidate of candidates.slice(0, MAX_CANDIDATES)) {
        const added = withGoal(candidate).filter((turn) => !kept.has(turn))
        const tokens = this.#tokensOf(added)
        if (tokens > left && unbroken) return
        if (tokens > left) continue
        left -= tokens
        for (const turn of added) kept.add(turn)
      }
    }
    const newestFirst = <T>(items: readonly T[]) => items.slice(-MAX_CANDIDATES).reverse()
    const latestVersions = newestFirst([...resources.values()]).flatMap(
      ({ exchanges }) => exchanges.at(-1)?.turn ?? [],
    )
    const answers = newestFirst(runs).flatMap((run) => run.turns.slice(-1))

    keep(newestFirst(turns), SHARES.recent, { unbroken: true })
    keep(latestVersions, SHARES.resources)
    keep(answers, SHARES.earlierGoals)
    keep(this.#relevance.relatedTo(essential).filter(isCurrent), SHARES.relevant)
    return [...kept].sort((a, b) => a.index - b.index)
  }

  #render(turn: Turn): RenderedTurn {
    const known = this.#rendered.get(turn)
    if (known?.revision === turn.revision) return known
    const { messages, tokens } = this.#fit(turn)
    const rendered = {
      messages,
      tokens,
      nodes: messages.length > 0 ? nodesOf(turn) : [],
      revision: turn.revision,
    }
    this.#rendered.set(turn, rendered)
    return rendered
  }

  /** Shortens a turn's longest texts until there is room for its goal and some earlier turns. */
  #fit(turn: Turn): Pick<Prompt, 'messages' | 'tokens'> {
    const maxTokens = (this.#room - this.#tokensOf(withGoal(turn).slice(0, -1))) * MAX_TURN_SHARE
    // No tokenizer packs more than about eight characters into a token, so longer text need not be counted.
    for (let maxChars = Math.max(maxTokens * 8, MIN_CHARS); ; maxChars *= 0.85) {
      const messages = messagesOf(turn, Math.floor(maxChars))
      const tokens = this.#count(messages)
      if (tokens <= maxTokens || maxChars <= MIN_CHARS || turn.node.kind === 'goal')
        return { messages, tokens }
    }
  }

  #tokensOf(turns: readonly Turn[]): number {
    return turns.reduce((tokens, turn) => tokens + this.#render(turn).tokens, 0)
  }

  #count(messages: readonly Message[]): number {
    return messages.length === 0 ? 0 : this.#budget.countTokens(JSON.stringify(messages))
  }

  #tooLarge(what: string, tokens: number): AgentError {
    const { maxPromptTokens, fixedTokens } = this.#budget
    return new AgentError(
      'agent.maxPromptTokens',
      `${what} takes about ${tokens} tokens, and the instructions and tools ${fixedTokens}; maxPromptTokens is ${maxPromptTokens}.`,
    )
  }
}

/** A step is always shown with its goal, which explains it and starts the prompt with a user message. */
function withGoal(turn: Turn): Turn[] {
  return turn.node.kind === 'goal' ? [turn] : [...turn.run.turns.slice(0, 1), turn]
}

function isCurrent({ exchanges }: Turn): boolean {
  return exchanges.length === 0 || exchanges.some((exchange) => exchange.superseded === undefined)
}

function omissionNote(count: number): Message {
  return userMessage(`[${count} earlier steps are not shown. What they did still stands: do not redo it.]`)
}
