import type { Authenticator } from '../auth/authenticator.ts'
import { toPrincipal } from '../auth/principals.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import { EngineError, isEngineError, messageOf } from '../contract/errors.ts'
import type { CallOutcome, CallRequest, Executor, HostCallOptions } from '../contract/executor.ts'
import type { Caller, Principal } from '../contract/identity.ts'
import type { ToolResult } from '../contract/tool.ts'
import { isTransient } from '../data/failures.ts'
import { backOff, MAX_ATTEMPTS } from '../data/retry.ts'
import { evidenceOf, uncollectedResult } from '../approvals/gate.ts'
import { createApprovalQueue } from '../approvals/queue.ts'
import { hostActor } from '../util/identity.ts'
import { errorOf, errorResult } from '../util/tool-result.ts'
import { admit, validate } from './admit.ts'
import { Attempt } from './attempt.ts'
import { Call } from './call.ts'
import { callEvent } from './call-event.ts'
import { AGAIN, collect, storedResult } from './reservations.ts'
import type { Metrics } from './metrics.ts'
import { refuse } from './refusal.ts'
import type { Registered, Registry } from '../tools/registry.ts'
import type { Services } from './services.ts'

interface ExecutorDeps {
  readonly current: () => Services
  readonly registry: Registry
  readonly metrics: Metrics
  readonly auth: Pick<Authenticator, 'currentCaller'>
}

/** The first result under the call's idempotency key, if there is one. */
async function repeat(call: Call): Promise<ToolResult | undefined> {
  const first =
    call.keyed && !call.claimed?.key ? await call.services.idempotency.find(call.keyed) : undefined
  if (!first) return undefined
  if (first.callId === call.origin.callId) {
    // The reply to its own commit was lost, but the commit was not.
    call.services.outbox.wake()
    return first.result
  }
  call.approval = undefined
  const { policies, gate } = call.services
  const entry =
    policies.policies.length > 0 && !call.onApproval ? await gate.backend().get(call.approvalKey) : undefined
  if (entry?.alreadyRan?.callId === first.callId && uncollectedResult(entry)) await collect(call, entry)
  const event = callEvent(call, { repeatOf: first.callId, errorCode: errorOf(first.result)?.code })
  await call.services.runtime.audit.append([event])
  return first.result
}

/** Tries until the call ends. After a conflict, only a call whose handler can run twice (or has not run) goes on. */
async function attemptAll(call: Call, registered: Registered): Promise<ToolResult> {
  const first = call.keyed && (await repeat(call))
  if (first) return first
  for (let attempt = 1; ; attempt++) {
    try {
      return await new Attempt(call, registered).run()
    } catch (error) {
      // A twin with the same key may have committed meanwhile, and be the very cause of this failure.
      const unsure = isEngineError(error) && error.code === 'engine.outcomeUnknown'
      const twin =
        call.keyed &&
        (await repeat(call).catch((failure: unknown) => Promise.reject(unsure ? error : failure)))
      if (twin) return twin
      const retriable = error === AGAIN || (isTransient(error) && (registered.tool.pure || !call.handlerRan))
      if (!retriable) throw error
      if (attempt === MAX_ATTEMPTS) throw error === AGAIN ? contended() : error
      if (error !== AGAIN) await call.until(() => backOff(attempt))
      // The handler may have changed its input.
      if (call.handlerRan && !registered.builtin) await validate(call, registered, structuredClone(call.args))
    }
  }
}

function contended(): EngineError {
  return new EngineError('data.conflict', {
    message: 'Identical calls kept getting in the way.',
    hint: 'Send it again.',
  })
}

function hostCaller({ subject: given, actor }: HostCallOptions): Caller {
  let subject: Principal
  try {
    subject = toPrincipal(given)
  } catch (cause) {
    throw new EngineError('request.invalid', {
      message: `The subject of a host call is not valid: ${messageOf(cause)}`,
    })
  }
  return { subject, actor: hostActor(actor, subject.id), scopes: subject.scopes ?? ['admin'] }
}

export function createExecutor({
  current,
  registry,
  metrics,
  auth,
}: ExecutorDeps): Executor & { readonly drained: () => Promise<void> } {
  let running = 0
  let onDrained: (() => void) | undefined

  /** visible? → rate limit → validate → decide, approval, execute, review, commit, mask */
  async function run(call: Call, raw: unknown): Promise<CallOutcome> {
    const { actor, subject } = call.caller
    let outcome: CallOutcome
    running++
    try {
      call.trace?.enter('admit')
      const registered = admit(call, raw, registry)
      const limiting = call.onApproval
        ? undefined
        : call.services.limiter.take(`${subject.tenantId ?? ''} ${actor.id}`)
      if (limiting) await limiting
      call.trace?.enter('validate')
      const validating = validate(call, registered, raw)
      if (validating) await validating
      call.refuseIfCancelled()
      const result = await attemptAll(call, registered)
      outcome = { callId: call.origin.callId, result, error: errorOf(result) }
    } catch (error) {
      // An error whose details are not JSON cannot be worded, and the call must still end.
      outcome = await refuse(call, error, raw).catch((failure: unknown) => refuse(call, failure, raw))
    }
    call.end()
    const tool = call.registered ? call.name : 'unknown'
    call.trace?.end(tool, outcome.error?.code)
    metrics.observe(tool, outcome.error?.code ?? 'ok', (performance.now() - call.startedAtMs) / 1_000)
    if (--running === 0) onDrained?.()
    return outcome
  }

  /** The conversation is often over by now, so the decision runs the call, under the subject's present grants. */
  async function runApproved(entry: ApprovalRecord): Promise<void> {
    const { caller: stored, door: transport, action, idempotencyKey } = evidenceOf(entry)
    const services = current()
    const caller = await auth.currentCaller(stored)
    let result = errorResult({
      code: 'auth.forbidden',
      message: 'The identity that asked may no longer make calls.',
    })
    if (caller) {
      const request: CallRequest = { caller, transport, action, runId: entry.runId, idempotencyKey }
      const call = new Call(services, entry.tool, registry.find(entry.tool), request)
      call.onApproval = true
      const { error, ...outcome } = await run(call, entry.args)
      result = storedResult(call, outcome.result)
      const spent = call.claimed?.approval
      if (spent && !error) await services.gate.backend().swap(spent, { ...spent, result })
      // After a passing fault the approval stands, and a retry can still use it.
      if (!error || /^engine\.|^data\.(conflict|locked)$/.test(error.code)) return
    }
    await services.gate.backend().swap(entry, { ...entry, status: 'failed', result })
  }

  return {
    call: (name, args, request) => run(new Call(current(), name, registry.find(name), request), args),

    async execute(tool, args, options) {
      const registered = typeof tool === 'string' ? registry.find(tool) : registry.adopt(tool)
      const { runId, idempotencyKey, dryRun, adminToken, onProgress, action, signal } = options ?? {}
      const caller = hostCaller(options ?? {})
      const request = {
        caller,
        transport: 'host',
        runId,
        idempotencyKey,
        dryRun,
        adminToken,
        onProgress,
        action,
        signal,
      } as const
      const call = new Call(current(), typeof tool === 'string' ? tool : tool.name, registered, request)
      const { result, callId } = await run(call, args)
      return { ...result, callId }
    },

    surface: (caller) => registry.surface(current(), caller),
    approvals: createApprovalQueue({ current, run: runApproved }),
    drained: () => (running === 0 ? Promise.resolve() : new Promise((resolve) => (onDrained = resolve))),
  }
}
