import type { ApprovalRecord } from '../contract/approval.ts'
import { EngineError } from '../contract/errors.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { CallTransaction } from '../data/transaction.ts'
import { reasonOf, rejection, uncollectedResult } from '../approvals/gate.ts'
import { statusOf } from '../approvals/store.ts'
import { type Preview, takePreview } from '../approvals/preview.ts'
import type { Call } from './call.ts'
import { callEvent } from './call-event.ts'
import { AGAIN, claim, collect, giveBack, hold, storedResult } from './reservations.ts'
import type { DryVerdict } from './dry-run.ts'
import { RefusedResult } from './refusal.ts'

/** Where one attempt at a call stands with the approval queue. */
export class Clearance {
  readonly #call: Call
  readonly #tx: CallTransaction
  /** Whether an entry matters even if no policy holds the call now: it may have been rejected, or have run. */
  readonly #remembers: boolean
  #entry: Promise<ApprovalRecord | undefined> | undefined

  constructor(call: Call, tx: CallTransaction, remembers: boolean) {
    this.#call = call
    this.#tx = tx
    this.#remembers = remembers
    // The read then travels with the transaction's first statement.
    if (remembers) tx.onBegin = () => void this.#read(tx).catch(() => {})
  }

  #read(via?: CallTransaction): Promise<ApprovalRecord | undefined> {
    return (this.#entry ??= this.#call.services.gate.backend(via).get(this.#call.approvalKey))
  }

  /** The call's entry, read once. A transaction that holds a connection must not wait for another. */
  async #load(): Promise<ApprovalRecord | undefined> {
    const call = this.#call
    if (!this.#remembers && call.judgement.rules.length === 0 && !call.onApproval) return undefined
    return this.#read(this.#tx.started ? this.#tx : undefined)
  }

  async refuseIfRejected(): Promise<void> {
    const entry = await this.#load()
    if (entry && statusOf(entry) === 'rejected') throw rejection(entry)
  }

  /**
   * Before a pure handler that a policy holds, so that it can tell which approval it runs on. An outside backend
   * cannot join the transaction, so its approval is spent here.
   */
  async lookAhead(): Promise<void> {
    const call = this.#call
    if (!call.dryRun) await this.refuseIfRejected()
    const entry = await this.#load()
    if (call.claimed) return
    call.approval = entry && statusOf(entry) === 'approved' ? entry : undefined
    // A decision's own run spends last, so that a retry which overtakes it runs instead of asking again.
    if (call.approval && !call.services.gate.transactional && !call.dryRun && !call.onApproval)
      await this.#spend(call.approval)
  }

  async #spend(entry: ApprovalRecord, result?: ToolResult): Promise<void> {
    const call = this.#call
    const { gate } = call.services
    const spent = await gate.spend(entry, call.origin.callId, this.#tx, result)
    if (!spent) throw AGAIN
    if (!gate.transactional) call.claimed = { approval: spent, key: false }
  }

  /** Before a handler that is not pure. The policies' reads belong in its transaction, so they run again. */
  async claimAhead(): Promise<void> {
    const [call, tx] = [this.#call, this.#tx]
    const { gate } = call.services
    const { rules } = call.judgement
    const excuses = (entry?: ApprovalRecord) =>
      entry?.status === 'approved' && !gate.difference(entry, rules, null)
    await this.refuseIfRejected()
    if (rules.length === 0 ? call.claimed || !call.keyed : call.claimed && excuses(call.approval)) return
    call.trace?.enter('approval')
    const { started } = tx
    if (started) await tx.rollback()
    await giveBack(call)
    const entry = rules.length > 0 ? await gate.backend().get(call.approvalKey) : undefined
    if (rules.length > 0 && !(entry && statusOf(entry) === 'approved' && excuses(entry)))
      await hold(call, null)
    await claim(call, entry)
    if (started) throw AGAIN
  }

  /** A decision may already have run this call, and changed what the policies and the handler now make of it. */
  async earlierResult(failed: boolean): Promise<ToolResult | undefined> {
    const call = this.#call
    if (call.dryRun || call.onApproval) return undefined
    if (failed) this.#entry = undefined
    const reading = failed && (this.#remembers || call.judgement.rules.length > 0)
    const entry = await (reading ? this.#read().catch(() => undefined) : this.#load())
    const result = uncollectedResult(entry)
    if (!entry || !result) return undefined
    await this.#tx.rollback()
    await collect(call, entry, result)
    if (result.isError) throw new RefusedResult(result)
    const { approvalKey, alreadyRan } = entry
    await call.services.runtime.audit.append([callEvent(call, { approvalKey, repeatOf: alreadyRan?.callId })])
    return result
  }

  async #preview(): Promise<Preview> {
    const [{ origin, services }, tx] = [this.#call, this.#tx]
    // A deferred constraint would otherwise pass here and fail the real commit.
    if (tx.changes.size > 0) await tx.query('SET CONSTRAINTS ALL IMMEDIATE')
    return takePreview(tx, origin.callId, services.omissions.scrub(tx.jobs, tx.changes.all))
  }

  async #approved(preview: Preview): Promise<ApprovalRecord | undefined> {
    const { claimed, approval, services, judgement } = this.#call
    const entry = claimed?.approval ? approval : await this.#load()
    return entry &&
      statusOf(entry) === 'approved' &&
      !services.gate.difference(entry, judgement.rules, preview)
      ? entry
      : undefined
  }

  /** The verdict that a pure call would get. */
  async dryVerdict(): Promise<DryVerdict> {
    const { rules } = this.#call.judgement
    const preview = await this.#preview()
    const entry = await this.#load()
    if (entry && statusOf(entry) === 'rejected') return { verdict: 'deny', reason: rejection(entry).message }
    if (rules.length === 0 || (await this.#approved(preview))) return { verdict: 'allow' }
    return { verdict: 'hold', reason: reasonOf({ rules }) }
  }

  /** Before the commit: spends the approval that a pure call needs, or holds the call. */
  async settle(pure: boolean, result: ToolResult): Promise<void> {
    const call = this.#call
    if (call.judgement.rules.length === 0 && !call.onApproval) return this.#closeUnneeded()
    if (!pure) return
    call.trace?.enter('approval')
    const preview = await this.#preview()
    const entry = await this.#approved(preview)
    if (!entry) return this.#askAgain(preview)
    if (call.claimed) return
    call.approval = entry
    await this.#spend(entry, call.onApproval ? storedResult(call, result) : undefined)
  }

  /** The call has come to be allowed as it is. Left open, its entry could be approved into a second execution. */
  async #closeUnneeded(): Promise<void> {
    const { services, origin, claimed, registered } = this.#call
    if (registered?.tool.pure) await this.refuseIfRejected()
    const entry = claimed?.approval ? undefined : await this.#load()
    if (!entry || !['pending', 'approved'].includes(statusOf(entry))) return
    if (!(await services.gate.spend(entry, origin.callId, this.#tx)) && registered?.tool.pure) throw AGAIN
  }

  async #askAgain(preview: Preview): Promise<never> {
    const call = this.#call
    const asked = await this.#load()
    await this.#tx.rollback()
    await giveBack(call)
    if (call.onApproval && asked?.status !== 'approved') {
      throw new EngineError('approval.notPending', { message: 'A retry has already used this approval.' })
    }
    if (call.judgement.rules.length === 0) call.judgement.rules.push(...(asked?.rules ?? []))
    return hold(call, preview)
  }
}
