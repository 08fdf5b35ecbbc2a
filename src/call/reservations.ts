import type { Call } from './call.ts'
import { send } from '../db/database.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import type { ToolResult } from '../contract/tool.ts'

/**
 * What a call has used up outside its transaction, where no rollback returns it: the idempotency key and the approval
 * of a tool that is not pure, and any approval in an outside backend.
 */
export class Reservations {
  readonly #call: Call
  hasKey = false
  /** The approval entry, as it was before it was spent. */
  takenEntry: ApprovalRecord | undefined
  #spent: ApprovalRecord | undefined

  constructor(call: Call) {
    this.#call = call
  }

  async takeKey(): Promise<void> {
    const { keyed, origin, services } = this.#call
    if (!keyed || this.hasKey) return
    await send(services.runtime.db, services.idempotency.claim(keyed, origin.callId))
    this.hasKey = true
  }

  /** Answers false if another call changed the entry first. */
  async takeApproval(entry: ApprovalRecord): Promise<boolean> {
    const { origin, onApproval, services } = this.#call
    if (this.#spent) return true
    const more = onApproval && { evidence: { ...entry.evidence, resultFollows: true } }
    this.#spent = await services.gate.spend(entry, origin.callId, undefined, more)
    this.takenEntry = this.#spent && entry
    return this.#spent !== undefined
  }

  /** For a call that had no effect. */
  async giveBack(): Promise<void> {
    const { keyed, services } = this.#call
    const [spent, entry, hadKey] = [this.#spent, this.takenEntry, this.hasKey]
    this.#spent = this.takenEntry = undefined
    this.hasKey = false
    if (spent && entry) await services.gate.backend().swap(spent, entry)
    if (hadKey && keyed) await services.idempotency.release(keyed)
  }

  /** For a run on approval that has committed. If this fails, the call has still succeeded. */
  async addResult(result: ToolResult): Promise<void> {
    const { services, origin } = this.#call
    try {
      if (this.#spent) await services.gate.backend().swap(this.#spent, { ...this.#spent, result })
    } catch (err) {
      services.log.error({ err, callId: origin.callId }, 'The result of an approved call could not be stored')
    }
  }

  /** For a call that failed after its tool had started. */
  async markFailed(failure: ToolResult): Promise<void> {
    const { keyed, onApproval, services } = this.#call
    const result = onApproval && failure
    if (this.#spent)
      await services.gate.backend().swap(this.#spent, { ...this.#spent, status: 'failed', result })
    if (this.hasKey && keyed) await send(services.runtime.db, services.idempotency.finish(keyed, failure))
  }
}
