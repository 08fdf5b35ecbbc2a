import { nextStep } from './next-step.ts'
import type { ApprovalStep } from './next-step.ts'
import type { ApprovalsBackend } from '../contract/approval.ts'
import type { Queryable } from '../db/database.ts'
import { postgresApprovals } from './store.ts'
import type { DataRuntime } from '../data/transaction.ts'
import type { Statement } from '../db/database.ts'
import type { Needs } from './next-step.ts'
import type { ApprovalRule } from '../contract/approval.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Log } from '../contract/log.ts'
import type { Evidence } from './entry.ts'
import type { Outbox } from '../jobs/outbox.ts'
import type { Difference } from './compare-previews.ts'
import { send } from '../db/database.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import type { EventOrigin } from '../audit/event.ts'

export interface ApprovalRequest {
  readonly approvalKey: string
  readonly tool: string
  readonly args: JsonObject
  readonly origin: EventOrigin
  readonly rules: readonly ApprovalRule[]
  readonly evidence: Evidence
}

/** The call's side of approvals: asking for one, and spending it. */
export class ApprovalGate {
  readonly #runtime: DataRuntime
  readonly #outbox: Outbox
  readonly #log: Log

  constructor(runtime: DataRuntime, outbox: Outbox, log: Log) {
    this.#runtime = runtime
    this.#outbox = outbox
    this.#log = log
  }

  /** Whether entries can be read and spent inside a call's own transaction. */
  get transactional(): boolean {
    return !this.#runtime.settings.approvals.backend
  }

  backend(tx?: Queryable): ApprovalsBackend {
    return this.#runtime.settings.approvals.backend ?? postgresApprovals(this.#runtime.db, tx)
  }

  nextStep(entry: ApprovalRecord | undefined, needs: Needs): ApprovalStep {
    const { catalog, settings } = this.#runtime
    return nextStep(entry, needs, { catalog, ignoreFields: settings.approvals.ignoreFields }, Date.now())
  }

  /** Marks an entry as used, with `more` set on it. Gives the new entry, or undefined if another call came first. */
  async spend(entry: ApprovalRecord, callId: string, tx?: Queryable, more?: Partial<ApprovalRecord>) {
    const alreadyRan = { count: (entry.alreadyRan?.count ?? 0) + 1, callId, at: new Date().toISOString() }
    const spent: ApprovalRecord = { ...entry, status: 'executed', alreadyRan, ...more }
    return (await this.backend(tx).swap(entry, spent)) ? spent : undefined
  }

  /** Opens an entry, or the next revision of `entry`. Gives undefined if another call changed it first. */
  async ask(request: ApprovalRequest, entry: ApprovalRecord | undefined, differences: readonly Difference[]) {
    const { approvalKey, origin, rules, evidence } = request
    const stale = differences.length > 0 && (entry?.status === 'approved' || entry?.stale)
    const now = Date.now()
    const next: ApprovalRecord = {
      approvalKey,
      revision: (entry?.revision ?? 0) + 1,
      status: 'pending',
      tool: request.tool,
      args: request.args,
      actor: evidence.caller.actor,
      subject: evidence.caller.subject,
      rules,
      callId: origin.callId,
      runId: origin.runId,
      requestedAt: new Date(now).toISOString(),
      expiresAt: new Date(now + this.#runtime.settings.approvals.ttlMs).toISOString(),
      ...(stale && { stale }),
      alreadyRan: entry?.alreadyRan,
      evidence: {
        ...evidence,
        staleFields: stale ? differences.flatMap(({ field }) => field ?? []) : undefined,
      },
    }
    if (!(await this.swapWith(entry, next, (tx) => this.#outbox.announceApproval(tx, origin, next))))
      return undefined
    this.#outbox.wake()
    if (differences.length > 0) {
      const difference = differences.map(({ note }) => note).join(' ')
      this.#log.warn(
        { approvalKey, tool: request.tool, difference },
        'A held call no longer does what was shown',
      )
    }
    return next
  }

  /** Notes that a retry has been given the result of a run on approval, so that one more call asks again. */
  async markCollected(entry: ApprovalRecord, also?: Statement): Promise<void> {
    const collected = { ...entry, evidence: { ...entry.evidence, collected: true } }
    await this.swapWith(entry, collected, async (tx) => also && send(tx, also))
  }

  /** Swaps an entry, and commits `also` if that succeeded. An outside backend cannot roll back, so it goes last. */
  async swapWith(
    entry: ApprovalRecord | undefined,
    next: ApprovalRecord,
    also: (tx: Queryable) => Promise<unknown>,
  ) {
    const tx = this.#runtime.db.begin({ isolation: 'read committed' })
    try {
      await also(tx)
      const swapped = await this.backend(tx).swap(entry, next)
      if (swapped) await tx.commit()
      return swapped
    } finally {
      await tx.rollback()
    }
  }
}
