import type { DataReader } from '../contract/data.ts'
import { EngineError } from '../contract/errors.ts'
import type { JsonObject } from '../contract/json.ts'
import type { PolicyContext } from '../contract/policy.ts'
import type { ToolContext } from '../contract/tool.ts'
import { missingScope, policyAccess, type SubjectAccess } from '../data/data-access.ts'
import { Nesting } from '../data/savepoints.ts'
import type { CallTransaction } from '../data/transaction.ts'
import { type Step, stepsOf } from '../policies/policy-set.ts'
import { isObject, jsonText } from '../util/json.ts'
import { suggestName } from '../util/suggest-name.ts'
import type { Call } from './call.ts'

/** One attempt at a call, as the engine's own tools see it. */
export interface Work {
  readonly call: Call
  readonly tx: CallTransaction
  readonly access: SubjectAccess
  /** What the changes do not show. */
  warnings?: readonly string[]
}

/** Most policies use neither the clock, the signal nor the data, so each is made when it is first read. */
class CallAsPolicySeesIt implements PolicyContext {
  readonly tool: string
  readonly args: JsonObject
  readonly subject
  readonly actor
  readonly action: string
  readonly callId: string
  readonly #call: Call
  readonly #tx: CallTransaction

  constructor(call: Call, tx: CallTransaction, { tool, args }: Step) {
    this.tool = tool
    this.args = args
    this.subject = call.caller.subject
    this.actor = call.caller.actor
    this.action = call.action
    this.callId = call.origin.callId
    this.#call = call
    this.#tx = tx
  }

  get now(): Date {
    return this.#call.now
  }

  get signal(): AbortSignal {
    return this.#call.signal
  }

  get dataAccess(): DataReader {
    return policyAccess(this.#tx)
  }
}

/** The call itself, then each of its parts. */
export function policyContexts(call: Call, tx: CallTransaction): PolicyContext[] {
  const { name: tool, input, registered } = call
  let args = call.args ?? {}
  // A policy judges what the handler will get, defaults included.
  if (!registered?.builtin && isObject(input)) {
    const { adminToken: _adminToken, ...parsed } = input
    args = parsed
  }
  const contexts = [new CallAsPolicySeesIt(call, tx, { tool, args })]
  for (const part of stepsOf(tool, args)) contexts.push(new CallAsPolicySeesIt(call, tx, part))
  return contexts
}

const SIGNAL = Symbol('signal')
type SignalSource = { readonly [SIGNAL]: () => AbortSignal }

// One getter for all calls: V8 keeps a getter that is written in a literal, and all that it closes over, for long.
const LAZY_SIGNAL = {
  enumerable: true,
  get(this: SignalSource) {
    return this[SIGNAL]()
  },
}

export function handlerContext(work: Work, nesting = new Nesting(work.access)): ToolContext<unknown> {
  const { call, tx, access } = work
  const { caller, services } = call
  const ctx: Omit<ToolContext<unknown>, 'signal'> & SignalSource = {
    args: call.input,
    subject: caller.subject,
    actor: caller.actor,
    action: call.action,
    tool: call.name,
    callId: call.origin.callId,
    now: call.now,
    [SIGNAL]: () => call.signal,
    actorUserId: caller.actor.id,
    apiKeyId: caller.apiKeyId,
    scopes: caller.scopes,
    delegated: call.delegated,
    dataAccess: access.dataAccess(() => nesting.noteWrite()),
    withTx: (inner) => nesting.run(async (nested) => inner(handlerContext(work, nested))),
    enqueue(job, payload) {
      // Thrown at once, so that a handler which does not await this still fails.
      tx.assertUsable()
      if (!services.outbox.has(job)) {
        const known = Object.keys(services.runtime.settings.jobs)
        throw new Error(`tools.jobs has no job "${job}". ${suggestName(job, known)}`)
      }
      const limit = services.runtime.settings.limits.changedRows
      if (tx.jobs.length >= limit) {
        throw new EngineError('limit.exceeded', {
          message: `A call may enqueue ${limit} jobs (limits.changedRows).`,
        })
      }
      nesting.noteWrite()
      tx.jobs.push({ job, payload: JSON.parse(jsonText(payload)) })
      return Promise.resolve()
    },
    // A message is text that is not JSON, and is withheld like any other.
    progress: (update) =>
      call.request.onProgress?.(access.maskedValues.length > 0 ? { ...update, message: undefined } : update),
    audit: {
      note(facts) {
        call.notes = { ...call.notes, ...(JSON.parse(jsonText(facts)) as JsonObject) }
      },
      async query(query) {
        if (!access.holds('records:read')) throw missingScope('records:read')
        return access.seen(await services.queryAudit(query, caller.subject, tx))
      },
    },
    guardrails: { verdicts: [...call.judgement.verdicts] },
    approvals: {
      current: call.approval && {
        approvalKey: call.approval.approvalKey,
        decidedBy: call.approval.decidedBy,
        decidedAt: call.approval.decidedAt,
      },
    },
  }
  return Object.defineProperty(ctx, 'signal', LAZY_SIGNAL) as typeof ctx & { signal: AbortSignal }
}
