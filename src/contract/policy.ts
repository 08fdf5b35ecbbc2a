import type { Change, DataReader, EnqueuedJob, Operation } from './data.ts'
import type { Actor, Principal } from './identity.ts'
import type { JsonObject, MaybePromise } from './json.ts'

/** Field names, each with the placeholder that is shown in place of its value. */
export type Mask = Readonly<Record<string, unknown>>

export type Verdict =
  | { readonly allow: true; readonly mask?: Mask }
  | { readonly allow: false; readonly reason: string; readonly errorCode?: string }
  | {
      readonly allow: false
      readonly requireApproval: true
      /** A label for the rule. The key that callers see is a hash of the request. */
      readonly approvalKey?: string
      readonly reason?: string
      readonly approverRoles?: readonly string[]
      readonly approverIds?: readonly string[]
      readonly runOnApproval?: boolean
    }

export interface PolicyContext {
  readonly tool: string
  readonly args: JsonObject
  readonly subject: Principal
  readonly actor: Actor
  readonly action: string
  readonly callId: string
  readonly now: Date
  readonly signal: AbortSignal
  /** Read-only, in the call's own transaction, with every field of the subject's rows. */
  readonly dataAccess: DataReader
}

export interface ReviewContext extends PolicyContext {
  /** The real changes that `match` selects, cascades and hook writes included. */
  readonly changes: readonly Change[]
  readonly jobs: readonly EnqueuedJob[]
}

/** The type inferred for a policy without annotations. The engine checks the real verdict at run time. */
interface InferredVerdict {
  readonly allow: boolean
}

export interface Policy<Answer = Verdict | InferredVerdict> {
  readonly name: string
  readonly description?: string
  readonly match?: {
    readonly tools?: readonly string[]
    readonly objects?: readonly string[]
    readonly operations?: readonly Operation[]
  }
  /** Runs before the handler. */
  decide?(ctx: PolicyContext): MaybePromise<Answer>
  /** Runs before commit. */
  review?(ctx: ReviewContext): MaybePromise<Answer>
}

/** Gives a policy's functions their types. */
export function definePolicy(policy: Policy<Verdict>): Policy<Verdict> {
  return policy
}
