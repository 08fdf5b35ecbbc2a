import type { Judgement } from './judgement.ts'
import type { Catalog } from '../catalog/model.ts'
import { objectsOver, type RowChange } from '../changes/change.ts'
import { decodeChange } from '../changes/decode.ts'
import type { Change, EnqueuedJob } from '../contract/data.ts'
import type { JsonObject, MaybePromise } from '../contract/json.ts'
import type { Policy, PolicyContext, ReviewContext } from '../contract/policy.ts'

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
    return this.#byTool.getOrInsertComputed(tool, () =>
      this.policies.filter(({ match }) => match?.tools?.includes(tool) ?? true),
    )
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
    const byStep = Map.groupBy(all, ({ step }) => step)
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
