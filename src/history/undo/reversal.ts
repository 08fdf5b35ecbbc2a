import type { RowImage } from '../../audit/event.ts'
import type { Column, Grant } from '../../catalog/model.ts'
import { type ChangeTarget, type RowChange, type RowWrite, targetName } from '../../changes/change.ts'
import { idOf } from '../../changes/decode.ts'
import { textsOf } from '../../changes/images.ts'
import { keyColumns, type RowKey, rowKeyIn } from '../../changes/row-key.ts'
import type { UndoConflict } from '../../contract/audit-api.ts'
import type { CallTransaction } from '../../data/transaction.ts'
import { type LockedRow, lockRows } from '../../data/write/locks.ts'
import { deleteRows, insertRows, miscounted, updateRows } from '../../data/write/row-writes.ts'
import { shownFields } from '../../visibility/fields.ts'
import { Followers } from './followers.ts'
import { reverseKeyless } from './keyless.ts'
import { type Batch, byShape, changedColumns } from './order.ts'
import { authorize } from './permission.ts'
import { setByTriggers } from './trigger-columns.ts'

/** A recorded change, with its row as it is now. */
interface Step {
  readonly change: RowChange
  readonly row: LockedRow | undefined
  readonly grants: readonly Grant[]
}

type Present = Step & { readonly row: LockedRow }

/** Reverses batches in a transaction. It goes on past a conflict, so that all of them can be listed. */
export class Reversal {
  readonly #tx: CallTransaction
  readonly #followers: Followers
  readonly #deleted: readonly RowChange[]
  readonly #conflicts = new Map<string, UndoConflict>()
  /** Deleted rows that are back but still lack links, through which a `via` would reach their children. */
  #unlinked: RowChange[] = []
  /** The columns that a trigger set anew as this undo put a row back. */
  readonly #reset = new Set<Column>()

  /** `changes` are all that the undo reverses. */
  constructor(tx: CallTransaction, changes: readonly RowChange[]) {
    this.#tx = tx
    this.#deleted = changes.filter(({ operation }) => operation === 'delete')
    this.#followers = new Followers(tx.changes.all)
  }

