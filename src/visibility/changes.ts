import { matchedGrants, matchesSql } from '../grants/scope.ts'
import type { View } from '../grants/view.ts'
import type { Viewer } from '../grants/viewer.ts'
import type { RowImage } from '../audit/event.ts'
import type { DataObject, Field, Grant, Table } from '../catalog/model.ts'
import type { Change } from '../contract/data.ts'
import type { Queryable } from '../db/database.ts'
import { quoteText } from '../db/sql.ts'
import {
  decodeFields,
  idOf,
  keyColumns,
  objectIdOf,
  objectsOver,
  type RowChange,
  targetName,
  textsOf,
} from '../changes/images.ts'
import { omittedColumns } from '../changes/events.ts'
import { SingleStatement } from '../grants/statements.ts'

/** Images as rows of their table, each with its position `"$n"`. A column that an image lacks is null. */
function imageRowsSql({ columns }: Table, images: string): string {
  const values = columns.map(({ name, sql, type }) => `(image->>${quoteText(name)})::${type.sql} AS ${sql}`)
  return `SELECT n AS "$n", ${values.join(', ')} FROM jsonb_array_elements(${images}) WITH ORDINALITY images(image, n)`
}

/** Whether an image lacks a value that the grant tests and the audit omits, which must not be taken for null. */
function cannotJudge(
  { profile: { rules }, object: { table } }: View,
  grant: Grant,
  image: RowImage,
): boolean {
  return rules
    .tested(grant)
    .some(
      ({ column }) =>
        !Object.hasOwn(image, column.name) &&
        table.columns.includes(column) &&
        omittedColumns(rules.catalog, table).includes(column.name),
    )
}

/** Lets a scope find a parent among rows that are not in the database: deleted, or only previewed. */
class OverlaidStatement extends SingleStatement {
  readonly #absent: readonly RowChange[]
  readonly #sources = new Map<Table, string>()

  constructor(viewer: Viewer, absent: readonly RowChange[]) {
    super(viewer)
    this.#absent = absent
  }

  override source({ table }: DataObject): string {
    let source = this.#sources.get(table)
    if (source !== undefined) return source
    const images = this.#absent
      .filter((row) => row.table === table)
      .map(({ before, after }) => before ?? after)
    const stored = table.columns.map(({ sql, type }) => `${sql}::${type.sql} AS ${sql}`).join(', ')
    source =
      images.length === 0
        ? table.sql
        : `(SELECT 0::bigint AS "$n", ${stored} FROM ${table.sql}
            UNION ALL ${imageRowsSql(table, this.bind(JSON.stringify(images), 'jsonb'))})`
    this.#sources.set(table, source)
    return source
  }
}

/**
 * For each image, the view's grants whose scope holds it. `absent` are changes whose rows may stand in for
 * parents that the database does not hold.
 */
export async function grantsOverImages(
  db: Queryable,
  viewer: Viewer,
  view: View,
  images: readonly RowImage[],
  absent: readonly RowChange[] = [],
): Promise<(readonly Grant[])[]> {
  const { object, grants } = view
  const unconditional = !object.tenant && grants.every(({ read }) => !read || read.kind === 'all')
  if (unconditional || images.length === 0) return images.map(() => grants)
  const parents = absent.filter(({ object: parent, before, after }) => {
    const over = parent && viewer.profile.view(parent)
    return !over?.grants.some((grant) => cannotJudge(over, grant, before ?? after ?? {}))
  })
  const statement = new OverlaidStatement(viewer, parents)
  const rows = imageRowsSql(object.table, statement.bind(JSON.stringify(images), 'jsonb'))
  const sql = `SELECT ${matchesSql(statement, view, 't')} AS grants FROM (${rows}) t ORDER BY t."$n"`
  const found = await db.query<{ grants: string }>(sql, statement.values, { unprepared: true })
  return found.map((row, index) =>
    matchedGrants(view, row.grants).filter((grant) => !cannotJudge(view, grant, images[index] ?? {})),
  )
}

export interface ShownChange {
  /** Undefined where the viewer may see neither the row before nor the row after. */
  readonly change: Change | undefined
  /** Whether the viewer sees the row on both sides, and every field that was written or deleted. */
  readonly whole: boolean
}

