import type { Mask } from '../contract/policy.ts'
import type { Policy } from '../contract/policy.ts'
import { isObject } from '../util/json.ts'
import { ToolError } from '../contract/errors.ts'
import type { RecordedVerdict } from '../contract/tool.ts'
import type { ApprovalRule } from '../contract/approval.ts'
import { EngineError } from '../contract/errors.ts'

const VERDICT_KEYS = {
  allow: ['allow', 'mask', 'reason'],
  deny: ['allow', 'reason', 'errorCode', 'requireApproval'],
  hold: [
    'allow',
    'requireApproval',
    'approvalKey',
    'reason',
    'approverRoles',
    'approverIds',
    'runOnApproval',
  ],
}

const isOptional = (value: unknown, type: string) => value === undefined || typeof value === type
const isNames = (value: unknown) =>
  value === undefined ||
  (Array.isArray(value) && value.length > 0 && value.every((name) => typeof name === 'string'))

/** A misspelt key would drop a mask or an approver list, so it makes the verdict malformed. */
function kindOf(verdict: unknown): keyof typeof VERDICT_KEYS | undefined {
  if (!isObject(verdict) || typeof verdict.allow !== 'boolean') return undefined
  const kind = verdict.allow ? 'allow' : verdict.requireApproval === true ? 'hold' : 'deny'
  for (const key in verdict)
    if (verdict[key] !== undefined && !VERDICT_KEYS[kind].includes(key)) return undefined
  const { mask, reason, errorCode, approvalKey, approverRoles, approverIds, runOnApproval } = verdict
  const wellTyped =
    (mask === undefined || isObject(mask)) &&
    isOptional(reason, 'string') &&
    isOptional(errorCode, 'string') &&
    isOptional(approvalKey, 'string') &&
    isOptional(runOnApproval, 'boolean') &&
    isNames(approverRoles) &&
    isNames(approverIds)
  return wellTyped ? kind : undefined
}

export const couldNotJudge = (policy: string) =>
  `The policy "${policy}" could not judge this call, so the call is denied.`

export function ruleIdentity({ policy, label, approverRoles, approverIds }: ApprovalRule): string {
  return JSON.stringify([policy, label, approverRoles, approverIds])
}

/** What all policies have said of one call: a denial wins, approval rules add up, and masks merge. */
export class Judgement {
  denial: EngineError | undefined
  /** Whether the denial's message is a policy's own reason. */
  reasonGiven = false
  mask: Mask | undefined
  /** A policy could not judge, so a mask may be missing. */
  failed = false
  /** A dry run shows its changes even when it is denied, so it needs every policy's mask. */
  asksAll = false
  readonly rules: ApprovalRule[] = []
  /** All but plain allows, each once. */
  readonly verdicts: RecordedVerdict[] = []

  /** A copy that further verdicts can be added to, and that can be thrown away. */
  copy(): Judgement {
    return Object.assign(new Judgement(), this, { rules: [...this.rules], verdicts: [...this.verdicts] })
  }

  add({ name: policy }: Policy, verdict: unknown): void {
    const kind = kindOf(verdict)
    if (!kind) return this.fail({ name: policy }, new Error('It returned a malformed verdict'))
    const { mask, reason, errorCode, approvalKey, approverRoles, approverIds, runOnApproval } =
      verdict as Omit<ApprovalRule, 'policy'> & { mask?: Mask; errorCode?: string; approvalKey?: string }
    if (kind === 'allow') {
      if (!mask || Object.keys(mask).length === 0) return
      this.mask = { ...this.mask, ...mask }
      return this.#record({ policy, verdict: 'mask' })
    }
    this.#record({ policy, verdict: kind, reason })
    if (kind === 'deny') {
      if (!this.denial) this.reasonGiven = reason !== undefined
      this.denial ??= new ToolError(reason ?? `The policy "${policy}" denies this call.`, {
        code: errorCode ?? 'mcp.policy.denied',
        hint: 'Do not send this call again as it is.',
      })
      return
    }
    const rule = { policy, label: approvalKey, reason, approverRoles, approverIds, runOnApproval }
    const same = (other: ApprovalRule) =>
      ruleIdentity(other) === ruleIdentity(rule) && other.reason === reason
    if (!this.rules.some(same)) this.rules.push(rule)
  }

  /** Skipping a broken policy would permit what it was written to stop. */
  fail({ name: policy }: Pick<Policy, 'name'>, cause: unknown): void {
    const message = couldNotJudge(policy)
    this.failed = true
    this.#record({ policy, verdict: 'deny', reason: message })
    this.denial ??= new EngineError('mcp.policy.denied', {
      message,
      hint: 'Check the arguments. If they are right, an operator must look at the log.',
      cause,
    })
  }

  get closed(): boolean {
    return this.asksAll ? this.failed : this.denial !== undefined
  }

  #record(verdict: RecordedVerdict): void {
    if (
      !this.verdicts.some((other) => other.policy === verdict.policy && other.verdict === verdict.verdict)
    ) {
      this.verdicts.push(verdict)
    }
  }
}
