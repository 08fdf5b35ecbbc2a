import { rowEvents } from '../changes/events.ts'
import { EngineError } from '../contract/errors.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { ToolResult } from '../contract/tool.ts'
import { SubjectAccess } from '../data/data-access.ts'
import { isTransient } from '../data/failures.ts'
import { CallTransaction } from '../data/transaction.ts'
import { Judgement } from '../policies/policy-set.ts'
import type { Builtin } from '../tools/builtin/builtin.ts'
import type { Registered } from '../tools/registry.ts'
import { jsonResult, textResult } from '../util/tool-result.ts'
import { maskResult } from '../visibility/masks.ts'
import { Clearance } from './approval-check.ts'
import { callEvent } from './call-event.ts'
import type { Call } from './call.ts'
import { handlerContext, policyContexts, type Work } from './context.ts'
import { dryRunReport, type DryVerdict } from './dry-run.ts'
import { RefusedResult } from './refusal.ts'
import { AGAIN, storedResult } from './reservations.ts'

/** One try at a validated call: one transaction, from the first policy to the commit. */
export class Attempt implements Work {
  readonly call: Call
  readonly tx: CallTransaction
  readonly access: SubjectAccess
  warnings: Work['warnings']
  readonly #registered: Registered
  readonly #governed: boolean
  readonly #clearance: Clearance

  constructor(call: Call, registered: Registered) {
    const { tool, builtin } = registered
    this.call = call
    this.#registered = registered
    this.#governed = !builtin?.ungoverned && call.services.policies.policies.length > 0
    this.tx = new CallTransaction(call.services.runtime, call.caller.subject, tool.name)
    this.tx.callerQueries = builtin !== undefined
    this.access = new SubjectAccess(this.tx, tool.requiredScope ? undefined : call.caller.scopes)
    this.#clearance = new Clearance(call, this.tx, this.#governed && (!builtin || builtin.writes === true))
    call.judgement = new Judgement()
    call.changes = this.tx.changes.all
    call.answers = this.tx.answers
    call.maskedValues = this.access.maskedValues
  }

