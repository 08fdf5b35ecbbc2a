import { LRUCache } from 'lru-cache'
import type { Principal } from '../contract/identity.ts'
import { isObject, jsonText } from '../util/json.ts'

const known = new LRUCache<string, Principal>({ max: 10_000 })

/**
 * Validates a principal from a config, a resolver or a token, and drops unknown fields. Equal principals become the
 * same frozen object, so that anything cached per subject is computed once.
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

/** Accepts an integer too, because resolvers often return a row's primary key. */
function nameOf(value: unknown, field: string): string {
  if (typeof value === 'string' && value !== '' && !value.includes('\0')) return value
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return String(value)
  throw new Error(`A principal's "${field}" must be text, and not empty.`)
}

function listOf(value: unknown, field: string): string[] {
  if (Array.isArray(value) && value.every((item) => typeof item === 'string' && item !== '')) return value
  throw new Error(`A principal's "${field}" must be a list of names.`)
}
