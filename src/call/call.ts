import type { Services } from './services.ts'
import type { KeyedRequest } from '../limits/idempotency.ts'
import type { JsonObject } from '../contract/json.ts'
import type { CallTrace } from './telemetry.ts'
import type { CallRequest } from '../contract/executor.ts'
import type { TrustedArguments } from '../contract/tool.ts'
import type { Deadline } from './deadline.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import type { RegisteredTool } from '../tools/registered-tool.ts'
import type { EventOrigin } from '../audit/event.ts'

/** What is known of a call as soon as it arrives: enough to refuse it, and to record that. */
export interface Arrival {
  readonly services: Services
  readonly request: CallRequest
  /** Undefined when no such tool exists. */
  readonly registered: RegisteredTool | undefined
  readonly name: string
  readonly origin: EventOrigin
  /** Its label in the audit. */
  readonly action: string
  readonly startedAtMs: number
  readonly deadline: Deadline
  readonly trace: CallTrace | undefined
  /** The approved entry, if the engine makes this call for it (`runOnApproval`). */
  readonly onApproval: ApprovalRecord | undefined
}

/** An admitted call. It is frozen: all that changes while it runs belongs to an `Attempt`. */
export interface Call extends Arrival {
  readonly registered: RegisteredTool
  /** The request as JSON: what is hashed and recorded. */
  readonly args: JsonObject
  /** What the tool gets in the first attempt. */
  readonly input: unknown
  readonly trusted: TrustedArguments
  readonly dryRun: boolean
  /** It names another user than its caller. */
  readonly delegated: boolean
  /** Set if it has an idempotency key. */
  readonly keyed: (KeyedRequest & { readonly key: string }) | undefined
  /** The key of its entry in the approval queue, whether or not there is one. */
  approvalKey(): string
}
