import { isDeepStrictEqual } from 'node:util'
import type { Settings } from '../contract/config.ts'
import { EngineError, type ErrorBody, isEngineError } from '../contract/errors.ts'
import type { Caller, Principal } from '../contract/identity.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { Log } from '../contract/log.ts'
import { andThen } from '../util/and-then.ts'
import { ANONYMOUS, actingFor, type Holder, mayNotActFor } from './callers.ts'
import { createDirectory, resolvedHolders, STATIC_KEY_ID, staticHolders } from './configured-sources.ts'
import { createJwtVerifier, isJwt } from './jwt.ts'
import { createKeyStore, isIssuedKey, type KeyStore, type KeyStoreOptions } from './key-store.ts'
import { type RequestOrigin, challengeOf } from './oauth-resource.ts'

const BEARER = /^Bearer +(\S+)$/i

interface AuthHeaders {
  /** The whole `Authorization` header. */
  readonly authorization?: string | undefined
  readonly onBehalfOf?: string | undefined
}

export interface Authenticator {
  /** Returns the anonymous caller if there is no credential. Synchronous for configured and cached keys. */
  authenticate(presented: AuthHeaders): MaybePromise<Caller>
  resolveIdentity(reference: string): Promise<Principal | null>
  /** Looks up a stored caller's current roles and scopes. Returns `null` if it can no longer make calls. */
  currentCaller(stored: Caller): Promise<Caller | null>
  /** The value of `WWW-Authenticate`. Leave `error` out for a request that had no credential. */
  challenge(address: RequestOrigin, error?: ErrorBody, heldScopes?: readonly string[]): string
  readonly keys: KeyStore['keys']
  close(): Promise<void>
}

interface AuthenticatorOptions extends KeyStoreOptions {
  readonly settings: Pick<Settings, 'auth' | 'identities' | 'server'>
  readonly log: Log
}

/** The same error for a missing, wrong, expired or revoked credential, so that it reveals nothing. */
export function unauthorized(): EngineError {
  return new EngineError('auth.unauthorized', {
    message: 'A valid credential is required.',
    hint: 'Send it in the header "Authorization: Bearer <credential>".',
  })
}

export function createAuthenticator({ db, settings, audit, log }: AuthenticatorOptions): Authenticator {
  const { source, jwt } = settings.auth
  const configured = staticHolders(source)
  const resolve = resolvedHolders(source, log)
  const verifyJwt = jwt && createJwtVerifier(jwt, log)
  const issued = createKeyStore({ db, audit })
  const findIdentity = createDirectory(settings.identities, log)

  function findHolder(authorization: string): MaybePromise<Holder | undefined> {
    const token = BEARER.exec(authorization)?.[1] ?? ''
    const holder = configured.get(token)
    if (holder) return holder
    if (isIssuedKey(token)) return issued.findBySecret(token)
    const verified = verifyJwt && isJwt(token) ? verifyJwt(token) : undefined
    return andThen(verified, (found) => found ?? resolve?.(authorization))
  }

  function callerOf(holder: Holder | undefined, onBehalfOf: string | undefined): MaybePromise<Caller> {
    if (!holder) throw unauthorized()
    if (onBehalfOf === undefined) return holder
    if (!holder.credential.actsFor) throw mayNotActFor()
    return andThen(findIdentity(onBehalfOf), (identity) => actingFor(holder, onBehalfOf, identity))
  }

  /** JWTs and a resolver's credentials are not stored and cannot be checked again, so their stored roles are used. */
  async function currentHolder(stored: Caller, credential: Principal): Promise<Holder | undefined> {
    const { apiKeyId } = stored
    if (apiKeyId === undefined) return { ...stored, subject: credential, credential }
    if (!apiKeyId.startsWith(STATIC_KEY_ID)) return issued.findById(apiKeyId)
    const sameIdHolders = [...configured.values()].filter(
      (holder) => holder.apiKeyId === apiKeyId && holder.credential.tenantId === credential.tenantId,
    )
    return sameIdHolders.length === 1
      ? sameIdHolders[0]
      : sameIdHolders.find((it) => isDeepStrictEqual(it.credential, credential))
  }

  return {
    authenticate({ authorization, onBehalfOf }) {
      if (!authorization) return onBehalfOf === undefined ? ANONYMOUS : callerOf(undefined, onBehalfOf)
      const holder = findHolder(authorization)
      return holder instanceof Promise
        ? holder.then((it) => callerOf(it, onBehalfOf))
        : callerOf(holder, onBehalfOf)
    },
    resolveIdentity: async (reference) => findIdentity(reference),
    async currentCaller(stored) {
      if (!stored.credential) return stored
      const holder = await currentHolder(stored, stored.credential)
      try {
        const caller = await callerOf(holder, stored.actor.onBehalfOf)
        const { id, tenantId } = caller.subject
        return id === stored.subject.id && tenantId === stored.subject.tenantId ? caller : null
      } catch (error) {
        if (isEngineError(error)) return null
        throw error
      }
    },
    challenge: (address, error, heldScopes) => challengeOf(settings, address, error, heldScopes),
    keys: issued.keys,
    close: () => issued.close(),
  }
}
