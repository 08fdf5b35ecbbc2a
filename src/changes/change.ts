import type { RowImage } from '../audit/event.ts'
import type { Catalog, DataObject, Table } from '../catalog/model.ts'
import type { Operation } from '../contract/data.ts'

/** A table, with the object under whose name its rows are written. */
export interface ChangeTarget {
  readonly table: Table
  /** Undefined for a table that is no object. */
  readonly object: DataObject | undefined
}

/** What one statement did to one row, in PostgreSQL's own text. */
export interface RowWrite extends ChangeTarget {
  readonly operation: Operation
  readonly before: RowImage | null
  readonly after: RowImage | null
  /** The columns that the statement set, as opposed to those that defaults or triggers did. */
  readonly written: readonly string[]
}

/** `caller` is the tool that was called: a built-in one, or a handler. */
export type Cause = 'caller' | 'hook' | 'cascade'

/** A write as part of a call. Reviews, previews, the audit and undo all read these. */
export interface RowChange extends RowWrite {
  readonly cause: Cause
  /** In a call of several steps, such as a batch: which one made it, counting from 0. */
  readonly step?: number | undefined
  /** For a cascade: the update or delete that set it off. */
  readonly causedBy?: RowChange | undefined
}

export function targetOf(object: DataObject): ChangeTarget {
  return { table: object.table, object }
}

export function targetName({ table, object }: ChangeTarget): string {
  return object?.name ?? table.label
}

/** The reverse of `targetName`, if the catalog still has what it names. */
export function targetNamed(catalog: Catalog, name: string | null): ChangeTarget | undefined {
  const object = catalog.objects.get(name ?? '')
  if (object) return targetOf(object)
  const table = catalog.tables.get(name ?? '')
  return table && { table, object: table.object }
}

const objectsByTable = new WeakMap<Table, DataObject[]>()

export function objectsOver({ objects }: Catalog, table: Table): DataObject[] {
  return objectsByTable.getOrInsertComputed(table, () =>
    [...objects.values()].filter((object) => object.table === table),
  )
}
