import type { SubjectAccess } from './data-access.ts'
import { explainFailure, isTransient } from './failures.ts'

/** A level of `withTx`: a savepoint, and a count of the writes made at or below it. */
export class Nesting {
  readonly #access: SubjectAccess
  readonly #parent: Nesting | undefined
  readonly #root: Nesting
  #writes = 0
  #savepoints = 0

  constructor(access: SubjectAccess, parent?: Nesting) {
    this.#access = access
    this.#parent = parent
    this.#root = parent ? parent.#root : this
  }

  noteWrite(): void {
    this.#writes++
    this.#parent?.noteWrite()
  }

  /** Runs `work` one level down. If it throws, all that it wrote is taken back. */
  async run<T>(work: (nested: Nesting) => Promise<T>): Promise<T> {
    this.#access.openLevels++
    try {
      return await this.#runInSavepoint(work)
    } finally {
      this.#access.openLevels--
    }
  }

  async #runInSavepoint<T>(work: (nested: Nesting) => Promise<T>): Promise<T> {
    const access = this.#access
    const { tx } = access
    const nested = new Nesting(access, this)
    const savepoint = `level_${++this.#root.#savepoints}`
    await access.settled()
    access.assertOpen()
    const [jobs, writesBefore] = [tx.jobs.length, this.#root.#writes]
    const mark = await access.perform(async () => tx.savepoint(savepoint))
    try {
      const result = await work(nested)
      await access.settled()
      access.assertOpen()
      return result
    } catch (error) {
      access.authorOf(error, 'handler')
      await access.settled()
      // A savepoint would also take back what was written beside this level, so then the whole call fails.
      const alone = this.#root.#writes - writesBefore === nested.#writes
      if (alone && !isTransient(tx.failure)) {
        await access.perform(() => tx.rollbackTo(mark))
        tx.jobs.length = jobs
      } else tx.fail(explainFailure(error, tx.viewer))
      throw error
    }
  }
}
