import type { CallRequest } from '../contract/executor.ts'
import { EngineError } from '../contract/errors.ts'

const cancelled = () => new EngineError('tool.cancelled', { message: 'The caller cancelled this call.' })

const timedOut = (timeoutMs: number) =>
  new EngineError('tool.timeout', {
    message: `This call took over ${timeoutMs} ms (the tool's timeoutMs, or limits.callTimeoutMs), and was rolled back.`,
    hint: 'Ask for less at a time.',
  })

/** Watching a connection costs more than a quick call does, and most calls end before a cancel could arrive. */
const UNWATCHED_MS = 25

/** Stops a call when its time is up, or when its caller cancels it. */
export class Deadline {
  readonly timeoutMs: number
  readonly #request: CallRequest
  readonly #startMs = performance.now()
  #waiting: ((reason: EngineError) => void)[] | undefined
  #controller: AbortController | undefined
  #stopped: EngineError | undefined
  #unwatch: (() => void) | undefined

  constructor(timeoutMs: number, request: CallRequest) {
    this.timeoutMs = timeoutMs
    this.#request = request
  }

  get elapsedMs(): number {
    return performance.now() - this.#startMs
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
      ;(this.#waiting ??= []).push(reject)
      if (!this.#unwatch) this.#watch()
      if (this.#leftMs <= 0) this.#stop(timedOut(this.timeoutMs))
      if (this.#stopped) reject(this.#stopped)
      else work().then(resolve, reject)
    })
  }

  /** In this process a signal can be aborted before its call starts. */
  refuseIfCancelled(): void {
    if (this.#inProcess && this.#request.signal?.aborted) throw cancelled()
  }

  end(): void {
    this.#unwatch?.()
  }

  get #inProcess(): boolean {
    return this.#request.transport !== 'mcp' && this.#request.transport !== 'rest'
  }

  get #leftMs(): number {
    return Math.ceil(this.timeoutMs - this.elapsedMs)
  }

  #watch(): void {
    const cancel = () => this.#stop(cancelled())
    let signal: AbortSignal | undefined
    let timer: NodeJS.Timeout
    const listen = () => {
      timer = setTimeout(() => this.#stop(timedOut(this.timeoutMs)), Math.max(1, this.#leftMs))
      signal = this.#request.signal
      signal?.addEventListener('abort', cancel)
      if (signal?.aborted) cancel()
    }
    this.#unwatch = () => {
      clearTimeout(timer)
      signal?.removeEventListener('abort', cancel)
    }
    if (this.#inProcess) listen()
    else timer = setTimeout(listen, Math.min(UNWATCHED_MS, this.timeoutMs))
  }

  #stop(reason: EngineError): void {
    this.#stopped ??= reason
    for (const reject of this.#waiting ?? []) reject(this.#stopped)
    this.#controller?.abort(this.#stopped)
  }
}
