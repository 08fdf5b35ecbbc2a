import type { ApprovalRecord } from '../contract/approval.ts'
import { EngineError } from '../contract/errors.ts'
import type { MaybePromise } from '../contract/json.ts'
import { errorOf, jsonResult, textResult } from '../contract/result.ts'
import type { ToolResult } from '../contract/tool.ts'
import { SubjectAccess } from '../data/data-access.ts'
import { isTransient } from '../data/failures.ts'
import { decodeChange } from '../data/images.ts'
import { rowEvents } from '../data/row-events.ts'
import { Session } from '../data/session.ts'
import { reasonOf, rejection, uncollectedResult } from '../guardrails/approval-gate.ts'
import { statusOf } from '../guardrails/approval-store.ts'
import { maskResult } from '../guardrails/masks.ts'
import { Judgement } from '../guardrails/policies.ts'
import { type Preview, takePreview } from '../guardrails/preview.ts'
import type { Builtin } from './builtin/builtin.ts'
import type { Call } from './call.ts'
import { callEvent } from './call-event.ts'
import { AGAIN, claim, collect, giveBack, hold, storedResult } from './claims.ts'
import { handlerContext, policyContexts, type Work } from './context.ts'
import { type DryVerdict, dryRunReport } from './dry-run.ts'
import type { Registered } from './registry.ts'

/** A handler's own `isError` result, which rolls back like a throw. */
export class RefusedResult extends Error {
  readonly result: ToolResult

  constructor(result: ToolResult) {
    super(errorOf(result)?.message)
    this.result = result
  }
}

/** One try at a validated call: one transaction, from the first policy to the commit. */
export class Attempt implements Work {
  readonly call: Call
  readonly session: Session
  readonly access: SubjectAccess
  parts: Work['parts']
  warnings: Work['warnings']
  readonly #registered: Registered
  readonly #governed: boolean
  #entry: Promise<ApprovalRecord | undefined> | undefined

  constructor(call: Call, registered: Registered) {
    const { tool, builtin } = registered
    this.call = call
    this.#registered = registered
    this.#governed = !builtin?.ungoverned && call.services.policies.policies.length > 0
    this.session = new Session(call.services.runtime, call.caller.subject, tool.name)
    this.session.callerQueries = builtin !== undefined
    this.access = new SubjectAccess(this.session, tool.requiredScope ? undefined : call.caller.scopes)
    call.judgement = new Judgement()
    call.changes = this.session.changes
    call.maskedValues = this.access.maskedValues
  }

  async run(): Promise<ToolResult> {
    try {
      const deciding = this.#decide()
      if (deciding) await deciding
      const shared = this.#shared()
      const text = shared && (await shared)
      return text === undefined ? await this.#runAlone() : this.#masked(textResult(text))
    } catch (error) {
      // What broke the transaction is the cause, whatever a policy or the handler made of it.
      const cause = isTransient(this.session.failure) ? this.session.failure : error
      await this.session.rollback()
      const earlier = cause === AGAIN || isTransient(cause) ? undefined : await this.#earlierResult(true)
      if (earlier) return earlier
      throw cause
    }
  }

