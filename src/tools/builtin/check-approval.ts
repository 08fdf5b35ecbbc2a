import { statusOf } from '../../approvals/entry.ts'
import { evidenceOf } from '../../approvals/entry.ts'
import { unknownApproval } from '../../approvals/errors.ts'
import { isApprovalKey } from '../../approvals/entry.ts'
import { setTimeout as sleep } from 'node:timers/promises'
import type { ApprovalRecord } from '../../contract/approval.ts'
import type { ToolResult } from '../../contract/tool.ts'
import { parseJson } from '../../util/json.ts'
import { defineBuiltin } from './builtin.ts'

const POLL_MS = 200

function isUndecided(entry: ApprovalRecord): boolean {
  const status = statusOf(entry)
  const { runsItself, resultFollows = false } = evidenceOf(entry)
  return status === 'pending' || (status === 'approved' && runsItself) || (resultFollows && !entry.result)
}

/** A lone JSON block as its value, so that a model need not read JSON inside JSON. */
function readable(result: ToolResult): unknown {
  const [block, ...others] = result.content
  return (block?.type === 'text' && others.length === 0 ? parseJson(block.text) : undefined) ?? result
}

export const checkApproval = defineBuiltin<{ approval_key: string; wait_ms?: number }>({
  name: 'check_approval',
  description: 'See whether a held call of yours was decided. Once it is approved, send the same call again.',
  properties: {
    approval_key: { type: 'string' },
    wait_ms: { type: 'integer', minimum: 0, description: 'Wait up to this long for a decision.' },
  },
  required: ['approval_key'],
  ungoverned: true,
  listed: (_views, hasPolicies) => hasPolicies,
  async run({ approval_key: approvalKey, wait_ms: waitMs = 0 }, { call }) {
    const { actor, subject } = call.request.caller
    const endsAt = Date.now() + Math.min(waitMs, call.deadline.timeoutMs * 0.9)
    for (;;) {
      const entry = isApprovalKey(approvalKey)
        ? await call.services.gate.backend().get(approvalKey)
        : undefined
      const own =
        entry?.actor.id === actor.id &&
        entry.subject.id === subject.id &&
        entry.subject.tenantId === subject.tenantId
      if (!own) throw unknownApproval()
      const left = endsAt - Date.now()
      if (left <= 0 || !isUndecided(entry)) {
        const { revision, expiresAt, decisionReason: reason, result } = entry
        return {
          approvalKey,
          status: statusOf(entry),
          revision,
          expiresAt,
          reason,
          result: result && readable(result),
        }
      }
      await sleep(Math.min(left, POLL_MS), undefined, { signal: call.deadline.signal })
    }
  },
})
