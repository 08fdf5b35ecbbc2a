import type { JwtConfig } from '../contract/config.ts'
import type { JsonObject } from '../contract/json.ts'
import { isObject } from '../util/json.ts'
import { type Holder, holderOf } from './callers.ts'
import { toPrincipal } from './principals.ts'

const DEFAULT_CLAIMS = { id: 'sub', roles: 'roles', teamId: 'team_id', tenantId: 'tenant_id' }

/** Maps a verified token's claims to a caller. Returns nothing if the configured mapping rejects them. */
export async function holderOfClaims(
  claims: JsonObject,
  mapping: JwtConfig['claims'],
): Promise<Holder | undefined> {
  const mapped = typeof mapping === 'function' ? await mapping(claims) : mapClaims(claims, mapping)
  if (!mapped) return undefined
  const principal = toPrincipal({ ...mapped, scopes: mapped.scopes ?? wordsOf(claims.scope ?? claims.scp) })
  const client = claims.client_id ?? claims.azp
  return holderOf(principal, {
    type: 'oauth',
    scopes: principal.scopes ?? [],
    clientId: typeof client === 'string' ? client : undefined,
  })
}

function mapClaims(claims: JsonObject, mapping: Readonly<Record<string, string>> = {}): JsonObject {
  const names = Object.entries({ ...DEFAULT_CLAIMS, ...mapping })
  const parts = Object.fromEntries(names.map(([part, name]) => [part, claimAt(claims, name)]))
  return {
    ...parts,
    roles: typeof parts.roles === 'string' ? [parts.roles] : (parts.roles ?? []),
    scopes: mapping.scopes === undefined ? undefined : wordsOf(parts.scopes),
  }
}

/** A claim's own name may hold dots, as `https://example.com/roles` does. */
function claimAt(claims: unknown, path: string): unknown {
  if (!isObject(claims)) return undefined
  if (Object.hasOwn(claims, path)) return claims[path]
  const parent = Object.keys(claims).find((name) => path.startsWith(`${name}.`))
  return parent === undefined ? undefined : claimAt(claims[parent], path.slice(parent.length + 1))
}

function wordsOf(claim: unknown): unknown {
  return typeof claim === 'string' ? claim.split(' ').filter(Boolean) : (claim ?? [])
}
