import { requestHash } from '../approvals/gate.ts'
import type { EventOrigin } from '../audit/event.ts'
import { originOf } from '../audit/origin.ts'
import type { RowChange } from '../changes/change.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import { EngineError } from '../contract/errors.ts'
import type { CallRequest } from '../contract/executor.ts'
import type { Caller } from '../contract/identity.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Mask } from '../contract/policy.ts'
import type { KeyedRequest } from '../limits/idempotency.ts'
import { Judgement } from '../policies/policy-set.ts'
import type { Registered } from '../tools/registry.ts'
import type { Services } from './services.ts'
import { CallTrace } from './telemetry.ts'

const cancelled = () => new EngineError('tool.cancelled', { message: 'The caller cancelled this call.' })

const timedOut = (timeoutMs: number) =>
  new EngineError('tool.timeout', {
    message: `This call took over ${timeoutMs} ms (the tool's timeoutMs, or limits.callTimeoutMs), and was rolled back.`,
    hint: 'Ask for less at a time.',
  })

/** Watching a connection costs more than a quick call does, and most calls end before a cancel could arrive. */
const UNWATCHED_MS = 25

/** One call, from its arrival to its reply. It may take several attempts, each with a transaction of its own. */
export class Call {
  readonly services: Services
  readonly request: CallRequest
  readonly caller: Caller
  /** Undefined when no such tool exists. */
  readonly registered: Registered | undefined
  readonly name: string
  readonly startedAtMs = performance.now()
  readonly trace: CallTrace | undefined
  origin: EventOrigin
  action: string

  /** The request as JSON: what is hashed and recorded. */
  args: JsonObject | undefined
  /** What the handler gets. */
  input: unknown
  dryRun = false
  delegated = false
  adminToken: string | undefined
  keyed: (KeyedRequest & { readonly key: string }) | undefined

  judgement = new Judgement()
  /** Kept from one attempt to the next, so that a mask which only `review` gave binds the queries too. */
  mask: Mask | undefined
  /** The changes of the latest attempt, committed or not. */
  changes: readonly RowChange[] = []
  /** All that its handler read. */
  answers: readonly unknown[] = []
  maskedValues: readonly unknown[] = []
  notes: JsonObject | undefined
  /** The approved entry that the call runs on. */
  approval: ApprovalRecord | undefined
  /** What was used up outside the call's transaction. */
  claimed: { readonly approval: ApprovalRecord | undefined; readonly key: boolean } | undefined
  handlerRan = false
  /** A decision runs this call, not its caller. */
  onApproval = false

  #approvalKey: string | undefined
  #now: Date | undefined
  #controller: AbortController | undefined
  #stopped: EngineError | undefined
  #interrupt: ((reason: EngineError) => void) | undefined
  #unwatch: (() => void) | undefined

  constructor(services: Services, name: string, registered: Registered | undefined, request: CallRequest) {
    this.services = services
    this.request = request
    this.caller = request.caller
    this.registered = registered
    this.name = registered
      ? name
      : String(name)
          .slice(0, 128)
          .replace(/[^\w.-]/g, '_')
    this.origin = originOf(request.caller)
    this.action = `${request.transport}.tool.${this.name}`
    this.trace = CallTrace.start(this.origin.callId, request.transport)
  }

  get inProcess(): boolean {
    return this.request.transport !== 'mcp' && this.request.transport !== 'rest'
  }

  get approvalKey(): string {
    return (this.#approvalKey ??= requestHash(this.caller, this.name, this.args))
  }

  get now(): Date {
    return (this.#now ??= new Date())
  }

  get timeoutMs(): number {
    return this.registered?.tool.timeoutMs ?? this.services.runtime.settings.limits.callTimeoutMs
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController()
      if (this.#stopped) this.#controller.abort(this.#stopped)
    }
    return this.#controller.signal
  }

  /** Waits for `work`, but no longer than the call may last or its caller wants it. */
  until<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#interrupt = reject
      if (!this.#unwatch) this.#watch()
      if (this.#leftMs() <= 0) this.#stop(timedOut(this.timeoutMs))
      if (this.#stopped) reject(this.#stopped)
      else work().then(resolve, reject)
    })
  }

  /** In this process a signal can be aborted before its call starts. */
  refuseIfCancelled(): void {
    if (this.inProcess && this.request.signal?.aborted) throw cancelled()
  }

  end(): void {
    this.#unwatch?.()
  }

  #leftMs(): number {
    return Math.ceil(this.timeoutMs - (performance.now() - this.startedAtMs))
  }

  #watch(): void {
    const cancel = () => this.#stop(cancelled())
    let signal: AbortSignal | undefined
    let timer: NodeJS.Timeout
    const listen = () => {
      timer = setTimeout(() => this.#stop(timedOut(this.timeoutMs)), Math.max(1, this.#leftMs()))
      signal = this.request.signal
      signal?.addEventListener('abort', cancel)
      if (signal?.aborted) cancel()
    }
    this.#unwatch = () => {
      clearTimeout(timer)
      signal?.removeEventListener('abort', cancel)
    }
    if (this.inProcess) listen()
    else timer = setTimeout(listen, Math.min(UNWATCHED_MS, this.timeoutMs))
  }

  #stop(reason: EngineError): void {
    this.#stopped ??= reason
    this.#interrupt?.(this.#stopped)
    this.#controller?.abort(this.#stopped)
  }
}
