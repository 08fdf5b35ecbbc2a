import { LRUCache } from 'lru-cache'
import { EngineError } from '../contract/errors.ts'
import type { Caller, Principal } from '../contract/identity.ts'
import { hasScope } from '../util/identity.ts'

/** The scopes of a principal from `auth.source` that lists none. */
export const DEFAULT_SCOPES: readonly string[] = Object.freeze([
  'records:read',
  'records:write',
  'approvals:decide',
])

export const ANONYMOUS: Caller = Object.freeze({
  subject: Object.freeze({ id: 'anonymous', roles: Object.freeze([]) }),
  actor: Object.freeze({ key: 'anonymous', id: 'anonymous', type: 'anonymous' }),
  scopes: Object.freeze([]),
})

/** A caller that presented a verified credential and acts as itself, not on behalf of someone else. */
export interface Holder extends Caller {
  readonly credential: Principal
}

interface HolderOptions {
  readonly type: 'key' | 'oauth'
  readonly scopes: readonly string[]
  readonly label?: string
  readonly apiKeyId?: string
  readonly clientId?: string | undefined
}

const holders = new LRUCache<string, Holder>({ max: 10_000 })

/** Returns the same frozen object for the same principal and credential, so callers can be cache keys. */
export function holderOf(principal: Principal, options: HolderOptions): Holder {
  const { type, label, scopes, apiKeyId, clientId } = options
  const key = JSON.stringify([principal, options])
  const holder: Holder =
    holders.get(key) ??
    Object.freeze({
      subject: principal,
      actor: Object.freeze({ key: principal.id, id: principal.id, type, ...(label && { label }) }),
      scopes: Object.freeze([...scopes]),
      credential: principal,
      ...(apiKeyId && { apiKeyId }),
      ...(clientId && { clientId }),
    })
  holders.set(key, holder)
  return holder
}

const callersOnBehalf = new WeakMap<Holder, WeakMap<Principal, Caller>>()

/** The caller for `holder` acting on behalf of `identity`, looked up by `reference`. Throws if that is not allowed. */
export function actingFor(holder: Holder, reference: string, identity: Principal | null): Caller {
  if (!identity || !mayActFor(holder.credential, reference, identity)) throw mayNotActFor()
  const callers = callersOnBehalf.getOrInsertComputed(holder, () => new WeakMap())
  const known = callers.get(identity)
  if (known?.actor.onBehalfOf === reference) return known
  const caller = Object.freeze({
    ...holder,
    subject: identity,
    actor: Object.freeze({ ...holder.actor, onBehalfOf: reference }),
    scopes: Object.freeze(sharedScopes(holder, identity)),
  })
  callers.set(identity, caller)
  return caller
}

function mayActFor({ actsFor = [], tenantId }: Principal, reference: string, identity: Principal): boolean {
  if (tenantId !== undefined && identity.tenantId !== tenantId) return false
  return actsFor === '*' || actsFor.includes(reference) || actsFor.includes(identity.id)
}

/** An identity's scopes can narrow the credential's scopes, but never add to them. */
function sharedScopes(holder: Holder, { scopes }: Principal): readonly string[] {
  if (!scopes || scopes.includes('admin')) return holder.scopes
  return scopes.filter((scope) => hasScope(holder, scope))
}

/** The same error for every cause, so that it does not reveal which identities exist. */
export function mayNotActFor(): EngineError {
  return new EngineError('auth.forbidden', {
    message: 'This credential may not act for that identity.',
    hint: 'X-Weavekit-On-Behalf-Of must name one of the identities in its "actsFor", in its own tenant.',
  })
}
