import { LRUCache } from 'lru-cache'
import type { MaybePromise } from '../contract/json.ts'
import type { Holder } from './callers.ts'

/** How long the database's word on a key stands. It bounds how late a revocation is seen. */
const TRUSTED_MS = 800
/** From this age a use also refreshes the key in the background, so that busy keys never wait. */
const REFRESH_MS = 400

export interface LiveKey {
  readonly holder: Holder
  readonly expiresInMs: number
}

interface Entry extends LiveKey {
  /** When the query was sent: its answer may be as old as that. */
  readonly askedAt: number
  refreshing: boolean
}

export interface KeyCache {
  /** Rejects, and so refuses the key, when its entry is too old and the database does not answer. */
  find(secretHash: string): MaybePromise<Holder | undefined>
  /** Distrusts all that is known, answers still on their way included. */
  clear(): void
  /** Resolves when no lookup is running. */
  idle(): Promise<void>
}

/** Remembers issued keys briefly. Lookups share one query, and only one runs at a time. */
export function createKeyCache(
  load: (secretHashes: string[]) => Promise<ReadonlyMap<string, LiveKey>>,
): KeyCache {
  const entries = new LRUCache<string, Entry>({ max: 10_000 })
  let clearedAt = 0
  let running: Promise<unknown> = Promise.resolve()
  let next: { hashes: Set<string>; found: Promise<ReadonlyMap<string, LiveKey>> } | undefined

  function lookUp(secretHash: string): Promise<Holder | undefined> {
    if (!next) {
      const hashes = new Set<string>()
      next = { hashes, found: running.then(() => refresh([...hashes])) }
      running = next.found.catch(() => {})
    }
    next.hashes.add(secretHash)
    return next.found.then((keys) => keys.get(secretHash)?.holder)
  }

  async function refresh(hashes: string[]): Promise<ReadonlyMap<string, LiveKey>> {
    next = undefined
    const askedAt = performance.now()
    const keys = await load(hashes)
    for (const secretHash of hashes) {
      const key = keys.get(secretHash)
      if (key) entries.set(secretHash, { ...key, askedAt, refreshing: false })
      else entries.delete(secretHash)
    }
    return keys
  }

  return {
    find(secretHash) {
      const entry = entries.get(secretHash)
      if (!entry || entry.askedAt <= clearedAt) return lookUp(secretHash)
      const ageMs = performance.now() - entry.askedAt
      if (ageMs >= Math.min(TRUSTED_MS, entry.expiresInMs)) return lookUp(secretHash)
      if (ageMs > REFRESH_MS && !entry.refreshing) {
        entry.refreshing = true
        // If this fails, the entry ages out, and the next use meets the failure itself.
        lookUp(secretHash).catch(() => {})
      }
      return entry.holder
    },
    clear() {
      clearedAt = performance.now()
    },
    async idle() {
      await running
    },
  }
}
