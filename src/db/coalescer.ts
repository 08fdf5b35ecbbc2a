interface Waiting<Request, Reply> {
  readonly request: Request
  resolve(reply: Reply): void
  reject(error: unknown): void
}

/**
 * Batches the requests made in one turn of the event loop, or while the previous batch is running. It uses no timer,
 * so a single request is not delayed.
 */
export class Coalescer<Request, Reply> {
  readonly #run: (requests: Request[]) => Promise<readonly Reply[]>
  readonly #maxGroup: number
  readonly #waiting: Waiting<Request, Reply>[] = []
  #busy = false

  /** `run` answers with one reply for each request, in order. */
  constructor(run: (requests: Request[]) => Promise<readonly Reply[]>, maxGroup = 256) {
    this.#run = run
    this.#maxGroup = maxGroup
  }

  submit(request: Request): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ request, resolve, reject })
      if (this.#busy) return
      this.#busy = true
      setImmediate(this.#flush)
    })
  }

  readonly #flush = async (): Promise<void> => {
    // The next batch is sent before this batch's callers resume, so that the database and Node work in parallel.
    while (this.#waiting.length > 0) {
      const group = this.#waiting.splice(0, this.#maxGroup)
      try {
        const replies = await this.#run(group.map(({ request }) => request))
        for (const [index, { resolve }] of group.entries()) resolve(replies[index] as Reply)
      } catch (error) {
        for (const { reject } of group) reject(error)
      }
    }
    this.#busy = false
  }
}
