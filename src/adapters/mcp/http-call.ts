import type { ServerResponse } from 'node:http'
import type { CallOutcome, CallRequest, Executor } from '../../contract/executor.ts'
import type { Caller } from '../../contract/identity.ts'
import type { Progress } from '../../contract/tool.ts'
import { whenIdle } from './when-idle.ts'

export type RequestId = string | number

/** One `tools/call` over HTTP. A class, so that `signal` costs nothing until it is read. */
export class HttpCall implements CallRequest {
  readonly door = 'mcp'
  readonly caller: Caller
  readonly runId: string | undefined
  readonly idempotencyKey: string | undefined
  readonly adminToken: string | undefined
  readonly requestId: RequestId
  readonly response: ServerResponse
  dryRun: boolean | undefined
  onProgress: ((update: Progress) => void) | undefined
  #controller: AbortController | undefined

  constructor(caller: Caller, requestId: RequestId, response: ServerResponse) {
    const { headers } = response.req
    this.caller = caller
    this.requestId = requestId
    this.response = response
    this.runId = headers['x-run-id']?.toString()
    this.idempotencyKey = headers['idempotency-key']?.toString()
    this.adminToken = headers['x-admin-token']?.toString()
  }

  /** Aborts when the client cancels the call, or hangs up before its answer. */
  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController()
      const { response } = this
      if (response.destroyed && !response.writableEnded) this.cancel()
      else response.once('close', () => response.writableEnded || this.cancel())
    }
    return this.#controller.signal
  }

  cancel(): void {
    this.#controller ??= new AbortController()
    this.#controller.abort()
  }
}

export interface RunningCalls {
  run(name: string, args: unknown, call: HttpCall): Promise<CallOutcome>
  /** Acts on `notifications/cancelled`, which a 2025 client sends as a request of its own. */
  cancel(caller: Caller, requestId: unknown, address: string | undefined): void
  /** Resolves once no call is running, and the last one has had time to answer. */
  finished(): Promise<void>
}

export function createRunningCalls(executor: Executor): RunningCalls {
  const running = new Set<HttpCall>()
  return {
    async run(name, args, call) {
      running.add(call)
      try {
        return await executor.call(name, args, call)
      } finally {
        running.delete(call)
      }
    },
    cancel(caller, requestId, address) {
      const [call, ...others] = [...running].filter(
        (it) =>
          it.caller === caller &&
          it.requestId === requestId &&
          it.response.req.socket.remoteAddress === address,
      )
      // With no sessions, two clients of one credential may use the same id, and neither may stop the other.
      if (others.length === 0) call?.cancel()
    },
    finished: () => whenIdle(() => running.size > 0),
  }
}
