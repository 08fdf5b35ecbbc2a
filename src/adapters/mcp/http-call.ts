import type { ServerResponse } from 'node:http'
import type { CallOutcome, Executor } from '../../contract/executor.ts'
import type { Caller } from '../../contract/identity.ts'
import type { Progress } from '../../contract/tool.ts'
import { HttpCallRequest } from '../http/call-request.ts'
import { InFlightRequests } from '../http/in-flight-requests.ts'
import { whenIdle } from './when-idle.ts'

export type RequestId = string | number

/** One `tools/call` over HTTP. */
export class HttpCall extends HttpCallRequest {
  readonly requestId: RequestId
  onProgress: ((update: Progress) => void) | undefined

  constructor(caller: Caller, requestId: RequestId, response: ServerResponse) {
    super('mcp', caller, response)
    this.requestId = requestId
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
  const running = new InFlightRequests<HttpCall>()
  return {
    async run(name, args, call) {
      const slot = running.add(call)
      try {
        return await executor.call(name, args, call)
      } finally {
        running.remove(call, slot)
      }
    },
    cancel(caller, requestId, address) {
      const [call, ...others] = running
        .members()
        .filter(
          (it) =>
            it.caller === caller &&
            it.requestId === requestId &&
            it.response.req.socket.remoteAddress === address,
        )
      // Without sessions, two clients that share a credential may use the same id. Cancel only if the match is
      // unique.
      if (others.length === 0) call?.cancel()
    },
    finished: () => whenIdle(() => running.size > 0),
  }
}
