import { policyContexts } from './policy-context.ts'
import { Judgement } from '../policies/judgement.ts'
import { maskResult } from '../visibility/masks.ts'
import type { PolicyContext } from '../contract/policy.ts'
import { CallTransaction } from '../data/transaction.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { JsonObject } from '../contract/json.ts'
import { Reservations } from './reservations.ts'
import type { Call } from './call.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import { SubjectAccess } from '../data/data-access.ts'

/** One try at a call: its transaction, and all that the stages learn on the way. */
export class Attempt {
  readonly call: Call
  readonly input: unknown
  readonly tx: CallTransaction
  readonly access: SubjectAccess
  /** Shared by all attempts at the call. */
  readonly reservations: Reservations
  /** Whether any policy can apply. */
  readonly governed: boolean
  /** False once an attempt has failed with the keys of a preview. */
  readonly mayPinKeys: boolean
  judgement = new Judgement()
  /** The approved entry that the call runs on. */
  approval: ApprovalRecord | undefined
  /** Whether the tool has been started, in this attempt or an earlier one. */
  toolRan: boolean
  /** From `ctx.audit.note`. */
  notes: JsonObject | undefined
  /** What `ctx.newId()` draws from. */
  idSeed: string | undefined
  /** What its changes do not show. */
  warnings: readonly string[] = []
  #contexts: readonly PolicyContext[] | undefined
  #entry: Promise<ApprovalRecord | undefined> | undefined

  constructor(call: Call, input = call.input, previous?: Attempt) {
    const { services, registered, request, name } = call
    this.call = call
    this.input = input
    this.tx = new CallTransaction(services.runtime, request.caller.subject, name)
    this.tx.callerQueries = registered.kind !== 'handler'
    // A mask that only `review` gave must bind the next attempt's queries too.
    this.tx.mask = previous?.tx.mask
    this.access = new SubjectAccess(
      this.tx,
      registered.tool.requiredScope ? undefined : request.caller.scopes,
    )
    this.reservations = previous?.reservations ?? new Reservations(call)
    this.governed = !registered.ungoverned && services.policies.policies.length > 0
    this.mayPinKeys = !previous || (previous.mayPinKeys && !previous.failedWithPinnedKeys)
    this.toolRan = previous?.toolRan ?? false
    // The read of the entry then travels with the transaction's first statement.
    if (this.governed && registered.kind !== 'read') this.tx.onBegin = () => void this.entry().catch(() => {})
  }

  async next(): Promise<Attempt> {
    const { call } = this
    const { registered, args, trusted, services, request } = call
    // A handler may have changed its input.
    const { input } = await registered.readArguments(
      structuredClone(args),
      trusted,
      services.runtime,
      request.caller.subject,
    )
    return new Attempt(call, input, this)
  }

  get needsApproval(): boolean {
    return this.judgement.rules.length > 0 || this.call.onApproval !== undefined
  }

  /** An entry can matter to a write even if no policy holds it now: it may have been rejected, or have run. */
  get entryMatters(): boolean {
    return this.needsApproval || (this.governed && this.call.registered.kind !== 'read')
  }

  /** Whether a policy may review its changes. */
  get mayBeReviewed(): boolean {
    if (!this.governed) return false
    const {
      services: { policies },
      registered,
      name,
    } = this.call
    if (registered.kind === 'read') return policies.reviews(name)
    return this.policyContexts.some(({ tool }) => policies.covering(tool).some(({ review }) => review))
  }

  /** Another row may have taken a key since, or the engine's role may not be allowed to write one. */
  get failedWithPinnedKeys(): boolean {
    return this.tx.pinnedKeys && ['data.duplicate', 'data.forbidden'].includes(this.tx.failure?.code ?? '')
  }

  get policyContexts(): readonly PolicyContext[] {
    return (this.#contexts ??= policyContexts(this.call, this.tx, this.input))
  }

  /** The call's entry in the approval queue, read once. One that the call has reserved is given as it was before. */
  async entry(): Promise<ApprovalRecord | undefined> {
    const { call, tx, reservations } = this
    if (!this.entryMatters) return undefined
    // A transaction that holds a connection must not wait for another.
    const backend = call.services.gate.backend(tx.started ? tx : undefined)
    return reservations.takenEntry ?? (this.#entry ??= backend.get(call.approvalKey()))
  }

  masked(result: ToolResult): ToolResult {
    return maskResult(result, this.tx.mask, this.access.maskedValues.length > 0)
  }
}
