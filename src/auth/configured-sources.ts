import type { AuthConfig, Identities } from '../contract/config.ts'
import { messageOf } from '../contract/errors.ts'
import type { Principal } from '../contract/identity.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { Log } from '../contract/log.ts'
import { DEFAULT_SCOPES, type Holder, holderOf } from './callers.ts'
import { toPrincipal } from './principals.ts'

/**
 * A configured key's `apiKeyId` is this prefix plus its principal's id. A hash of the key is not used, because a weak
 * key could be cracked from it.
 */
export const STATIC_KEY_ID = 'config:'

/** The keys written in `auth.source`, each with its holder. */
export function staticHolders(source: AuthConfig['source'] = {}): ReadonlyMap<string, Holder> {
  const entries = typeof source === 'function' ? [] : Object.entries(source)
  return new Map(
    entries.map(([key, stated]) => {
      // If there is only one key, the configured identities must be meant for it, so it may act for all of them.
      const actsFor = stated.actsFor ?? (entries.length === 1 ? '*' : undefined)
      return [key, sourceHolder(toPrincipal({ ...stated, actsFor }), STATIC_KEY_ID + stated.id)]
    }),
  )
}

/** Asks an `auth.source` function on every request, so that it can withdraw a credential at once. */
export function resolvedHolders(
  source: AuthConfig['source'],
  log: Log,
): ((header: string) => Promise<Holder | undefined>) | undefined {
  if (typeof source !== 'function') return undefined
  return async (header) => {
    try {
      const principal = await source(header)
      return principal ? sourceHolder(toPrincipal(principal)) : undefined
    } catch (error) {
      // The resolver's error message may contain the credential, which must not reach the log.
      const reason = messageOf(error).replaceAll(
        header.slice(header.indexOf(' ') + 1).trim() || header,
        '[credential]',
      )
      log.warn({ reason }, 'auth.source failed, so the credential was refused')
      return undefined
    }
  }
}

function sourceHolder(principal: Principal, apiKeyId?: string): Holder {
  return holderOf(principal, { type: 'key', scopes: principal.scopes ?? DEFAULT_SCOPES, apiKeyId })
}

/** Looks up the identities that credentials may act for. If the resolver throws, the identity counts as unknown. */
export function createDirectory(
  identities: Identities = {},
  log: Log,
): (reference: string) => MaybePromise<Principal | null> {
  if (typeof identities !== 'function') {
    const principals = new Map(
      Object.entries(identities).map(([reference, it]) => [reference, toPrincipal(it)]),
    )
    return (reference) => principals.get(reference) ?? null
  }
  return async (reference) => {
    try {
      const principal = await identities(reference)
      return principal ? toPrincipal(principal) : null
    } catch (error) {
      log.warn({ err: error }, 'adapters.mcp.identities failed, so the identity was refused')
      return null
    }
  }
}