  /** decide → approval → execute → review → commit with audit → mask */
  async #runAlone(): Promise<ToolResult> {
    const { call, session } = this
    const { tool, builtin } = this.#registered
    if (call.judgement.denial) return this.#deny(call.judgement.denial)
    if (builtin && !this.#reviews()) this.#relax(builtin)
    if (!tool.pure) await this.#claimAhead()
    else if (this.#governed && (!builtin || builtin.writes || call.judgement.rules.length > 0))
      await this.#lookAhead()

    const returned = await call.until(() => this.#execute())
    if (this.#reviews()) await this.#review()
    const earlier = await this.#earlierResult(false)
    if (earlier) return earlier
    if (call.judgement.denial) return this.#deny(call.judgement.denial)
    const result = this.#masked(returned)
    if (call.dryRun || call.judgement.rules.length > 0 || call.onApproval) {
      const preview = await this.#preview()
      if (call.dryRun) return this.#report(await this.#dryVerdict(preview))
      await this.#spendApproval(preview, result)
    }
    await this.#commit(result)
    return result
  }

  #decide(): MaybePromise<void> {
    const { call, session } = this
    if (!this.#governed) return
    call.trace?.enter('decide')
    const deciding = call.services.policies.decide(call.judgement, policyContexts(call, session))
    return deciding ? deciding.then(() => this.#adoptMask()) : this.#adoptMask()
  }

  #adoptMask(): void {
    const { call } = this
    if (call.judgement.mask)
      call.mask = call.mask ? { ...call.mask, ...call.judgement.mask } : call.judgement.mask
    this.session.mask = call.mask
  }

  /** Tries the statement that concurrent calls share, where nothing but that statement is left to do. */
  #shared(): Promise<string | undefined> | undefined {
    const { call, session } = this
    const { builtin } = this.#registered
    const { denial, rules } = call.judgement
    if (
      !builtin?.shared ||
      denial ||
      rules.length > 0 ||
      session.started ||
      call.dryRun ||
      call.keyed ||
      call.onApproval
    ) {
      return undefined
    }
    call.trace?.enter('execute')
    return builtin.shared(call.args ?? {}, this)
  }

  /** Where no policy has read or will read, a built-in tool needs less than a serializable transaction. */
  #relax({ writes, objectsOf }: Builtin): void {
    const { call, session } = this
    if (!writes) session.readWithoutTransaction(call)
    else if (objectsOf) session.writeUnderLocks(objectsOf(call.args ?? {}))
  }

  #reviews(): boolean {
    const { services, name } = this.call
    if (!this.#governed) return false
    const { builtin } = this.#registered
    return builtin && !builtin.writes
      ? services.policies.reviews(name)
      : services.policies.policies.some((policy) => policy.review)
  }

  /** The call's approval entry, read once, in its transaction if that is open. */
  #loadEntry(): Promise<ApprovalRecord | undefined> {
    const { call, session } = this
    return (this.#entry ??= call.services.gate.backend(session).get(call.approvalKey))
  }

  /** A pure handler may run before its entry is known, so the read travels with the handler's first statement. */
  async #lookAhead(): Promise<void> {
    const { call } = this
    const loading = this.#loadEntry()
    if (call.judgement.rules.length === 0) return void loading.catch(() => {})
    const entry = await loading
    if (entry && statusOf(entry) === 'rejected' && !call.dryRun) throw rejection(entry)
    if (!call.claimed) call.approval = entry && statusOf(entry) === 'approved' ? entry : undefined
  }

  /** A decision may already have run this call, and changed what the policies and the handler now make of it. */
  async #earlierResult(ended: boolean): Promise<ToolResult | undefined> {
    const { call } = this
    const { tool, builtin } = this.#registered
    const mayHaveRun = !builtin || builtin.writes || call.judgement.rules.length > 0
    if (!this.#governed || !tool.pure || !mayHaveRun || call.dryRun || call.onApproval) return undefined
    const entry = await (ended
      ? call.services.gate
          .backend()
          .get(call.approvalKey)
          .catch(() => undefined)
      : this.#loadEntry())
    const result = uncollectedResult(entry)
    if (!entry || !result) return undefined
    await this.session.rollback()
    await collect(call, entry, result)
    const { approvalKey, alreadyRan } = entry
    if (result.isError) throw new RefusedResult(result)
    await call.services.runtime.audit.append([callEvent(call, { approvalKey, repeatOf: alreadyRan?.callId })])
    return result
  }

  /** For a tool that is not pure. The policies' reads belong in the handler's transaction, so they run again. */
  async #claimAhead(): Promise<void> {
    const { call, session } = this
    const { gate } = call.services
    const { rules } = call.judgement
    const excused = (entry?: ApprovalRecord) => entry !== undefined && gate.describes(entry, rules, null)
    if (call.claimed && (rules.length === 0 || excused(call.approval))) return
    if (rules.length === 0 && !call.keyed) return
    call.trace?.enter('approval')
    const { started } = session
    if (started) await session.rollback()
    await giveBack(call)
    const entry = rules.length > 0 ? await gate.backend().get(call.approvalKey) : undefined
    if (rules.length > 0 && !(entry && statusOf(entry) === 'approved' && excused(entry)))
      await hold(call, null)
    await claim(call, entry, true)
    if (started) throw AGAIN
  }

