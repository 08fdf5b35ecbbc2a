import type { ApprovedRun } from '../jobs/outbox.ts'
import { runApproved } from './run-approved.ts'
import { runCall } from './lifecycle.ts'
import { arrive } from './admit.ts'
import type { Arrival } from './call.ts'
import type { Authenticator } from '../auth/authenticator.ts'
import { toPrincipal } from '../auth/principals.ts'
import { invalidRequest, messageOf } from '../contract/errors.ts'
import type { CallOutcome, CallRequest, Executor, HostCallOptions } from '../contract/executor.ts'
import type { Caller, Principal } from '../contract/identity.ts'
import { createApprovalQueue } from '../approvals/queue.ts'
import { hostActor } from '../util/identity.ts'
import type { Metrics } from './metrics.ts'
import type { Registry } from '../tools/registry.ts'
import type { Services } from './services.ts'

interface ExecutorDeps {
  readonly current: () => Services
  readonly registry: Registry
  readonly metrics: Metrics
  readonly auth: Pick<Authenticator, 'currentCaller'>
}

function hostCaller({ subject: given, actor }: HostCallOptions): Caller {
  let subject: Principal
  try {
    subject = toPrincipal(given)
  } catch (cause) {
    throw invalidRequest(`The subject of a host call is not valid: ${messageOf(cause)}`)
  }
  return { subject, actor: hostActor(actor, subject.id), scopes: subject.scopes ?? ['admin'] }
}

interface EngineExecutor extends Executor {
  runApproved(run: ApprovedRun): Promise<void>
  /** Resolves once no call is running. */
  drained(): Promise<void>
}

export function createExecutor({ current, registry, metrics, auth }: ExecutorDeps): EngineExecutor {
  let running = 0
  let onDrained: (() => void) | undefined

  async function run(arrival: Arrival, raw: unknown): Promise<CallOutcome> {
    const { deadline, trace } = arrival
    const tool = arrival.registered ? arrival.name : 'unknown'
    running++
    try {
      const outcome = await runCall(arrival, raw, registry)
      trace?.end(tool, outcome.error?.code)
      metrics.observe(tool, outcome.error?.code ?? 'ok', deadline.elapsedMs / 1_000)
      return outcome
    } finally {
      deadline.end()
      if (--running === 0) onDrained?.()
    }
  }

  return {
    call: (name, args, request) => run(arrive(current(), name, registry.find(name), request), args),

    async execute(tool, args, options) {
      const [name, registered] =
        typeof tool === 'string' ? [tool, registry.find(tool)] : [tool?.name, registry.adopt(tool)]
      const request: CallRequest = { ...options, caller: hostCaller(options ?? {}), transport: 'host' }
      const { result, callId } = await run(arrive(current(), name, registered, request), args)
      return { ...result, callId }
    },

    surface: (caller) => registry.surface(current(), caller),
    approvals: createApprovalQueue(current),
    runApproved: (job) => runApproved(job, { services: current(), registry, auth, run }),
    drained: () => (running === 0 ? Promise.resolve() : new Promise((resolve) => (onDrained = resolve))),
  }
}
