import type { Actor, Caller, HostActor, Principal } from '../contract/identity.ts'

export function hostActor(stated: HostActor | undefined, defaultKey: string): Actor {
  const {
    id,
    key = id ?? defaultKey,
    label,
    onBehalfOf,
  } = typeof stated === 'string' ? { key: stated } : (stated ?? {})
  return { key, id: key, type: 'host', ...(label && { label }), ...(onBehalfOf && { onBehalfOf }) }
}

export function hasScope(caller: Pick<Caller, 'scopes'>, scope: string): boolean {
  return caller.scopes.includes(scope) || caller.scopes.includes('admin')
}

export function hasAnyRole(principal: Principal, roles: readonly string[]): boolean {
  return principal.roles.some((role) => roles.includes(role))
}

/** What OAuth allows in a scope, which is also what a `WWW-Authenticate` header can carry. */
export const SCOPE = /^[\x21\x23-\x5B\x5D-\x7E]+$/