/**
 * Changes as a viewer may see them. Each image is judged as it is, and one that is out of scope shrinks to its
 * key. A row of a table that is no object has no grants: it shows only as an operation on that table, and only
 * if `namesTables` is set and the change that caused it shows. Changes that are `pending` are not allowed yet, so
 * they show no more of a row than the viewer reads of it as it is stored.
 */
export async function showChanges(
  db: Queryable,
  viewer: Viewer,
  made: readonly RowChange[],
  { namesTables, pending }: { readonly namesTables: boolean; readonly pending: boolean },
): Promise<ShownChange[]> {
  const { profile } = viewer
  // A cascade is recorded under the first object over its table, which need not be the one that the viewer reads.
  const changes = made.map((change) => {
    if (!change.cascade || !change.object || profile.view(change.object)) return change
    const object = objectsOver(profile.rules.catalog, change.table).find((other) => profile.view(other))
    return object ? { ...change, object } : change
  })
  const absent = changes.filter(({ operation }) => operation !== 'update')
  const readers = new Map<RowImage, readonly Grant[]>()
  for (const object of new Set(changes.map((change) => change.object))) {
    const view = object && viewer.profile.view(object)
    if (!view) continue
    const images = changes
      .filter((change) => change.object === object)
      .flatMap(({ before, after }) => [before, after])
      .filter((image) => image !== null)
    const matched = await grantsOverImages(db, viewer, view, images, absent)
    for (const [index, image] of images.entries())
      readers.set(image, matched[index]?.filter(({ read }) => read) ?? [])
  }

  const storedImage = storedImages()
  let causeShows = false
  return changes.map((change): ShownChange => {
    const { operation, object, before, after, written } = change
    const shown = (id: Change['id'], was: Change['before'], is: Change['after']): Change =>
      change.cascade
        ? { operation, object: targetName(change), cascade: true, id, before: was, after: is }
        : { operation, object: targetName(change), id, before: was, after: is }
    if (!object) {
      const shows = namesTables && causeShows
      return { change: shows ? shown(null, null, null) : undefined, whole: shows }
    }
    const stored = pending ? storedImage(change) : null
    const judgesOf = (image: RowImage) => [image, stored ?? image].map((each) => readers.get(each) ?? [])
    const inScope = (image: RowImage) => judgesOf(image).every((grants) => grants.length > 0)
    const fieldsOf = (image: RowImage) => {
      const judges = judgesOf(image)
      const shows = (field: Field) => judges.every((grants) => grants.some(({ fields }) => fields.has(field)))
      return [...object.fields.values()].filter((field) => object.key.includes(field) || shows(field))
    }
    const sides = [before, after].filter((image) => image !== null)
    const shows = sides.some(inScope)
    if (!change.cascade) causeShows = shows
    if (!shows) return { change: undefined, whole: false }
    const decode = (image: RowImage | null) => image && decodeFields(fieldsOf(image), image)
    const writtenFields = [...object.fields.values()].filter(
      ({ column, omitFromAudit, stamp }) =>
        (operation === 'delete' || written.includes(column.name)) && !omitFromAudit && !stamp,
    )
    const seesAll = (image: RowImage) => {
      const fields = fieldsOf(image)
      return inScope(image) && writtenFields.every((field) => fields.includes(field))
    }
    return {
      change: shown(idOf(change, before ?? after ?? {}), decode(before), decode(after)),
      whole: sides.every(seesAll),
    }
  })
}

/** Asked about each change in order, gives its row as the first change found it: null for a new row. */
function storedImages(): (change: RowChange) => RowImage | null {
  const first = new Map<string, RowImage | null>()
  return (change) => {
    const { table, before, after } = change
    const id = objectIdOf(textsOf(keyColumns(change), before ?? after ?? {}))
    const row = `${table.label} ${id}`
    if (id === undefined || !first.has(row)) first.set(row, before)
    return first.get(row) ?? null
  }
}

/** What a list of changes cannot show. Names only the objects that are `visible`. */
export function blindSpots(changes: readonly RowChange[], visible: (name: string) => boolean): string[] {
  const warnings = new Set<string>()
  for (const change of changes) {
    const { table, object, written, after } = change
    const name = targetName(change)
    if (table.hasTriggers && visible(name)) {
      warnings.add(`${name} has triggers. What they do to other tables is not shown or undone.`)
    }
    if (object && after && written.some((column) => !Object.hasOwn(after, column)) && visible(name)) {
      warnings.add(`This also writes a field of ${name} whose values are never stored or shown.`)
    }
  }
  return [...warnings]
}
