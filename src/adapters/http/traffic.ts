import type { ServerResponse } from 'node:http'
import type { ErrorBody } from '../../contract/errors.ts'
import { InFlightRequests } from './in-flight-requests.ts'

const DRAIN_POLL_MS = 10

const SHUTTING_DOWN: ErrorBody = {
  code: 'engine.unavailable',
  message: 'This server is shutting down, and did not start the request.',
  hint: 'Send it again.',
  retryAfterMs: 1_000,
}

/** The requests in progress, streams included. */
export interface Traffic {
  readonly draining: boolean
  /** Counts a request until its response closes. Returns an error if the request must be refused. */
  admit(response: ServerResponse): ErrorBody | undefined
  /** Turns new requests away, and resolves when the others have ended or the time is up. */
  drain(timeoutMs: number): Promise<void>
}

export function createTraffic(maxRequests: number): Traffic {
  const open = new InFlightRequests<ServerResponse>()
  const overloaded: ErrorBody = {
    code: 'engine.overloaded',
    message: `This server is busy: its limit is ${maxRequests} requests at once (limits.concurrentRequests).`,
    hint: 'Nothing was started. Wait a moment, then send the request again.',
    retryAfterMs: 1_000,
  }
  let draining = false

  // A pipelined response that never reached its socket emits no 'close' when the client hangs up.
  function countLive(): number {
    for (const response of open.members()) if (response.req.socket.destroyed) open.remove(response)
    return open.size
  }

  return {
    get draining() {
      return draining
    },
    admit(response) {
      if (draining) return SHUTTING_DOWN
      if (open.size >= maxRequests && countLive() >= maxRequests) return overloaded
      const place = open.add(response)
      response.on('close', () => open.remove(response, place))
      return undefined
    },
    async drain(timeoutMs) {
      draining = true
      for (const response of open.members())
        if (!response.headersSent) response.setHeader('connection', 'close')
      const deadline = Date.now() + timeoutMs
      while (countLive() > 0 && Date.now() < deadline) {
        await new Promise((resolve) => setTimeout(resolve, DRAIN_POLL_MS))
      }
    },
  }
}
