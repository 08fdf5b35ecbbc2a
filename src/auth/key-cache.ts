import { LRUCache } from 'lru-cache'
import type { MaybePromise } from '../contract/json.ts'
import type { Holder } from './callers.ts'

/** How long a cached key is trusted, and so the longest that a revoked key keeps working. */
const TRUSTED_MS = 800
/** Using an entry older than this refreshes it in the background, so that busy keys never wait. */
const REFRESH_MS = 400

export interface LiveKey {
  readonly holder: Holder
  readonly expiresInMs: number
}

interface CachedKey extends LiveKey {
  /** When the query was sent, not answered: the result may already be that old. */
  readonly askedAt: number
  refreshing: boolean
}

export interface KeyCache {
  /** Rejects if the entry is too old and the database does not answer, so the key is refused. */
  find(secretHash: string): MaybePromise<Holder | undefined>
  /** Invalidates every entry, including the results of lookups that are still running. */
  clear(): void
  /** Resolves when no lookup is running. */
  idle(): Promise<void>
}

/** Remembers issued keys briefly. Lookups share one query, and only one runs at a time. */
export function createKeyCache(
  load: (secretHashes: string[]) => Promise<ReadonlyMap<string, LiveKey>>,
): KeyCache {
  const entries = new LRUCache<string, CachedKey>({ max: 10_000 })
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
        // If the refresh fails, the entry expires and the next lookup reports the error.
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
