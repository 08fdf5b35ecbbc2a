import type { Cause, RowChange, RowWrite } from './change.ts'

/** The changes of one transaction, in the order that they were made. */
export class ChangeSet {
  readonly #all: RowChange[] = []
  #current: Pick<RowChange, 'cause' | 'step'> = { cause: 'caller' }

  get all(): readonly RowChange[] {
    return this.#all
  }

  get size(): number {
    return this.#all.length
  }

  /** `step` is given where one statement serves several steps. */
  add({ operation, table, object, before, after, written }: RowWrite, step = this.#current.step): RowChange {
    const change = { operation, table, object, before, after, written, cause: this.#current.cause, step }
    this.#all.push(change)
    return change
  }

  addCascades(causedBy: RowChange, cascades: readonly RowWrite[]): void {
    for (const write of cascades)
      this.#all.push({ ...write, cause: 'cascade', step: causedBy.step, causedBy })
  }

  /** Gives a cause or a step to all that `work` writes. Writes run one at a time, so no other can come between. */
  async attribute<T>(to: { cause?: Cause; step?: number }, work: () => T): Promise<Awaited<T>> {
    const outer = this.#current
    this.#current = { ...outer, ...to }
    try {
      return await work()
    } finally {
      this.#current = outer
    }
  }

  /** Forgets all but the first `size` changes, once the others have been rolled back. */
  truncate(size: number): void {
    this.#all.length = size
  }
}
