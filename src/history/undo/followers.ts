import type { RowImage } from '../../audit/event.ts'
import type { RowChange } from '../../changes/change.ts'
import { pick } from '../../changes/images.ts'
import { rowKeyIn } from '../../changes/row-key.ts'
import { type Batch, changedColumns } from './order.ts'

/** Reversing the cause of an ON UPDATE CASCADE takes its rows back too, wholly or in part, and maybe to other keys. */
export class Followers {
  readonly #made: readonly RowChange[]
  #seen = 0
  /** The undo's own cascades that no recorded one has claimed, by the row that they found. */
  readonly #unclaimed = new Map<string, RowChange[]>()

  /** `made` is the undo's growing list of changes. */
  constructor(made: readonly RowChange[]) {
    this.#made = made
  }

  /** The batch with each cascade ending where its row stands now, which leaves only the rest to reverse. */
  catchUp(batch: Batch): Batch {
    for (const change of this.#made.slice(this.#seen)) {
      if (change.cause !== 'cascade' || change.operation !== 'update') continue
      this.#unclaimed.getOrInsert(rowKeyIn(change, change.before!), []).push(change)
    }
    this.#seen = this.#made.length
    return batch.map((change) =>
      change.cause === 'cascade' && change.operation === 'update'
        ? { ...change, after: this.#follow(change) }
        : change,
    ) as unknown as Batch
  }

  #follow(change: RowChange): RowImage {
    const after = change.after!
    const names = changedColumns(change).map(({ name }) => name)
    const moves = this.#unclaimed.get(rowKeyIn(change, after)) ?? []
    // A move that began from another value followed someone else's write.
    const at = moves.findLastIndex(({ written, before }) => {
      const shared = written.filter((name) => names.includes(name))
      return shared.length > 0 && shared.every((name) => before![name] === after[name])
    })
    const [move] = at < 0 ? [] : moves.splice(at, 1)
    if (!move) return after
    return this.#follow({ ...change, after: { ...after, ...pick(move.after!, move.written) } })
  }
}
