import type { Change, EnqueuedJob, Page } from './data.ts'
import type { Actor, Caller, Principal } from './identity.ts'
import type { JsonObject } from './json.ts'
import type { ToolResult } from './tool.ts'

/** `executed` and `failed` mean that the approval is spent. */
export const APPROVAL_STATUSES = ['pending', 'approved', 'rejected', 'executed', 'failed', 'expired'] as const
export type ApprovalStatus = (typeof APPROVAL_STATUSES)[number]

/** One policy's demand for approval. An approver must satisfy every rule of an entry. */
export interface ApprovalRule {
  readonly policy: string
  readonly label?: string
  readonly reason?: string
  readonly approverRoles?: readonly string[]
  readonly approverIds?: readonly string[]
  readonly runOnApproval?: boolean
}

interface ApprovalFacts {
  readonly approvalKey: string
  /** Increases each time approval is requested again, and on a redaction. A decision applies to one revision. */
  readonly revision: number
  readonly status: ApprovalStatus
  readonly tool: string
  readonly args: JsonObject
  readonly actor: Actor
  readonly subject: Principal
  readonly rules: readonly ApprovalRule[]
  /** The call that requested the approval. */
  readonly callId: string
  readonly runId?: string
  readonly requestedAt: string
  readonly expiresAt: string
  readonly decidedBy?: string
  readonly decidedAt?: string
  /** What the approver wrote. */
  readonly decisionReason?: string
  /** An earlier revision was approved, but the call would no longer have done what was shown. */
  readonly stale?: true
  /** How often an identical call has already run on an approval, and the latest such call. */
  readonly alreadyRan?: { readonly count: number; readonly callId: string; readonly at: string }
}

/** An entry, as a reader may see it. */
export interface Approval extends ApprovalFacts {
  /** The rules' reasons, joined. */
  readonly reason: string
  /** The changes of a rolled-back run; `null` where the tool is not pure. */
  readonly preview: readonly Change[] | null
  /** Set in a `brief` listing when the preview was too long and is `null`. Fetch the entry by its key to get it. */
  readonly abridged?: true
  /** For a `stale` entry: the fields, as `object.field`, that differ from what was approved and that the reader may see. */
  readonly staleFields?: readonly string[]
  /** Approving it runs the call, without a retry. */
  readonly runsOnApproval: boolean
  readonly jobs: readonly EnqueuedJob[]
  /** What the preview cannot show, such as the effects of triggers. */
  readonly warnings: readonly string[]
  /** For a network reader: why they may not decide this entry, when they may not. */
  readonly cannotDecide?: string
}

/** An entry, as a backend stores it: plain JSON. */
export interface ApprovalRecord extends ApprovalFacts {
  /** What the engine needs to bind and run the call. A backend keeps it as it is. */
  readonly evidence: JsonObject
  /** The result of a call that the decision itself ran, until a retry collects it. */
  readonly result?: ToolResult
}

export interface ApprovalQuery {
  readonly status?: ApprovalStatus
  readonly approvalKey?: string
  readonly runId?: string
  /** Leave out previews of over 100 changes. */
  readonly brief?: boolean
  readonly limit?: number
  readonly cursor?: string
}

/** The engine checks each entry that it is given, so a backend may ignore `naming` and `brief`. */
export interface BackendQuery extends ApprovalQuery {
  /** `null` selects entries with no tenant. */
  readonly tenantId?: string | null
  /** Only entries whose actor, subject or rules name one of these. */
  readonly naming?: { readonly ids: readonly string[]; readonly roles: readonly string[] }
}

/** Where entries live. The default keeps them in PostgreSQL, inside each call's own transaction. */
export interface ApprovalsBackend {
  get(approvalKey: string): Promise<ApprovalRecord | undefined>
  /**
   * Stores `next` only if the stored entry still has the revision and status of `expected` (or, when that is
   * undefined, if there is none), atomically. Answers whether it did.
   */
  swap(
    expected: Pick<ApprovalRecord, 'revision' | 'status'> | undefined,
    next: ApprovalRecord,
  ): Promise<boolean>
  /** Newest first. A page may be short of `limit` and still have a `nextCursor`. */
  list(query: BackendQuery): Promise<Page<ApprovalRecord>>
}

export interface Decision {
  readonly revision?: number | undefined
  readonly reason?: string | undefined
}

/** The queue as a host sees it. A host is trusted: `by` is only recorded. */
export interface Approvals {
  query(query?: ApprovalQuery): Promise<Page<Approval>>
  approve(approvalKey: string, by: string | Principal, decision?: Decision): Promise<Approval>
  reject(approvalKey: string, by: string | Principal, reason?: string | Decision): Promise<Approval>
  /** The queue as a network caller may see and decide it. */
  as(caller: Caller): CallerApprovals
}

export interface CallerApprovals {
  query(query?: ApprovalQuery): Promise<Page<Approval>>
  approve(approvalKey: string, decision?: Decision): Promise<Approval>
  reject(approvalKey: string, decision?: Decision): Promise<Approval>
}