  async #execute(): Promise<ToolResult> {
    const { call, session, access } = this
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
    session.assertUsable()
    return result
  }

  async #review(): Promise<void> {
    const { call, session } = this
    const { judgement, mask } = call
    const { tool, builtin } = this.#registered
    call.trace?.enter('review')
    const changes = session.changes.map(decodeChange)
    const parts = policyContexts(call, session).map((ctx, index) => {
      const range = this.parts?.[index - 1]
      return { ctx, changes: range ? changes.slice(range.from, range.to) : changes }
    })
    const decided = judgement.rules.length
    await call.services.policies.review(judgement, parts, session.jobs, session.runtime.catalog)
    this.#adoptMask()
    if (Object.keys(call.mask ?? {}).length > Object.keys(mask ?? {}).length) {
      // The call ran without this mask: a pure one runs again under it, and another is taken to have read it.
      if (tool.pure) throw AGAIN
      if (session.started) this.access.maskedValues.push(undefined)
    }
    const [late] = judgement.rules.slice(decided)
    if (late && !tool.pure && !builtin) {
      judgement.denial ??= new EngineError('mcp.policy.denied', {
        message: `The policy "${late.policy}" wants this call's changes approved, but ${tool.name} is not pure and cannot run twice.`,
        hint: 'An operator can declare the tool pure, or ask for approval in decide.',
      })
    }
  }

  async #preview(): Promise<Preview | null> {
    const { call, session } = this
    if (!this.#registered.tool.pure) return null
    // A deferred constraint would otherwise pass here and fail the real commit.
    if (session.changes.length > 0) await session.query('SET CONSTRAINTS ALL IMMEDIATE')
    return takePreview(
      session,
      call.origin.callId,
      call.services.omissions.scrub(session.jobs, session.changes),
    )
  }

  async #approved(preview: Preview | null): Promise<ApprovalRecord | undefined> {
    const { call } = this
    const entry = call.claimed?.approval ? call.approval : await this.#loadEntry()
    const usable =
      entry &&
      statusOf(entry) === 'approved' &&
      call.services.gate.describes(entry, call.judgement.rules, preview)
    return usable ? entry : undefined
  }

  async #spendApproval(preview: Preview | null, result: ToolResult): Promise<void> {
    const { call, session } = this
    const { gate } = call.services
    if (!preview) return
    call.trace?.enter('approval')
    const entry = await this.#approved(preview)
    if (!entry) {
      const asked = call.onApproval ? await this.#loadEntry() : undefined
      await session.rollback()
      await giveBack(call)
      if (call.onApproval && asked?.status !== 'approved') {
        throw new EngineError('approval.notPending', { message: 'A retry has already used this approval.' })
      }
      if (call.judgement.rules.length === 0) call.judgement.rules.push(...(asked?.rules ?? []))
      return hold(call, preview)
    }
    if (call.claimed) return
    call.approval = entry
    const kept = call.onApproval ? storedResult(call, result) : undefined
    const spent = await gate.spend(entry, call.origin.callId, session, kept)
    if (!spent) throw AGAIN
    if (!gate.transactional) call.claimed = { approval: spent, key: false }
  }

  async #dryVerdict(preview: Preview | null): Promise<DryVerdict> {
    const { rules } = this.call.judgement
    if (rules.length === 0 || (await this.#approved(preview))) return { verdict: 'allow' }
    const entry = await this.#loadEntry()
    if (entry && statusOf(entry) === 'rejected') return { verdict: 'deny', reason: rejection(entry).message }
    return { verdict: 'hold', reason: reasonOf({ rules }) }
  }

  async #deny(denial: EngineError): Promise<ToolResult> {
    // A policy that failed on a conflict has not judged the call.
    if (!this.call.dryRun || this.session.failure) throw denial
    return this.#report({ verdict: 'deny', reason: denial.message })
  }

  async #report(verdict: DryVerdict): Promise<ToolResult> {
    const { call, session } = this
    const report = await dryRunReport(this, verdict)
    await session.rollback()
    call.approval = undefined
    await call.services.runtime.audit.append([callEvent(call)])
    return this.#masked(jsonResult(report))
  }

  async #commit(result: ToolResult): Promise<void> {
    const { call, session } = this
    const { keyed, origin, services } = call
    const { runtime, outbox, idempotency } = services
    const { changes, jobs } = session
    call.trace?.enter('commit')
    const event = callEvent(call, { jobs: jobs.map(({ job }) => job) })
    if (!session.started && jobs.length === 0 && !keyed) {
      await session.rollback()
      return this.#registered.builtin?.unaudited ? undefined : runtime.audit.append([event])
    }
    const kept = keyed && !this.#registered.secretResult && storedResult(call, result)
    await session.commit((tx) =>
      Promise.all([
        runtime.audit.append([...rowEvents(runtime, origin, changes), event], tx),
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
