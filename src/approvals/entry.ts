import type { Preview } from './preview.ts'
import type { Mask } from '../contract/policy.ts'
import type { DifferingField } from './compare-previews.ts'
import { EngineError } from '../contract/errors.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { CallRequest } from '../contract/executor.ts'
import type { Caller } from '../contract/identity.ts'
import { hash } from 'node:crypto'
import canonicalize from 'canonicalize'
import type { ApprovalRecord, ApprovalStatus } from '../contract/approval.ts'

/** What an entry keeps for the engine's own use. */
export type Evidence = {
  readonly caller: Caller
  /** The transport that the call came by, under the name that stored entries have for it. */
  readonly door: CallRequest['transport']
  readonly action: string
  /** Null for a tool that is not pure. */
  readonly preview: Preview | null
  readonly mask?: Mask | undefined
  /** Under a mask: the rules' reasons as the caller may read them. */
  readonly maskedReason?: string | undefined
  /** Approving it runs the call (`runOnApproval`). */
  readonly runsItself: boolean
  readonly idempotencyKey?: string | undefined
  /** The user whom a delegated call names. */
  readonly delegatedTo?: string | undefined
  /** Where this revision's preview differs from the one before. */
  readonly staleFields?: readonly DifferingField[] | undefined
  /** With an outside backend: the run on approval has spent the entry, and adds its result once it has committed. */
  readonly resultFollows?: true
  /** A retry has been given the result of the run on approval. */
  readonly collected?: boolean
  /** Only in a brief listing: the preview has been left out. */
  readonly abridged?: true
}

/** The statuses that expire. */
export const OPEN_STATUSES: readonly ApprovalStatus[] = ['pending', 'approved', 'rejected']

export function evidenceOf({ evidence }: ApprovalRecord): Evidence {
  return evidence as Evidence
}

/** Expiry is read off the clock, so no engine has to sweep for it. */
export function statusOf({ status, expiresAt }: ApprovalRecord, nowMs = Date.now()): ApprovalStatus {
  return OPEN_STATUSES.includes(status) && Date.parse(expiresAt) <= nowMs ? 'expired' : status
}

/** The result of a run on approval, until a retry has been given it. */
export function uncollectedResult(entry: ApprovalRecord, nowMs = Date.now()): ToolResult | undefined {
  return !evidenceOf(entry).collected && Date.parse(entry.expiresAt) > nowMs ? entry.result : undefined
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

export function isApprovalKey(key: unknown): key is string {
  return typeof key === 'string' && /^[\da-f]{64}$/.test(key)
}
