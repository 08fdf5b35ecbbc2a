import { statusOf } from './entry.ts'
import type { Preview } from './preview.ts'
import { uncollectedResult } from './entry.ts'
import { comparePreviews } from './compare-previews.ts'
import { ruleIdentity } from '../policies/judgement.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { Tolerance } from './compare-previews.ts'
import { evidenceOf } from './entry.ts'
import type { Difference } from './compare-previews.ts'
import type { ApprovalRecord, ApprovalRule } from '../contract/approval.ts'

/** What a call needs approved, going by its latest attempt. */
export interface Needs {
  /** Empty when the policies allow the call. */
  readonly rules: readonly ApprovalRule[]
  /** Null for a tool that is not pure, and where no rule holds the call. */
  readonly preview: Preview | null
  /** The call is a run on approval, and not its caller's own retry. */
  readonly onApproval: boolean
}

export type ApprovalStep =
  /** The call needs no approval. */
  | { readonly kind: 'proceed' }
  /** It needs none any more. Left open, its entry could be approved into a second execution. */
  | { readonly kind: 'close'; readonly entry: ApprovalRecord }
  /** The entry approves exactly this. */
  | { readonly kind: 'spend'; readonly entry: ApprovalRecord }
  /** The entry already asks for exactly this. */
  | { readonly kind: 'wait'; readonly entry: ApprovalRecord }
  /** Open an entry, or a new revision of it. */
  | {
      readonly kind: 'ask'
      readonly entry: ApprovalRecord | undefined
      readonly differences: readonly Difference[]
    }
  | { readonly kind: 'deny'; readonly entry: ApprovalRecord }
  /** The call has run on approval: answer with that result. */
  | { readonly kind: 'collect'; readonly entry: ApprovalRecord; readonly result: ToolResult }
  /** A run on approval finds that the caller's retry came first. */
  | { readonly kind: 'overtaken' }

/** What to do about a call's approval entry. Every use of an entry by a call is decided here. */
export function nextStep(
  entry: ApprovalRecord | undefined,
  needs: Needs,
  tolerance: Tolerance,
  nowMs: number,
): ApprovalStep {
  const status = entry && statusOf(entry, nowMs)
  const needsApproval = needs.rules.length > 0 || needs.onApproval
  if (needs.onApproval && status !== 'approved') return { kind: 'overtaken' }

  const result = entry && uncollectedResult(entry, nowMs)
  if (entry && result) return { kind: 'collect', entry, result }
  if (entry && status === 'rejected') return { kind: 'deny', entry }
  if (!entry || (status !== 'pending' && status !== 'approved'))
    return needsApproval ? { kind: 'ask', entry, differences: [] } : { kind: 'proceed' }

  if (!needsApproval) return { kind: 'close', entry }
  const differences = differencesFrom(entry, needs, tolerance)
  if (differences.length > 0) return { kind: 'ask', entry, differences }
  return { kind: status === 'approved' ? 'spend' : 'wait', entry }
}

function differencesFrom(
  entry: ApprovalRecord,
  { rules, preview }: Needs,
  tolerance: Tolerance,
): Difference[] {
  const asked = new Set(entry.rules.map(ruleIdentity))
  const added = rules
    .filter((rule) => !asked.has(ruleIdentity(rule)))
    .map(({ policy }) => ({ note: `The policy "${policy}" holds it under a new rule.` }))
  const shown = evidenceOf(entry).preview
  if (shown && preview) return [...added, ...comparePreviews(shown, preview, tolerance)]
  return shown === preview ? added : [...added, { note: 'The tool has become, or ceased to be, pure.' }]
}
