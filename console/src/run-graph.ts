import type { StoredNode } from '../../src/contract/agent-run.ts'
import type { Approval } from '../../src/contract/approval.ts'
import type { AuditEvent } from '../../src/contract/audit.ts'
import type { Change } from '../../src/contract/data.ts'
import { isRowEvent, metaOf, toChange, toolOf } from './events.ts'

/** One thing that was attempted: the call that was held and the call that then ran are one branch. */
export interface Branch {
  readonly kind: 'call'
  readonly tool: string
  /** The latest attempt. A tool that is local to the Agent has none. */
  event?: AuditEvent
  approvalKey?: string
  approval?: Approval
  readonly changes: Change[]
}

export type GraphItem = Branch | StoredNode

/** Joins an Agent's nodes (if it was an Agent) with the run's audit events, which come newest first. */
export function buildGraph(
  nodes: readonly StoredNode[],
  events: readonly AuditEvent[],
  approvals: readonly Approval[],
): GraphItem[] {
  const items: GraphItem[] = []
  const byNode = new Map<number, Branch>()
  const byCall = new Map<string, Branch>()
  const byApproval = new Map<string, Branch>()

  function grow(tool: string): Branch {
    const branch: Branch = { kind: 'call', tool, changes: [] }
    items.push(branch)
    return branch
  }

  for (const node of nodes) {
    if (node.kind === 'goal' || node.kind === 'answer' || (node.kind === 'step' && node.text))
      items.push(node)
    const branch =
      node.kind === 'call' ? grow(node.tool ?? '') : node.kind === 'hold' && byNode.get(node.parents[0] ?? -1)
    if (!branch) continue
    byNode.set(node.id, branch)
    if (node.callId) byCall.set(node.callId, branch)
  }

  const oldestFirst = events.toReversed()
  for (const event of oldestFirst) {
    const tool = toolOf(event)
    if (!tool) continue
    const { approvalKey, outcome } = metaOf(event)
    const branch = byCall.get(event.callId) ?? byApproval.get(approvalKey ?? '') ?? grow(tool)
    byCall.set(event.callId, branch)
    // A retry that only collects a stored result must not hide the call that did the work.
    if (!branch.event || metaOf(branch.event).outcome !== 'allowed') branch.event = event
    if (!approvalKey) continue
    branch.approvalKey = approvalKey
    branch.approval = approvals.find((entry) => entry.approvalKey === approvalKey)
    // Once the approval is spent, an identical call is a new attempt.
    if (outcome === 'held') byApproval.set(approvalKey, branch)
    else byApproval.delete(approvalKey)
  }
  for (const event of oldestFirst.filter(isRowEvent)) byCall.get(event.callId)?.changes.push(toChange(event))
  return items
}
