import type { Page } from './data.ts'
import type { Principal } from './identity.ts'

export interface ApiKeyRequest {
  /** What the key is for, as lists and the audit show it. */
  readonly name: string
  /** Whose key it is. A key holds only the scopes that this lists. */
  readonly principal: Principal
  /** A time, or a span from now such as `90d`, `12h`, `30m` or `45s`. Left out, the key does not expire. */
  readonly expires?: string | Date | undefined
}

export interface ApiKey {
  readonly id: string
  readonly name: string
  readonly principal: Principal
  readonly status: 'active' | 'expired' | 'revoked'
  readonly createdBy: string
  readonly createdAt: string
  readonly expiresAt: string | null
  readonly revokedAt: string | null
}

export interface IssuedApiKey extends ApiKey {
  /** The secret. Only its hash is stored, so it cannot be shown again. */
  readonly key: string
}

export interface ApiKeyQuery {
  /** Include expired and revoked keys. */
  readonly all?: boolean | undefined
  readonly limit?: number | undefined
  readonly cursor?: string | undefined
}

/** Keys as a host manages them. `by` is only recorded. */
export interface ApiKeys {
  issue(request: ApiKeyRequest, by?: string): Promise<IssuedApiKey>
  /** Newest first. */
  list(query?: ApiKeyQuery): Promise<Page<ApiKey>>
  /** Revoking a key again changes nothing. */
  revoke(id: string, by?: string): Promise<ApiKey>
}
