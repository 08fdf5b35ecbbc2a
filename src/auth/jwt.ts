import { hash } from 'node:crypto'
import type { JWTPayload, JWTVerifyGetKey } from 'jose'
import { LRUCache } from 'lru-cache'
import type { JwtConfig } from '../contract/config.ts'
import { EngineError, messageOf } from '../contract/errors.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { Log } from '../contract/log.ts'
import { isObject } from '../util/json.ts'
import type { Holder } from './callers.ts'
import { holderOfClaims } from './jwt-claims.ts'

const JWT = /^[\w-]+\.[\w-]+\.[\w-]+$/
const DISCOVERY_TIMEOUT_MS = 5_000
/** A verified token is checked again after this long, in case its signing key was withdrawn. */
const TOKEN_CACHE_MS = 60_000
/** The jose error codes that mean the identity provider failed. All others mean that the token is bad. */
const PROVIDER_ERROR_CODES = new Set(['ERR_JWKS_TIMEOUT', 'ERR_JWKS_INVALID', 'ERR_JOSE_GENERIC'])

export function isJwt(token: string): boolean {
  return JWT.test(token)
}

/** The verifier returns `undefined` for a bad token, and throws `engine.unavailable` if the provider fails. */
export function createJwtVerifier(
  config: JwtConfig,
  log: Log,
): (token: string) => MaybePromise<Holder | undefined> {
  const { issuer, audience } = config
  const verified = new LRUCache<string, { holder: Holder; until: number }>({ max: 10_000 })
  let signingKeys: Promise<JWTVerifyGetKey> | undefined

  const findKey: JWTVerifyGetKey = async (...token) => {
    signingKeys ??= openSigningKeys(config).catch((error: unknown) => {
      signingKeys = undefined
      throw error
    })
    return (await signingKeys)(...token)
  }

  async function claimsOf(token: string): Promise<JWTPayload | undefined> {
    const { jwtVerify, errors } = await import('jose')
    try {
      return (await jwtVerify(token, findKey, { issuer, audience, requiredClaims: ['exp'] })).payload
    } catch (cause) {
      if (cause instanceof errors.JOSEError && !PROVIDER_ERROR_CODES.has(cause.code)) {
        log.debug({ reason: cause.message }, 'A token was refused')
        return undefined
      }
      const message = "The token could not be checked, because its issuer's signing keys are out of reach."
      throw new EngineError('engine.unavailable', { message, hint: 'Try again shortly.', cause })
    }
  }

  async function verify(token: string, fingerprint: string): Promise<Holder | undefined> {
    const claims = await claimsOf(token)
    if (!claims) return undefined
    const holder = await holderOfClaims(claims, config.claims).catch((error: unknown) => {
      log.warn(
        { reason: messageOf(error) },
        'A valid token could not be mapped to a principal; see auth.jwt.claims',
      )
    })
    if (!holder) return undefined
    verified.set(fingerprint, {
      holder,
      until: Math.min(Number(claims.exp) * 1_000, Date.now() + TOKEN_CACHE_MS),
    })
    return holder
  }

  return (token) => {
    const fingerprint = hash('sha256', token)
    const known = verified.get(fingerprint)
    return known && known.until > Date.now() ? known.holder : verify(token, fingerprint)
  }
}

async function openSigningKeys({ issuer, jwksUrl }: JwtConfig): Promise<JWTVerifyGetKey> {
  const { createRemoteJWKSet } = await import('jose')
  return createRemoteJWKSet(new URL(jwksUrl ?? (await discoverJwksUrl(issuer))))
}

/** Tries OpenID Connect discovery, then RFC 8414 metadata. */
async function discoverJwksUrl(issuer: string): Promise<string> {
  const { origin, pathname } = new URL(issuer)
  const path = pathname.replace(/\/$/, '')
  for (const url of [
    `${origin}${path}/.well-known/openid-configuration`,
    `${origin}/.well-known/oauth-authorization-server${path}`,
  ]) {
    const response = await fetch(url, { signal: AbortSignal.timeout(DISCOVERY_TIMEOUT_MS) })
    const metadata: unknown = await response.json().catch(() => undefined)
    if (isObject(metadata) && metadata.issuer === issuer && typeof metadata.jwks_uri === 'string') {
      return metadata.jwks_uri
    }
  }
  throw new Error(
    `${issuer} publishes no metadata with exactly that issuer and a jwks_uri. Set auth.jwt.jwksUrl.`,
  )
}