  get conflicts(): UndoConflict[] {
    return [...this.#conflicts.values()]
  }

  async reverse(given: Batch): Promise<void> {
    const batch = this.#followers.catchUp(given)
    const [{ table, object, operation, relinks }] = batch
    const target = { table, object }
    if (keyColumns(target).length === 0 && operation !== 'delete') {
      for (const alike of operation === 'update' ? byShape(batch) : [batch])
        if (!(await reverseKeyless(this.#tx, alike))) this.#conflict(alike[0], 'changed')
      return
    }
    const recorded = batch.map(({ before, after }) => (after ?? before)!)
    const rows = await this.#lock(target, recorded)
    const images = batch.map(
      ({ linked }, index) => (operation === 'delete' ? linked : rows.get(index)?.image) ?? recorded[index]!,
    )
    const grants = await authorize(this.#tx, batch, images, {
      unlinked: this.#unlinked,
      deleted: this.#deleted,
    })
    if (relinks) this.#unlinked = []
    for (const change of batch) if (change.linked) this.#unlinked.push({ ...change, before: change.linked })

    const steps = batch.flatMap((change, index): Step[] => {
      const row = rows.get(index)
      if (this.#conflicts.size > 0 && this.#conflicts.has(conflictKey(change))) return []
      if ((operation === 'delete') === (row === undefined)) return [{ change, row, grants: grants[index]! }]
      this.#conflict(change, row ? 'exists' : 'deleted')
      return []
    })
    if (steps.length === 0) return
    if (operation === 'delete') await this.#putBack(target, steps)
    else if (operation === 'update') await this.#restoreFields(target, steps as Present[])
    else await this.#remove(target, steps as Present[])
  }

  /** The rows that have the keys of `images`, by position. */
  async #lock(target: ChangeTarget, images: readonly RowImage[]): Promise<Map<number, LockedRow>> {
    const key = keyColumns(target)
    const inputs = images.map((image) => ({ key: textsOf(key, image) }))
    const locked = key.length > 0 ? await lockRows(this.#tx, target, inputs, { strength: 'UPDATE' }) : []
    return new Map(locked.map((row) => [row.index, row]))
  }

  /** Names only the fields that `grants` show, and no row of a table that is no object. */
  #conflict(
    change: RowChange,
    reason: UndoConflict['reason'],
    columns?: readonly Column[],
    grants: readonly Grant[] = [],
  ): void {
    const { object, before, after } = change
    const shown =
      object && columns && shownFields(object, grants).filter(({ column }) => columns.includes(column))
    this.#conflicts.set(conflictKey(change), {
      object: targetName(change),
      id: object ? idOf(change, (after ?? before)!) : null,
      reason,
      ...(shown && { fields: shown.map(({ name }) => name) }),
    })
  }

  async #putBack(target: ChangeTarget, steps: readonly Step[]): Promise<void> {
    const images = steps.map(({ change }) => change.before!)
    const columns = recordedColumns(target, images[0]!)
    const inputs = images.map((image) => ({ key: [], values: textsOf(columns, image) }))
    const inserted = await insertRows(this.#tx, target, { columns, stamps: [] }, inputs)
    if (!target.table.hasTriggers) return
    const wanted = new Map(steps.map(({ change }) => [conflictKey(change), change.before!]))
    for (const stored of inserted) {
      const image = wanted.get(conflictKey(stored))
      for (const column of image ? differing(columns, image, stored.after) : []) this.#reset.add(column)
    }
  }

  async #restoreFields(target: ChangeTarget, steps: readonly Present[]): Promise<void> {
    const writes = steps.flatMap(({ change, row, grants }) => {
      const changed = changedColumns(change)
      // Someone has already put back what a foreign key set.
      if (change.cause === 'cascade' && differing(changed, row.image, change.before!).length === 0) return []
      const moved = differing(changed, row.image, change.after!)
      const conflicting = moved.filter((column) => !isStamp(target, column))
      if (conflicting.length > 0) this.#conflict(change, 'changed', conflicting, grants)
      // A stamp that a later write has moved stays.
      const columns = changed.filter((column) => !moved.includes(column))
      return conflicting.length === 0 && columns.length > 0 ? [{ columns, change, row, grants }] : []
    })
    for (const group of Map.groupBy(writes, ({ columns }) => columns.map(({ sql }) => sql).join()).values()) {
      const [{ columns }] = group
      const inputs = group.map(({ row, change }) => ({
        key: textsOf(keyColumns(target), row.image),
        values: textsOf(columns, change.before!),
      }))
      const earlier = this.#tx.changes.size
      const written = await updateRows(this.#tx, target, { columns, stamps: [] }, inputs)
      if (written.includes(undefined)) throw miscounted(this.#tx, target)
      this.#refuseToDetach(target, group, this.#tx.changes.all.slice(earlier).filter(losesLink))
    }
  }

  async #remove(target: ChangeTarget, steps: readonly Present[]): Promise<void> {
    const edited = steps.flatMap((step) => {
      const columns = recordedColumns(target, step.change.after!).filter((column) => !isStamp(target, column))
      const moved = differing(columns, step.row.image, step.change.after!)
      return moved.length > 0 ? [{ step, moved }] : []
    })
    const byTriggers = await setByTriggers(
      this.#tx,
      target,
      edited.map(({ step }) => step.row.image),
    )
    for (const { step, moved } of edited) {
      const conflicting = moved.filter((column) => !byTriggers.has(column.name) && !this.#reset.has(column))
      if (conflicting.length > 0) this.#conflict(step.change, 'changed', conflicting, step.grants)
    }
    const untouched = steps.filter(({ change }) => !this.#conflicts.has(conflictKey(change)))
    if (untouched.length === 0) return

    const { changes } = this.#tx
    const earlier = changes.size
    await deleteRows(
      this.#tx,
      target,
      untouched.map(({ row }) => row),
    )
    this.#refuseToDetach(
      target,
      untouched,
      changes.all.slice(earlier).filter(({ cause }) => cause === 'cascade'),
    )
  }

  /** Whatever a foreign key has deleted or cut loose was attached since, by someone else. */
  #refuseToDetach(target: ChangeTarget, steps: readonly Present[], detached: readonly RowChange[]): void {
    if (detached.length === 0) return
    const parents = steps.filter(referencedBy(target, detached))
    for (const { change } of parents.length > 0 ? parents : steps) this.#conflict(change, 'referenced')
  }
}

/** The row as the change left it, which is how an undo finds it. */
function conflictKey(change: RowWrite): RowKey {
  return rowKeyIn(change, (change.after ?? change.before)!)
}

/** Leaves out columns that were added since, which get their defaults. */
function recordedColumns({ table }: ChangeTarget, image: RowImage): Column[] {
  return table.columns.filter(({ name, generated }) => !generated && Object.hasOwn(image, name))
}

function differing(columns: readonly Column[], one: RowImage, other: RowImage): Column[] {
  return columns.filter(({ name }) => one[name] !== other[name])
}

function isStamp({ object }: ChangeTarget, column: Column): boolean {
  return [...(object?.fields.values() ?? [])].some((field) => field.column === column && field.stamp)
}

/** Whether an update's cascade cleared the row's link, rather than have it follow. */
function losesLink({ table, cause, written }: RowChange): boolean {
  const keys = table.references.filter(({ columns }) => columns.some(({ name }) => written.includes(name)))
  return cause === 'cascade' && keys.some(({ onUpdate }) => onUpdate.startsWith('set'))
}

function referencedBy({ table }: ChangeTarget, children: readonly RowChange[]): (step: Present) => boolean {
  const links = table.referencedBy.map(({ child, columns, parentColumns }) => {
    const rows = children.filter((change) => change.table === child)
    return {
      parentColumns,
      keys: new Set(rows.map(({ before }) => JSON.stringify(textsOf(columns, before!)))),
    }
  })
  return ({ row }) =>
    links.some(({ parentColumns, keys }) => keys.has(JSON.stringify(textsOf(parentColumns, row.image))))
}