  async run(): Promise<ToolResult> {
    try {
      const deciding = this.#decide()
      if (deciding) await this.call.until(() => deciding)
      const shared = this.#shared()
      const text = shared && (await shared)
      return text === undefined ? await this.#runAlone() : this.#masked(textResult(text))
    } catch (error) {
      // What broke the transaction is the cause, whatever a policy or the handler made of it.
      const cause = isTransient(this.tx.failure) ? this.tx.failure : error
      await this.tx.rollback()
      const settled = cause !== AGAIN && !isTransient(cause) && this.#registered.tool.pure
      const earlier = settled && (await this.#clearance.earlierResult(true))
      if (earlier) return earlier
      throw cause
    }
  }

  /** decide → approval → execute → review → commit with audit → mask */
  async #runAlone(): Promise<ToolResult> {
    const { call } = this
    const { judgement } = call
    const { tool, builtin } = this.#registered
    const clearance = this.#clearance
    if (judgement.denial) return this.#deny(judgement.denial)
    if (builtin && !this.#reviews()) this.#relax(builtin)
    if (!tool.pure) await clearance.claimAhead()
    else if (judgement.rules.length > 0) await clearance.lookAhead()

    const returned = await call.until(() => this.#execute())
    if (this.#reviews()) await this.#review()
    const earlier = tool.pure && (await clearance.earlierResult(false))
    if (earlier) return earlier
    if (judgement.denial) return this.#deny(judgement.denial)
    if (call.dryRun) return this.#report(await clearance.dryVerdict())
    const result = this.#masked(returned)
    await clearance.settle(tool.pure, result)
    await this.#commit(result)
    return result
  }

  #decide(): MaybePromise<void> {
    const { call, tx } = this
    if (!this.#governed) return
    call.trace?.enter('decide')
    const deciding = call.services.policies.decide(call.judgement, policyContexts(call, tx))
    return deciding ? deciding.then(() => this.#adoptMask()) : this.#adoptMask()
  }

  #adoptMask(): void {
    const { call } = this
    if (call.judgement.mask)
      call.mask = call.mask ? { ...call.mask, ...call.judgement.mask } : call.judgement.mask
    this.tx.mask = call.mask
  }

  /**
   * Tries the statement that concurrent calls share, where nothing but that statement is left to do. One call cannot
   * stop it, so the call must have time to wait for it, and for the one ahead of it.
   */
  #shared(): Promise<string | undefined> | undefined {
    const { call, tx } = this
    const { builtin } = this.#registered
    const { denial, rules } = call.judgement
    if (
      !builtin?.shared ||
      denial ||
      rules.length > 0 ||
      tx.started ||
      call.dryRun ||
      call.keyed ||
      call.onApproval ||
      call.timeoutMs < 2 * tx.runtime.settings.limits.statementTimeoutMs
    ) {
      return undefined
    }
    call.trace?.enter('execute')
    return builtin.shared(call.args ?? {}, this)
  }

  /** Where no policy has read or will read, a built-in tool needs less than a serializable transaction. */
  #relax({ writes, objectsOf }: Builtin): void {
    const { call, tx } = this
    if (!writes) tx.readWithoutTransaction(call)
    else if (objectsOf) tx.writeUnderLocks(objectsOf(call.args ?? {}))
  }

  #reviews(): boolean {
    const { services, name } = this.call
    if (!this.#governed) return false
    const { builtin } = this.#registered
    return builtin && !builtin.writes
      ? services.policies.reviews(name)
      : services.policies.policies.some((policy) => policy.review)
  }

  async #execute(): Promise<ToolResult> {
    const { call, tx, access } = this
    const { tool, builtin } = this.#registered
    call.trace?.enter('execute')
    call.handlerRan = true
    call.notes = undefined
    let result: ToolResult
    if (builtin) {
      const value = await builtin.run(call.args ?? {}, this)
      result = typeof value === 'string' ? textResult(value) : jsonResult(value)
    } else {
      const ctx = handlerContext(this)
      this.#registered.bind?.(ctx, this)
      result = await tool.toResult(await tool.run(call.input, ctx))
    }
    await access.settled()
    if (result.isError) throw new RefusedResult(this.#masked(result))
    tx.assertUsable()
    return result
  }

  async #review(): Promise<void> {
    const { call, tx } = this
    const { judgement, mask } = call
    const { tool } = this.#registered
    call.trace?.enter('review')
    const decided = judgement.rules.length
    judgement.hearsAll = call.dryRun
    const reviewing = call.services.policies.review(
      judgement,
      policyContexts(call, tx),
      tx.changes.all,
      tx.jobs,
      tx.runtime.catalog,
    )
    if (reviewing) await call.until(() => reviewing)
    this.#adoptMask()
    if (Object.keys(call.mask ?? {}).length > Object.keys(mask ?? {}).length) {
      // The call ran without this mask: a pure one runs again under it, and another is taken to have read it.
      if (tool.pure) throw AGAIN
      if (tx.started) this.access.maskedValues.push(undefined)
    }
    const [late] = judgement.rules.slice(decided)
    if (late && !tool.pure) {
      judgement.denial ??= new EngineError('mcp.policy.denied', {
        message: `The policy "${late.policy}" wants this call's changes approved, but ${tool.name} is not pure and cannot run twice.`,
        hint: 'An operator can declare the tool pure, or ask for approval in decide.',
      })
    }
  }

  async #deny(denial: EngineError): Promise<ToolResult> {
    // A policy that failed on a conflict has not judged the call.
    if (!this.call.dryRun || this.tx.failure) throw denial
    return this.#report({ verdict: 'deny', reason: denial.message })
  }

  async #report(verdict: DryVerdict): Promise<ToolResult> {
    const { call, tx } = this
    const report = await dryRunReport(this, verdict)
    await tx.rollback()
    call.approval = undefined
    await call.services.runtime.audit.append([callEvent(call)])
    return this.#masked(jsonResult(report))
  }

  async #commit(result: ToolResult): Promise<void> {
    const { call, tx } = this
    const { keyed, origin, services } = call
    const { runtime, outbox, idempotency } = services
    const { changes, jobs } = tx
    call.trace?.enter('commit')
    const event = callEvent(call, { jobs: jobs.map(({ job }) => job) })
    if (!tx.started && jobs.length === 0 && !keyed) {
      await tx.rollback()
      return this.#registered.builtin?.unaudited ? undefined : runtime.audit.append([event])
    }
    const kept = keyed && !this.#registered.secretResult && storedResult(call, result)
    await tx.commit((tx) =>
      Promise.all([
        runtime.audit.append([...rowEvents(runtime, origin, changes.all), event], tx),
        outbox.enqueue(tx, origin, jobs),
        keyed &&
          kept &&
          (call.claimed?.key
            ? idempotency.finish(keyed, kept, tx)
            : idempotency.claim(keyed, origin.callId, kept, tx)),
      ]),
    )
    if (jobs.length > 0) outbox.wake()
  }

  #masked(result: ToolResult): ToolResult {
    return maskResult(result, this.call.mask, this.access.maskedValues.length > 0)
  }
}
