export interface Principal {
  readonly id: string
  readonly roles: readonly string[]
  readonly scopes?: readonly string[]
  readonly teamId?: string
  readonly tenantId?: string
  readonly attributes?: Readonly<Record<string, unknown>>
  /** The identities that this credential may act for. */
  readonly actsFor?: readonly string[] | '*'
}

/** Who holds the credential. */
export interface Actor {
  /** A stable name for the holder, never the credential itself. */
  readonly key: string
  /** The same as `key`. */
  readonly id: string
  readonly type: 'host' | 'key' | 'oauth' | 'anonymous' | 'system'
  readonly label?: string
  readonly onBehalfOf?: string
}

/** How a host names itself. */
export type HostActor = string | Partial<Pick<Actor, 'key' | 'id' | 'label' | 'onBehalfOf'>>

/** A verified identity, as a transport hands it to the executor. Frozen callers and subjects are cached. */
export interface Caller {
  readonly subject: Principal
  readonly actor: Actor
  /** The credential's scopes. `admin` satisfies any, and hosts hold it. */
  readonly scopes: readonly string[]
  /** The credential's own principal; absent for hosts and anonymous callers. */
  readonly credential?: Principal
  readonly apiKeyId?: string
  /** The OAuth client that presented the token. */
  readonly clientId?: string
}
