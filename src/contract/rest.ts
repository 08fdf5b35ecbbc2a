import type { Actor, Principal } from './identity.ts'
import type { ObjectSurface } from './object-description.ts'
import type { Tool } from './tool.ts'

export type Identity = Pick<Principal, 'id' | 'roles' | 'teamId' | 'tenantId'>

/** The answer of `GET /api/me`. */
export interface Me {
  readonly actor: Actor
  readonly subject: Identity
  readonly scopes: readonly string[]
  readonly maxPageRows: number
  /** What this engine records. */
  readonly features: { readonly audit: boolean; readonly replay: boolean }
}

export type ToolDescription = Pick<
  Tool,
  'name' | 'description' | 'inputSchema' | 'outputSchema' | 'annotations' | 'auth' | 'pure'
>

/** An entry of `GET /api/identities`. */
export interface KnownIdentity extends Identity {
  /** What `X-Weavekit-On-Behalf-Of` would say. */
  readonly reference: string
}

/** The answer of `GET /api/surface`. */
export interface IdentitySurface {
  readonly subject: Identity
  /** Whether the caller may make calls as this subject, and not only look. */
  readonly mayAct: boolean
  readonly tools: readonly ToolDescription[]
  readonly objects: readonly ObjectSurface[]
}
