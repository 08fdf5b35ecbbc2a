import { readScopeSql } from '../../grants/scope.ts'
import type { View } from '../../grants/view.ts'
import { markerValue } from '../../grants/viewer.ts'
import type { RowImage } from '../../audit/event.ts'
import type { DataObject, Field } from '../../catalog/model.ts'
import type { DataAccess } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import { arrayText } from '../../db/sql.ts'
import { allOf } from '../../filter/query-scope.ts'
import { linkSql } from '../../filter/links.ts'
import type { HookName } from '../hooks/hook-runner.ts'
import { decodeImage, idOf, targetOf } from '../../changes/images.ts'
import { shownSql } from '../read/reader.ts'
import type { CallTransaction } from '../transaction.ts'
import { SingleStatement } from '../../grants/statements.ts'
import { checkWritable, decodeValues, readValues, type Values } from './values.ts'

/** Where a write happens: in a handler, or some levels deep in hooks. */
export interface Writer {
  readonly tx: CallTransaction
  /** The data access for a hook that this write sets off. Throws where hooks nest too deeply. */
  hookAccess(): DataAccess
}

export function hasHook({ tx }: Writer, { name }: DataObject, hook: HookName): boolean {
  return tx.runtime.hooks?.has(name, hook) ?? false
}

interface HookRow {
  readonly values?: Values
  readonly before?: RowImage | null
  readonly after?: RowImage
}

export async function runHook(
  writer: Writer,
  object: DataObject,
  hook: HookName,
  { values, before, after }: HookRow,
) {
  const { tx } = writer
  const target = targetOf(object)
  const stored = before ?? after
  const input = {
    object: object.name,
    subject: tx.viewer.subject,
    id: stored ? idOf(target, stored) : null,
    data: values ? decodeValues(values) : null,
    before: before ? decodeImage(target, before) : null,
    after: after ? decodeImage(target, after) : null,
  }
  return tx.runtime.hooks?.run(hook, input, writer.hookAccess())
}

/** The values as a `before` hook leaves them. It is the operator's code: field grants do not bind it. */
export async function hookedValues(
  writer: Writer,
  object: DataObject,
  values: Values,
  before?: RowImage,
): Promise<Values> {
  const hook = before ? 'beforeUpdate' : 'beforeCreate'
  const data = await runHook(writer, object, hook, { values, before: before ?? null })
  const hooked = readValues(object, object.fields, data ?? {})
  checkWritable(object, hooked, before ? 'update' : 'create')
  for (const field of [...(object.tenant ? [object.tenant] : []), ...(before ? object.key : [])]) {
    const fixed = before ? before[field.column.name] : markerValue(writer.tx.viewer, field)
    if (hooked.has(field) && hooked.get(field) !== fixed) {
      throw new EngineError('hook.failed', {
        message: `${hook} of ${object.name} may not change a key or a tenant.`,
      })
    }
    if (before) hooked.delete(field)
    else hooked.set(field, fixed ?? null)
  }
  return hooked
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
      const marker = field === object.owner || field === object.team || field === object.tenant
      if (marker && text === markerValue(tx.viewer, field)) continue
      wanted.set(field, (wanted.get(field) ?? new Set<string>()).add(text))
    }
  }
  const checks = [...wanted].map(async ([field, texts]) => {
    if (!field.relation) return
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
    if ((await tx.run(view, sql, statement.values)).length === 0) return
    throw new EngineError('data.reference', {
      message: `"${field.name}" of ${object.name} points at a row that does not exist for this identity.`,
      hint: 'Search for the row to find its id.',
    })
  })
  await Promise.all(checks)
}

/** Splits a list into runs of neighbours that are alike, so that each run is one statement and order is kept. */
export function runsOf<Item>(items: readonly Item[], likeness: (item: Item) => string): Item[][] {
  const runs: Item[][] = []
  let last: string | undefined
  for (const item of items) {
    const key = likeness(item)
    if (key !== last) runs.push([])
    runs.at(-1)?.push(item)
    last = key
  }
  return runs
}

export function fieldList(values: Values): string {
  let list = ''
  for (const { column } of values.keys()) list += column.sql
  return list
}
