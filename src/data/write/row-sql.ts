import type { Column, ForeignKey, Grant } from '../../catalog/model.ts'
import type { ChangeTarget } from '../../changes/change.ts'
import { ownRowsSql, textsSql } from '../../changes/images.ts'
import { keyColumns } from '../../changes/row-key.ts'
import { quoteText } from '../../db/sql.ts'
import { allOf } from '../../filter/query-scope.ts'
import { comparisonSql, isNullSql, keyEqualsSql } from '../../filter/values.ts'
import { matchesSql, readScopeSql, scopeSql } from '../../grants/scope.ts'
import { keySql, planCache, type SetPlan, setPlan, type SetStatement } from '../../grants/statements.ts'
import type { View } from '../../grants/view.ts'

/** The columns that a write sets, in the order of each request's values. */
export interface WriteShape {
  readonly columns: readonly Column[]
  /** Set to the current time. */
  readonly stamps: readonly Column[]
  /** Whose grants each written row is matched against. Without one, values are written exactly as given. */
  readonly view?: View | undefined
  /** Confines an update to the rows of these grants. */
  readonly grants?: readonly Grant[] | undefined
}

const plans = planCache<SetPlan>()

export function shapeKey({ columns, stamps, view, grants }: WriteShape): string {
  let key = ''
  for (const { sql } of columns) key += sql
  return `${key} ${stamps.length} ${grants?.map((grant) => view?.grants.indexOf(grant)).join() ?? '*'}`
}

function cached(
  target: ChangeTarget,
  view: View | undefined,
  shape: string,
  build: (set: SetStatement) => string,
) {
  return plans(view ?? target.object ?? target.table, shape, () => setPlan(build))
}

const imageSql = ({ table }: ChangeTarget) => textsSql(table.columns, 't')
const flagsSql = (set: SetStatement, view: View | undefined) => (view ? matchesSql(set, view, 't') : "''")

/** Names a row's version, which holds for as long as it is locked, even in a table with no key. */
const PLACE = "concat(t.tableoid, ' ', t.ctid) AS place"

export interface LockShape {
  readonly strength: 'UPDATE' | 'NO KEY UPDATE'
  /** Finds only the rows that it reads. */
  readonly view?: View | undefined
  /** Finds the rows that refer through this to each request's key, in place of the row that has the key. */
  readonly by?: ForeignKey
  /** Columns to compare with each request's values. */
  readonly compare?: readonly Column[]
  readonly limit?: number
}

/** Gives `n, place, image, grants, same, stray`. */
export function lockPlan(
  target: ChangeTarget,
  { strength, view, by, compare = [], limit }: LockShape,
): SetPlan {
  const match = by?.columns ?? keyColumns(target)
  const { table } = target
  // What a caller names may be a row of a table that inherits, and must be told from an absent one.
  const source = view ? table.sql : ownRowsSql(table)
  const stray = table.inherited ? `t.tableoid <> ${quoteText(table.sql)}::regclass` : 'FALSE'
  const names = (columns: readonly Column[]) => columns.map(({ sql }) => sql).join()
  return cached(target, view, `lock ${strength} ${by?.name} ${names(compare)} ${limit}`, (set) => {
    const same = compare.map((column, index) => {
      const [stored, given] = [`t.${column.sql}`, set.value(index, column.type.sql)]
      const bothNull = `${isNullSql(column.type, stored)} AND ${given} IS NULL`
      return `coalesce(${comparisonSql(column.type, stored, '=', given)}, ${bothNull})::int::text`
    })
    const order = keyColumns(target).map(({ sql }) => `, t.${sql}`)
    return `SELECT r.n, ${PLACE}, to_json(${imageSql(target)}) AS image, ${flagsSql(set, view)} AS grants,
        ${same.join(' || ') || "''"} AS same, (${stray})::int AS stray
      FROM ${set.requests(!by && table.keyIsUnique)} JOIN ${source} t ON ${set.keyMatch(match, 't', by?.parentColumns)}
      WHERE ${view ? readScopeSql(set, view, 't') : 'TRUE'}
      ORDER BY r.n${order.join('')} LIMIT ${limit ?? 'ALL'} FOR ${strength} OF t`
  })
}

/** Gives `n, after, grants` for rows that this transaction has written. */
export function rereadPlan(target: ChangeTarget, view: View | undefined): SetPlan {
  return cached(
    target,
    view,
    'reread',
    (set) => `SELECT r.n, to_json(${imageSql(target)}) AS after, ${flagsSql(set, view)} AS grants
      FROM ${set.requests(target.table.keyIsUnique)} JOIN ${ownRowsSql(target.table)} t ON ${set.keyMatch(keyColumns(target), 't')}`,
  )
}

