import { hash } from 'node:crypto'
import canonicalize from 'canonicalize'
import type { EventOrigin } from '../audit/event.ts'
import type { ApprovalRecord, ApprovalRule, ApprovalsBackend } from '../contract/approval.ts'
import { EngineError } from '../contract/errors.ts'
import type { CallRequest } from '../contract/executor.ts'
import type { Caller } from '../contract/identity.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Log } from '../contract/log.ts'
import type { Mask } from '../contract/policy.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { DataRuntime } from '../data/transaction.ts'
import type { Queryable } from '../db/database.ts'
import type { Outbox } from '../jobs/outbox.ts'
import { postgresApprovals, statusOf } from './store.ts'
import { ruleIdentity } from '../policies/policy-set.ts'
import type { Preview } from './preview.ts'
import { differenceBetween } from './preview-difference.ts'

/** What an entry keeps for the engine's own use. */
export type Evidence = {
  readonly caller: Caller
  readonly door: CallRequest['transport']
  readonly action: string
  readonly preview: Preview | null
  readonly mask?: Mask | undefined
  /** The decision itself runs the call. */
  readonly runsItself: boolean
  readonly idempotencyKey?: string | undefined
  /** The decision has spent the entry in an outside backend, and stores its result once it has committed. */
  readonly resultFollows?: true
  /** The user whom a delegated call names. */
  readonly delegatedTo?: string | undefined
  /** A retry has been given the result of that run. */
  readonly collected?: boolean
  /** Only in a brief listing: the preview has been left out. */
  readonly abridged?: true
}

export interface ApprovalRequest {
  readonly approvalKey: string
  readonly tool: string
  readonly args: JsonObject
  readonly origin: EventOrigin
  readonly rules: readonly ApprovalRule[]
  readonly evidence: Evidence
}

export function evidenceOf({ evidence }: ApprovalRecord): Evidence {
  return evidence as Evidence
}

/** A hash of who asks, for whom, and for exactly what. */
export function requestHash({ subject, actor }: Caller, ...request: readonly unknown[]): string {
  try {
    const canonical = canonicalize([subject.tenantId ?? null, actor.id, subject.id, ...request])
    return hash('sha256', canonical ?? '')
  } catch {
    throw new EngineError('tool.invalidArguments', {
      message:
        'The arguments hold half of a character (a lone surrogate), or a number that JSON cannot carry.',
      hint: 'Send whole characters and finite numbers.',
    })
  }
}

export function reasonOf({ rules }: Pick<ApprovalRecord, 'rules'>): string {
  return [...new Set(rules.map(({ reason, label, policy }) => reason ?? label ?? policy))].join('; ')
}

/** The result of a call that its decision ran, until a retry has been given it. */
export function uncollectedResult(entry: ApprovalRecord | undefined): ToolResult | undefined {
  return entry && !evidenceOf(entry).collected && Date.parse(entry.expiresAt) > Date.now()
    ? entry.result
    : undefined
}

export function rejection({ approvalKey, decisionReason }: ApprovalRecord): EngineError {
  return new EngineError('mcp.policy.denied', {
    message: `An approver rejected this call${decisionReason ? `: ${decisionReason}` : '.'}`,
    hint: 'Do not send it again. Tell the person you work for.',
    details: { approvalKey },
  })
}

function pending(entry: ApprovalRecord): EngineError {
  const { approvalKey, revision, stale, expiresAt } = entry
  const why = stale
    ? 'What this call would do has changed since it was approved, so it waits'
    : 'This call waits'
  return new EngineError('mcp.approval.pending', {
    message: `${why} for a person's approval: ${reasonOf(entry)}`,
    hint: `Nothing has changed yet. Call check_approval with this approvalKey${
      evidenceOf(entry).runsItself
        ? '; approving it runs the call.'
        : ', and once it is approved send the same call again.'
    }`,
    details: { approvalKey, revision, expiresAt },
  })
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

  /** Why an entry does not stand for what the call does now, in words for the log; undefined if it does. */
  difference(entry: ApprovalRecord, rules: readonly ApprovalRule[], preview: Preview | null) {
    const { catalog, settings } = this.#runtime
    const asked = new Set(entry.rules.map(ruleIdentity))
    const added = rules.find((rule) => !asked.has(ruleIdentity(rule)))
    if (added) return `The policy "${added.policy}" holds it under a new rule.`
    const shown = evidenceOf(entry).preview
    if (shown && preview) return differenceBetween(catalog, settings.approvals.ignoreFields, shown, preview)
    return shown === preview ? undefined : 'The tool has become, or ceased to be, pure.'
  }

  /**
   * Marks an approved entry as used. Answers with the new entry, or undefined if another call got there first.
   * A decision that runs the call gives its `result`, which an outside backend must not have before the commit.
   */
  async spend(entry: ApprovalRecord, callId: string, tx?: Queryable, result?: ToolResult) {
    const alreadyRan = { count: (entry.alreadyRan?.count ?? 0) + 1, callId, at: new Date().toISOString() }
    const outcome =
      result && !this.transactional ? { evidence: { ...entry.evidence, resultFollows: true } } : { result }
    const spent: ApprovalRecord = { ...entry, status: 'executed', alreadyRan, ...outcome }
    return (await this.backend(tx).swap(entry, spent)) ? spent : undefined
  }

  /**
   * Opens, joins or renews the entry, and gives the refusal to answer with. Gives undefined where the entry has
   * meanwhile come to hold what the call needs, so that it should be tried again.
   */
  async hold(request: ApprovalRequest): Promise<EngineError | undefined> {
    const { approvalKey, origin, rules, evidence } = request
    const entry = await this.backend().get(approvalKey)
    const status = entry && statusOf(entry)
    if (entry && status === 'rejected') return rejection(entry)
    if (uncollectedResult(entry)) return undefined
    if (entry && (status === 'pending' || status === 'approved')) {
      const difference = this.difference(entry, rules, evidence.preview)
      if (!difference) return status === 'pending' ? pending(entry) : undefined
      this.#log.warn(
        { approvalKey, tool: request.tool, difference },
        'A held call no longer does what was shown',
      )
    }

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
      ...((status === 'approved' || (status === 'pending' && entry?.stale)) && { stale: true }),
      alreadyRan: entry?.alreadyRan,
      evidence,
    }
    const stored = await this.swapWith(entry, next, (tx) => this.#outbox.announceApproval(tx, origin, next))
    this.#outbox.wake()
    return stored ? pending(next) : undefined
  }

  /** Swaps an entry, and commits `also` if that succeeded. An outside backend cannot roll back, so it goes last. */
  async swapWith(
    entry: ApprovalRecord | undefined,
    next: ApprovalRecord,
    also: (tx: Queryable) => Promise<void>,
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
