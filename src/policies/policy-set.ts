import { groupBy } from '../catalog/group-by.ts'
import type { Catalog } from '../catalog/model.ts'
import { objectsOver, type RowChange } from '../changes/change.ts'
import { decodeChange } from '../changes/decode.ts'
import type { ApprovalRule } from '../contract/approval.ts'
import type { Change, EnqueuedJob } from '../contract/data.ts'
import { EngineError, ToolError } from '../contract/errors.ts'
import type { JsonObject, MaybePromise } from '../contract/json.ts'
import type { Mask, Policy, PolicyContext, ReviewContext } from '../contract/policy.ts'
import type { RecordedVerdict } from '../contract/tool.ts'
import { isObject } from '../util/json.ts'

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

export function ruleIdentity({ policy, label, approverRoles, approverIds }: ApprovalRule): string {
  return JSON.stringify([policy, label, approverRoles, approverIds])
}

/** What all policies have said of one call: a denial wins, approval rules add up, and masks merge. */
export class Judgement {
  denial: EngineError | undefined
  mask: Mask | undefined
  /** A policy could not judge, so a mask may be missing. */
  failed = false
  /** A dry run shows its changes even when it is denied, so it needs every policy's mask. */
  hearsAll = false
  readonly rules: ApprovalRule[] = []
  /** All but plain allows, each once. */
  readonly verdicts: RecordedVerdict[] = []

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
    const message = `The policy "${policy}" could not judge this call, so the call is denied.`
    this.failed = true
    this.#record({ policy, verdict: 'deny', reason: message })
    this.denial ??= new EngineError('mcp.policy.denied', {
      message,
      hint: 'Check the arguments. If they are right, an operator must look at the log.',
      cause,
    })
  }

  get closed(): boolean {
    return this.hearsAll ? this.failed : this.denial !== undefined
  }

  #record(verdict: RecordedVerdict): void {
    if (
      !this.verdicts.some((other) => other.policy === verdict.policy && other.verdict === verdict.verdict)
    ) {
      this.verdicts.push(verdict)
    }
  }
}

/** One policy function, ready to be asked. */
type Question = readonly [policy: Policy, ask: () => unknown]

/** A call, or one operation of a batch, as a policy sees it. */
export interface Step {
  readonly tool: string
  readonly args: JsonObject
}

export class PolicySet {
  readonly policies: readonly Policy[]
  readonly #timeoutMs: number
  readonly #byTool = new Map<string, readonly Policy[]>()

  constructor(policies: readonly Policy[], timeoutMs: number) {
    this.policies = policies
    this.#timeoutMs = timeoutMs
  }

  covering(tool: string): readonly Policy[] {
    let policies = this.#byTool.get(tool)
    if (!policies) {
      policies = this.policies.filter(({ match }) => match?.tools?.includes(tool) ?? true)
      this.#byTool.set(tool, policies)
    }
    return policies
  }

  /** Whether a `review` may have something to say of a call that makes at most this one change. */
  reviews(tool: string, change?: Pick<Change, 'object' | 'operation'>): boolean {
    return this.covering(tool).some(
      (policy) => policy.review && (!selectsChanges(policy) || (change && selects(policy, change))),
    )
  }

  /** Answers at once when every policy does. */
  decide(judgement: Judgement, contexts: readonly PolicyContext[]): MaybePromise<void> {
    const questions: Question[] = []
    for (const ctx of contexts) {
      for (const policy of this.covering(ctx.tool))
        if (policy.decide) questions.push([policy, () => policy.decide?.(ctx)])
    }
    return this.#ask(judgement, questions, 0)
  }

  /** `contexts` are the call's own, which sees all changes, and then one for each step, which sees that step's. */
  review(
    judgement: Judgement,
    contexts: readonly PolicyContext[],
    changes: readonly RowChange[],
    jobs: readonly EnqueuedJob[],
    catalog: Catalog,
  ): MaybePromise<void> {
    const all = changes.map((change) => ({ step: change.step, change: decodeChange(change) }))
    const byStep = groupBy(all, ({ step }) => step)
    const questions: Question[] = []
    for (const [index, ctx] of contexts.entries()) {
      const own = (index === 0 ? all : (byStep.get(index - 1) ?? [])).map(({ change }) => change)
      for (const policy of this.covering(ctx.tool)) {
        if (!policy.review) continue
        const matched = own.filter((change) =>
          namesOf(change, catalog).some((object) => selects(policy, { ...change, object })),
        )
        if (matched.length > 0 || !selectsChanges(policy))
          questions.push([policy, () => policy.review?.(reviewContext(ctx, matched, jobs))])
      }
    }
    return this.#ask(judgement, questions, 0)
  }

  #ask(judgement: Judgement, questions: readonly Question[], from: number): MaybePromise<void> {
    for (let index = from; index < questions.length && !judgement.closed; index++) {
      const [policy, ask] = questions[index] as Question
      try {
        const answer = ask()
        if (!(answer instanceof Promise)) judgement.add(policy, answer)
        else {
          return this.#inTime(answer)
            .then((verdict) => judgement.add(policy, verdict))
            .catch((cause: unknown) => judgement.fail(policy, cause))
            .then(() => this.#ask(judgement, questions, index + 1))
        }
      } catch (cause) {
        judgement.fail(policy, cause)
      }
    }
  }

  #inTime(answer: Promise<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const late = () => reject(new Error(`It took over ${this.#timeoutMs} ms (limits.policyTimeoutMs)`))
      const timer = setTimeout(late, this.#timeoutMs)
      answer.then(resolve, reject).finally(() => clearTimeout(timer))
    })
  }
}

function reviewContext(
  ctx: PolicyContext,
  changes: readonly Change[],
  jobs: readonly EnqueuedJob[],
): ReviewContext {
  const { tool, args, subject, actor, action, callId, now, signal, dataAccess } = ctx
  return { tool, args, subject, actor, action, callId, now, signal, dataAccess, changes, jobs }
}

/** A cascade reaches a table, not one of the objects over it, so it answers to all their names. */
function namesOf({ object, cascade }: Change, catalog: Catalog | undefined): string[] {
  const table = cascade && catalog?.objects.get(object)?.table
  return catalog && table ? objectsOver(catalog, table).map(({ name }) => name) : [object]
}

function selectsChanges({ match }: Policy): boolean {
  return match?.objects !== undefined || match?.operations !== undefined
}

function selects({ match }: Policy, { object, operation }: Pick<Change, 'object' | 'operation'>): boolean {
  return (match?.objects?.includes(object) ?? true) && (match?.operations?.includes(operation) ?? true)
}

/** Each operation of a batch, as the call of its single-record tool. Any other call is its own only step. */
export function stepsOf(tool: string, args: JsonObject): Step[] {
  if (tool !== 'batch_records' || !Array.isArray(args.operations)) return []
  return args.operations.map(({ op, ...rest }: JsonObject) => ({ tool: `${String(op)}_record`, args: rest }))
}
