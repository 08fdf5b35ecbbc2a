import { textOfParts } from '../util/agent-graph.ts'
import { textOfContent } from './content.ts'
import type { Turn } from './transcript.ts'

// Chinese and Japanese have no spaces, so each ideograph counts as a word.
const WORD = /\p{sc=Han}|[^\p{sc=Han}\p{P}\p{S}\p{Z}\p{C}]+/gu
// These limits keep the cost of a step constant, however long the run is.
const CHARS_PER_TEXT = 4_000
const TURNS_PER_WORD = 8

/** Finds older turns that share rare words, such as ids and names, with the work at hand. */
export class RelevanceIndex {
  readonly #words = new Map<string, { count: number; readonly latest: Turn[] }>()
  #indexed = 0

  catchUp(turns: readonly Turn[]): void {
    for (const turn of turns.slice(this.#indexed)) {
      for (const word of wordsOf(turn)) {
        const entry = this.#words.getOrInsert(word, { count: 0, latest: [] })
        entry.count++
        if (entry.latest.push(turn) > TURNS_PER_WORD) entry.latest.shift()
      }
    }
    this.#indexed = turns.length
  }

  /** The most relevant first. */
  relatedTo(turns: readonly Turn[]): Turn[] {
    const scores = new Map<Turn, number>()
    for (const word of new Set(turns.flatMap((turn) => [...wordsOf(turn)]))) {
      const { count = 0, latest = [] } = this.#words.get(word) ?? {}
      for (const turn of latest) scores.set(turn, (scores.get(turn) ?? 0) + Math.log(this.#indexed / count))
    }
    return [...scores].sort(([a, x], [b, y]) => y - x || b.index - a.index).map(([turn]) => turn)
  }
}

function wordsOf({ node, exchanges }: Turn): Set<string> {
  const texts = [
    node.kind === 'goal' ? node.text : textOfParts(node.parts),
    ...exchanges.flatMap(({ call, result }) => [call.input, textOfContent(result?.content ?? [])]),
  ]
  return new Set(texts.flatMap((text) => text.slice(0, CHARS_PER_TEXT).toLowerCase().match(WORD) ?? []))
}
