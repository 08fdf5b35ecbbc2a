import { LRUCache } from 'lru-cache'
import type { Principal } from '../contract/identity.ts'
import { isObject, jsonText } from '../util/json.ts'

const known = new LRUCache<string, Principal>({ max: 10_000 })

/**
 * Checks a principal from a config, a resolver or a token, and keeps only a principal's own fields. Equal
 * principals become one frozen object, so that whatever is compiled for a subject is compiled once.
 */
export function toPrincipal(value: unknown): Principal {
  if (!isObject(value)) throw new Error('A principal must be an object with an "id" and "roles".')
  const { id, roles, scopes, teamId, tenantId, attributes, actsFor } = value
  if (attributes != null && !isObject(attributes))
    throw new Error('A principal\'s "attributes" must be an object.')
  const text = jsonText({
    id: nameOf(id, 'id'),
    roles: listOf(roles, 'roles'),
    scopes: scopes == null ? undefined : listOf(scopes, 'scopes'),
    teamId: teamId == null ? undefined : nameOf(teamId, 'teamId'),
    tenantId: tenantId == null ? undefined : nameOf(tenantId, 'tenantId'),
    attributes: attributes ?? undefined,
    actsFor: actsFor == null || actsFor === '*' ? (actsFor ?? undefined) : listOf(actsFor, 'actsFor'),
  })
  const principal: Principal = known.get(text) ?? JSON.parse(text, (_, part: unknown) => Object.freeze(part))
  known.set(text, principal)
  return principal
}

/** Resolvers often hand over a row's integer key as it is. */
function nameOf(value: unknown, field: string): string {
  if (typeof value === 'string' && value !== '' && !value.includes('\0')) return value
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return String(value)
  throw new Error(`A principal's "${field}" must be text, and not empty.`)
}

function listOf(value: unknown, field: string): string[] {
  if (Array.isArray(value) && value.every((item) => typeof item === 'string' && item !== '')) return value
  throw new Error(`A principal's "${field}" must be a list of names.`)
}
