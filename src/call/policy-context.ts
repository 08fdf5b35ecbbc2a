import type { DataReader } from '../contract/data.ts'
import type { Step } from '../policies/policy-set.ts'
import type { PolicyContext } from '../contract/policy.ts'
import { isObject } from '../util/json.ts'
import { stepsOf } from '../policies/policy-set.ts'
import type { JsonObject } from '../contract/json.ts'
import type { CallTransaction } from '../data/transaction.ts'
import { policyAccess } from '../data/data-access.ts'
import type { Call } from './call.ts'

/** Most policies use neither the clock, the signal nor the data, so each is made when it is first read. */
class LazyPolicyContext implements PolicyContext {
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
    this.subject = call.request.caller.subject
    this.actor = call.request.caller.actor
    this.action = call.action
    this.callId = call.origin.callId
    this.#call = call
    this.#tx = tx
  }

  get now(): Date {
    return new Date(this.#call.startedAtMs)
  }

  get signal(): AbortSignal {
    return this.#call.deadline.signal
  }

  get dataAccess(): DataReader {
    return policyAccess(this.#tx)
  }
}

/** The call itself, then each of its steps. */
export function policyContexts(call: Call, tx: CallTransaction, input: unknown): PolicyContext[] {
  const { name: tool, registered } = call
  let { args } = call
  // A policy judges what the handler will get, defaults included.
  if (registered.kind === 'handler' && isObject(input)) {
    const { adminToken: _adminToken, ...parsed } = input
    args = parsed
  }
  return [{ tool, args }, ...stepsOf(tool, args)].map((step) => new LazyPolicyContext(call, tx, step))
}
