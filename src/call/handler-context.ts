import type { Attempt } from './attempt.ts'
import { hash, randomUUID } from 'node:crypto'
import { EngineError, missingScope } from '../contract/errors.ts'
import type { JsonObject } from '../contract/json.ts'
import type { ToolContext } from '../contract/tool.ts'
import { Nesting } from '../data/savepoints.ts'
import { jsonText } from '../util/json.ts'
import { suggestName } from '../util/suggest-name.ts'

/** The same seed gives the same UUIDs in the same order, which is how an approved retry repeats its preview's. */
function idMaker(attempt: Attempt): () => string {
  let count = 0
  return () => {
    const hex = hash('sha256', `${(attempt.idSeed ??= randomUUID())}:${count++}`)
    const variant = '89ab'[Number.parseInt(hex.charAt(16), 16) % 4]
    return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20, 32)}`
  }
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

export function handlerContext(
  attempt: Attempt,
  nesting = new Nesting(attempt.access),
  newId = idMaker(attempt),
): ToolContext<unknown> {
  const { call, tx, access, approval } = attempt
  const { services, request } = call
  const { caller } = request
  const ctx: Omit<ToolContext<unknown>, 'signal'> & SignalSource = {
    args: attempt.input,
    subject: caller.subject,
    actor: caller.actor,
    action: call.action,
    tool: call.name,
    callId: call.origin.callId,
    now: new Date(call.startedAtMs),
    newId,
    [SIGNAL]: () => call.deadline.signal,
    actorUserId: caller.actor.id,
    apiKeyId: caller.apiKeyId,
    scopes: caller.scopes,
    delegated: call.delegated,
    dataAccess: access.dataAccess(() => nesting.noteWrite()),
    withTx: (inner) => nesting.run(async (nested) => inner(handlerContext(attempt, nested, newId))),
    enqueue(job, payload) {
      // Thrown at once, so that a handler which does not await this still fails.
      access.assertOpen()
      if (!services.outbox.has(job)) {
        const known = Object.keys(services.runtime.settings.jobs)
        throw new Error(`tools.jobs has no job "${job}". ${suggestName(job, known)}`)
      }
      const limit = services.runtime.settings.limits.changedRows
      if (tx.jobs.length >= limit) {
        throw access.raise(
          new EngineError('limit.exceeded', {
            message: `A call may enqueue ${limit} jobs (limits.changedRows).`,
          }),
        )
      }
      nesting.noteWrite()
      tx.jobs.push({ job, payload: JSON.parse(jsonText(payload)) })
      return Promise.resolve()
    },
    // A message is text that is not JSON, and is withheld like any other.
    progress: (update) =>
      request.onProgress?.(access.maskedValues.length > 0 ? { ...update, message: undefined } : update),
    audit: {
      note(facts) {
        attempt.notes = { ...attempt.notes, ...(JSON.parse(jsonText(facts)) as JsonObject) }
      },
      query: (query) =>
        access.read(async () => {
          if (!access.holds('records:read')) throw missingScope('records:read')
          return services.queryAudit(query, caller.subject, tx)
        }, true),
    },
    guardrails: { verdicts: [...attempt.judgement.verdicts] },
    approvals: {
      current: approval && {
        approvalKey: approval.approvalKey,
        decidedBy: approval.decidedBy,
        decidedAt: approval.decidedAt,
      },
    },
  }
  return Object.defineProperty(ctx, 'signal', LAZY_SIGNAL) as typeof ctx & { signal: AbortSignal }
}
