import type { Field } from '../../catalog/model.ts'
import { EngineError } from '../../contract/errors.ts'
import { arrayText } from '../../db/sql.ts'
import { linkSql } from '../../filter/links.ts'
import { allOf } from '../../filter/query-scope.ts'
import { readScopeSql } from '../../grants/scope.ts'
import { SingleStatement } from '../../grants/statements.ts'
import { isMarker, type View } from '../../grants/view.ts'
import { markerValue } from '../../grants/viewer.ts'
import { shownSql } from '../read/reader.ts'
import type { CallTransaction } from '../transaction.ts'
import type { Values } from './values.ts'

/** Whether the subject can read the row that each of these values of a relation points at, and the field pointed at. */
export async function pointsAtReadableRows(
  tx: CallTransaction,
  view: View,
  field: Field,
  texts: ReadonlySet<string>,
): Promise<boolean> {
  if (!field.relation || texts.size === 0) return true
  const { object: parent, field: target } = field.relation
  const parentView = view.profile.view(parent)
  const statement = new SingleStatement(tx.viewer)
  const values = statement.bind(arrayText([...texts]), 'text[]')
  const found = allOf([
    linkSql(field, `wanted.value::${field.column.type.sql}`, target, `t.${target.column.sql}`),
    parentView?.fields.has(target.name) ? shownSql(statement, parentView, target, 't') : 'FALSE',
    readScopeSql(statement, parentView, 't'),
  ])
  const sql = `SELECT 1 FROM unnest(${values}) wanted(value)
    WHERE NOT EXISTS (SELECT FROM ${parent.table.sql} t WHERE ${found}) LIMIT 1`
  return (await tx.run(view, sql, statement.values)).length === 0
}

/** Refuses a relation that points at a row which the subject may not read, exactly as if it did not exist. */
export async function checkRelations(
  tx: CallTransaction,
  view: View,
  writes: readonly Values[],
): Promise<void> {
  const { object } = view
  const wanted = new Map<Field, Set<string>>()
  for (const values of writes) {
    for (const [field, text] of values) {
      if (!field.relation || text === null) continue
      if (isMarker(object, field) && text === markerValue(tx.viewer, field)) continue
      wanted.getOrInsert(field, new Set()).add(text)
    }
  }
  const checks = [...wanted].map(async ([field, texts]) => {
    if (await pointsAtReadableRows(tx, view, field, texts)) return
    throw new EngineError('data.reference', {
      message: `"${field.name}" of ${object.name} points at a row that does not exist for this identity.`,
      hint: 'Search for the row to find its id.',
    })
  })
  await Promise.all(checks)
}
