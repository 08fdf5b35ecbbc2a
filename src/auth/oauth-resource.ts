import type { JwtConfig, Settings } from '../contract/config.ts'
import type { ErrorBody } from '../contract/errors.ts'
import { SCOPE } from '../util/identity.ts'

export const METADATA_PATH = '/.well-known/oauth-protected-resource'

/** The scopes that a client requests at first. It requests more when a call fails with `insufficient_scope`. */
const BASIC_SCOPES = ['records:read', 'records:write']

/** Where a request was sent. Its host has been checked. */
export interface RequestOrigin {
  readonly protocol: string
  readonly host: string
}

type OAuthSettings = Pick<Settings, 'auth' | 'server'>

/** The value of `WWW-Authenticate`. Without `error`, it answers a request that had no credential. */
export function challengeOf(
  settings: OAuthSettings,
  address: RequestOrigin,
  error?: ErrorBody,
  heldScopes: readonly string[] = [],
): string {
  const lacksScope = error?.code === 'auth.insufficientScope'
  // The client's new token replaces its old one, so the challenge also lists the scopes that it already has.
  // `offline_access` is left out: the client decides whether it wants a refresh token.
  const scopes = lacksScope
    ? [...heldScopes.filter((scope) => scope !== 'offline_access'), error.requiredScope ?? '']
    : settings.auth.jwt
      ? BASIC_SCOPES
      : []
  const resource = settings.auth.jwt && resourceUrl(settings.auth.jwt, settings, address)
  const parameters = {
    realm: 'toolweave',
    error: error && (lacksScope ? 'insufficient_scope' : 'invalid_token'),
    scope: [...new Set(scopes)].filter((scope) => SCOPE.test(scope)).join(' '),
    resource_metadata: resource && URL.parse(`${METADATA_PATH}/mcp`, resource)?.href,
  }
  const stated = Object.entries(parameters).filter(([, value]) => value)
  return `Bearer ${stated.map(([name, value]) => `${name}="${value}"`).join(', ')}`
}

/** This server's description under RFC 9728. */
export function resourceMetadata(jwt: JwtConfig, settings: OAuthSettings, address: RequestOrigin): object {
  return {
    resource: resourceUrl(jwt, settings, address),
    resource_name: 'toolweave',
    authorization_servers: [jwt.issuer],
    scopes_supported: BASIC_SCOPES,
    bearer_methods_supported: ['header'],
  }
}

function resourceUrl(
  { audience }: JwtConfig,
  { server }: OAuthSettings,
  { protocol, host }: RequestOrigin,
): string {
  if (/^https?:\/\//.test(audience) && URL.canParse(audience)) return audience
  return `${server.publicUrl?.replace(/\/$/, '') ?? `${protocol}://${host}`}/mcp`
}
