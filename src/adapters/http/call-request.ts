import type { ServerResponse } from 'node:http'
import type { CallRequest } from '../../contract/executor.ts'
import type { Caller } from '../../contract/identity.ts'

/** A call with the options that HTTP headers carry. A class, so that `signal` costs nothing until it is read. */
export class HttpCallRequest implements CallRequest {
  readonly transport: CallRequest['transport']
  readonly caller: Caller
  readonly runId: string | undefined
  readonly idempotencyKey: string | undefined
  readonly adminToken: string | undefined
  readonly response: ServerResponse
  dryRun: boolean | undefined
  #controller: AbortController | undefined

  constructor(transport: CallRequest['transport'], caller: Caller, response: ServerResponse) {
    const { headers } = response.req
    this.transport = transport
    this.caller = caller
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
