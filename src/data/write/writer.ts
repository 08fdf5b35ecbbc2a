import type { RowImage } from '../../audit/event.ts'
import type { DataObject } from '../../catalog/model.ts'
import { targetOf } from '../../changes/change.ts'
import { decodeImage, idOf } from '../../changes/decode.ts'
import type { DataAccess } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import { markerValue } from '../../grants/viewer.ts'
import type { HookName } from '../hooks/hook-runner.ts'
import type { CallTransaction } from '../transaction.ts'
import { checkWritable, decodeValues, readValues, type Values } from './values.ts'

/** Where a write happens: in a handler, or some levels deep in hooks. */
export interface Writer {
  readonly tx: CallTransaction
  /** Lends a hook that this write sets off a data access, for as long as it runs. Throws where hooks nest too deeply. */
  asHook<T>(run: (dataAccess: DataAccess) => T): Promise<Awaited<T>>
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
  tx.noteAnswer([input.before, input.after])
  return writer.asHook((dataAccess) => tx.runtime.hooks?.run(hook, input, dataAccess))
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