/** The same for rows with no key, each found by following its old place, given as two values, to its new one. */
export function retracePlan(target: ChangeTarget): SetPlan {
  return cached(target, undefined, 'retrace', (set) => {
    const table = set.value(0, 'oid')
    return `WITH moved AS MATERIALIZED (
        SELECT r.n, ${table} AS home, currtid2(${table}::regclass::text, ${set.value(1, 'tid')}) AS place FROM ${set.requests(true)})
      SELECT n, to_json(${imageSql(target)}) AS after
      FROM moved JOIN ${target.table.sql} t ON t.tableoid = moved.home AND t.ctid = moved.place`
  })
}

export function insertSql(set: SetStatement, target: ChangeTarget, { columns, stamps }: WriteShape): string {
  const names = [...columns, ...stamps].map(({ sql }) => sql)
  const values = [
    ...columns.map((column, index) => set.value(index, column.type.sql)),
    ...stamps.map(() => 'now()'),
  ]
  const overriding = columns.some(({ identityAlways }) => identityAlways) ? 'OVERRIDING SYSTEM VALUE' : ''
  return `INSERT INTO ${target.table.sql} AS t ${names.length > 0 ? `(${names.join(', ')})` : ''} ${overriding}
      SELECT ${values.join(', ')} FROM ${set.requests()} ORDER BY r.n`
}

/** Gives `after, grants`, in the order of the requests. */
export function insertPlan(target: ChangeTarget, shape: WriteShape): SetPlan {
  const { view } = shape
  return cached(target, view, `insert ${shapeKey(shape)}`, (set) => {
    // RETURNING cannot name the request. Inserts are never shared, so the first holds the subject's facts.
    return `WITH t AS (${insertSql(set, target, shape)} RETURNING *)
      SELECT to_json(${imageSql(target)}) AS after, ${flagsSql(set, view)} AS grants
      FROM t, ${set.firstRequest()}`
  })
}

/** JSON null and `1.0` do not survive parsing, so a document that is written back stays as it is. */
function keepEqualJsonb(column: Column, text: string): string {
  const stored = `t.${column.sql}`
  return `CASE WHEN ${stored} = coalesce(${text}, 'null')::jsonb THEN ${stored} ELSE ${text}::jsonb END`
}

export function assignmentsSql(set: SetStatement, { columns, stamps, view }: WriteShape): string {
  const assignments = columns.map((column, index) => {
    const keepEqual = view && column.type.sql === 'jsonb'
    return `${column.sql} = ${keepEqual ? keepEqualJsonb(column, set.value(index, 'text')) : set.value(index, column.type.sql)}`
  })
  return [...assignments, ...stamps.map(({ sql }) => `${sql} = now()`)].join(', ')
}

/**
 * Common table expressions that lock and update. The last, `changed`, has `n`, `v`, `grants`, and `before` and
 * `after` as text arrays. Joining on the key matters: `ctid` would skip rows that changed while we waited.
 * A statement that calls share takes only the rows that are not locked, and that pass `sharedIf`.
 */
export function updateSql(
  set: SetStatement,
  target: ChangeTarget,
  shape: WriteShape,
  sharedIf?: string,
): string {
  const { view, grants } = shape
  const key = keyColumns(target)
  const condition = allOf([
    set.keyMatch(key, 't'),
    view && grants && scopeSql(set, view, 't', grants),
    sharedIf,
  ])
  return `locked AS (
      SELECT r.n, r.v, found.* FROM ${set.requests(target.table.keyIsUnique)}, LATERAL (
        SELECT ${key.map((column, index) => `${keySql(column, 't')} AS k${index}`).join(', ')}, ${imageSql(target)} AS before
        FROM ${ownRowsSql(target.table)} t WHERE ${condition}
        FOR NO KEY UPDATE OF t${sharedIf ? ' SKIP LOCKED' : ''}) found),
    changed AS (
      UPDATE ${ownRowsSql(target.table)} t SET ${assignmentsSql(set, shape)} FROM locked r
      WHERE ${key.map((column, index) => `${keySql(column, 't')} ${keyEqualsSql(column)} r.k${index}`).join(' AND ')}
      RETURNING r.n, r.v, r.before, ${imageSql(target)} AS after, ${flagsSql(set, view)} AS grants)`
}

/** Gives `n, before, after, grants`. */
export function updatePlan(target: ChangeTarget, shape: WriteShape): SetPlan {
  return cached(
    target,
    shape.view,
    `update ${shapeKey(shape)}`,
    (set) => `WITH ${updateSql(set, target, shape)}
      SELECT n, to_json(before) AS before, to_json(after) AS after, grants FROM changed`,
  )
}

/** Gives `n, before`. */
export function deletePlan(target: ChangeTarget): SetPlan {
  return cached(
    target,
    undefined,
    'delete',
    (
      set,
    ) => `DELETE FROM ${ownRowsSql(target.table)} t USING ${set.requests(target.table.keyIsUnique)} WHERE ${set.keyMatch(keyColumns(target), 't')}
      RETURNING r.n, to_json(${imageSql(target)}) AS before`,
  )
}
