import type { RowImage } from '../audit/event.ts'
import type { DataObject, Grant, Table } from '../catalog/model.ts'
import type { RowWrite } from '../changes/change.ts'
import { omittedColumns } from '../changes/events.ts'
import type { Queryable } from '../db/database.ts'
import { quoteText } from '../db/sql.ts'
import { matchedGrants, matchesSql } from '../grants/scope.ts'
import { SingleStatement } from '../grants/statements.ts'
import type { View } from '../grants/view.ts'
import type { Viewer } from '../grants/viewer.ts'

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
  readonly #absent: readonly RowWrite[]
  readonly #sources = new Map<Table, string>()

  constructor(viewer: Viewer, absent: readonly RowWrite[]) {
    super(viewer)
    this.#absent = absent
  }

  override source({ table }: DataObject): string {
    return this.#sources.getOrInsertComputed(table, () => {
      const images = this.#absent
        .filter((row) => row.table === table)
        .map(({ before, after }) => before ?? after)
      if (images.length === 0) return table.sql
      const stored = table.columns.map(({ sql, type }) => `${sql}::${type.sql} AS ${sql}`).join(', ')
      return `(SELECT 0::bigint AS "$n", ${stored} FROM ${table.sql}
        UNION ALL ${imageRowsSql(table, this.bind(JSON.stringify(images), 'jsonb'))})`
    })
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
  absent: readonly RowWrite[] = [],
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
