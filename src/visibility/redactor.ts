import { isObject } from '../util/json.ts'

/** Gives a copy of a text, or of all the texts in a JSON value, with the secrets struck out. */
export type Redactor = <T>(value: T) => T

/** A shorter secret would be found by chance inside most words and numbers. */
const LONG_CHARS = 4
const RUN_OF_ONE_KIND = /^(\p{L}\p{L}|\p{N}\p{N})/u

/** The strings and numbers in a JSON value, as text. */
export function textsIn(value: unknown): string[] {
  if (typeof value === 'string' || typeof value === 'number') return [String(value)]
  return Array.isArray(value) || isObject(value) ? Object.values(value).flatMap(textsIn) : []
}

/**
 * Strikes secrets from text that a project's own code worded. Never give it the engine's text: a reader knows what that
 * says, so a gap in it would reveal the secret. For the same reason a secret stays where it is part of a text in `known`,
 * and a short one stays where it is only part of a longer word or number: `7` goes from "7 kg", but not from "1734".
 */
export function createRedactor(
  secrets: Iterable<string>,
  placeholder: string,
  known: readonly string[] = [],
): Redactor {
  // Indexed by their first characters, since a call may have read thousands. The longest that matches wins.
  const spellings = [...secrets].flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)])
  const longestFirst = [...new Set(spellings)].filter(Boolean).sort((a, b) => b.length - a.length)
  const byStart = Map.groupBy(longestFirst, (secret) => secret.slice(0, LONG_CHARS))
  const startLengths = [...new Set(Array.from(byStart.keys(), ({ length }) => length))]

  function secretAt(text: string, at: number, knownUpTo: number): string | undefined {
    const continues = (edge: number) => edge > 0 && RUN_OF_ONE_KIND.test(text.slice(edge - 1, edge + 1))
    const matches = (secret: string) =>
      text.startsWith(secret, at) &&
      at + secret.length > knownUpTo &&
      (secret.length >= LONG_CHARS || !(continues(at) || continues(at + secret.length)))
    for (const length of startLengths) {
      const secret = byStart.get(text.slice(at, at + length))?.find(matches)
      if (secret) return secret
    }
    return undefined
  }

  function strike(text: string): string {
    const knownEnds = endsOf(known, text)
    let [struck, from, knownUpTo] = ['', 0, 0]
    for (let at = 0; at < text.length; at++) {
      knownUpTo = Math.max(knownUpTo, knownEnds.get(at) ?? 0)
      const secret = secretAt(text, at, knownUpTo)
      if (!secret) continue
      if (at >= from) struck += text.slice(from, at) + placeholder
      from = Math.max(from, at + secret.length)
    }
    return struck + text.slice(from)
  }

  function redact(value: unknown): unknown {
    if (typeof value === 'string') return strike(value)
    if (Array.isArray(value)) return value.map(redact)
    if (!isObject(value) || value instanceof Date || ArrayBuffer.isView(value)) return value
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, redact(item)]))
  }

  return byStart.size === 0 ? (value) => value : (redact as Redactor)
}

/** For each place in `text` where one of `parts` starts, where the longest of them ends. */
function endsOf(parts: readonly string[], text: string): Map<number, number> {
  const ends = new Map<number, number>()
  for (const part of parts.filter(Boolean)) {
    for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + part.length))
      ends.set(at, Math.max(ends.get(at) ?? 0, at + part.length))
  }
  return ends
}
