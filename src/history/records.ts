import { type Source, sourceIn } from '../audit/stored-event.ts'
import type { Catalog, Column } from '../catalog/model.ts'
import { type ChangeTarget, objectsOver } from '../changes/change.ts'
import { keyColumns, objectIdOf } from '../changes/row-key.ts'
import { EngineError, invalidRequest } from '../contract/errors.ts'
import { listIn } from '../data/record-id.ts'
import type { CallTransaction, DataRuntime } from '../data/transaction.ts'
import type { Queryable } from '../db/database.ts'
import { sqlErrorOf } from '../db/failures.ts'
import { isObject, parseJson } from '../util/json.ts'

/** Every name under which a table's rows may have been recorded. */
export function recordedNames(catalog: Catalog, { table }: ChangeTarget): string[] {
  return [...objectsOver(catalog, table).map(({ name }) => name), table.label]
}

export function auditSourceOf(tx: CallTransaction): Source {
  return sourceIn(tx.runtime.db, tx)
}

export function requireReplay({ settings }: Pick<DataRuntime, 'settings'>): void {
  if (settings.audit.enabled && settings.audit.replay) return
  throw new EngineError('replay.disabled', {
    message:
      'Replay is off, so rows are not recorded as they were. Set subsystems.audit.replay to true to turn it on.',
    hint: 'Put `subsystems: { audit: { replay: true } }` in weavekit.config.ts. It applies to changes from then on.',
  })
}

/** Turns a record's id, or an event's `objectId`, into the `objectId` that its events hold. */
export async function objectIdFor(
  db: Queryable,
  target: ChangeTarget | undefined,
  id: unknown,
): Promise<string> {
  const columns = target ? keyColumns(target) : []
  if (!target || columns.length === 0) return typeof id === 'string' ? id : JSON.stringify(id)
  const names = columns.map((column, index) => target.object?.key[index]?.name ?? column.name)
  const invalid = () =>
    invalidRequest(
      'That is not an id of this object.',
      columns.length > 1 ? `Give an object with ${names.join(' and ')}.` : `Give the value of "${names[0]}".`,
    )
  const parts = keyParts(names, id)
  if (parts?.length !== columns.length) throw invalid()
  const texts = columns.map((column, index) => keyText(column, parts[index]))
  if (!texts.every((text) => text !== undefined)) throw invalid()
  if (columns.every(({ type }) => type.kind === 'string' && type.sql !== 'bpchar')) return objectIdOf(texts)!

  // Only PostgreSQL knows that 2026-01-01T00:00:00Z is stored as 2026-01-01 00:00:00+00.
  const casts = columns.map(({ type }, index) => `$${index + 1}::${type.sql}::text`)
  const [row] = await db.query(`SELECT to_json(ARRAY[${casts.join(', ')}]) AS key`, texts).catch((error) => {
    throw sqlErrorOf(error)?.code?.startsWith('22') ? invalid() : error
  })
  return objectIdOf(JSON.parse(row!.key!) as string[])!
}

function keyParts(names: readonly string[], id: unknown): unknown[] | undefined {
  if (isObject(id) && names.every((name) => Object.hasOwn(id, name))) return names.map((name) => id[name])
  if (names.length === 1) return [id]
  if (Array.isArray(id)) return id
  return typeof id === 'string' ? keyParts(names, parseJson(id)) : undefined
}

function keyText({ type }: Column, value: unknown): string | undefined {
  try {
    return value === null || value === undefined ? undefined : type.encode(listIn(type, value))
  } catch {
    if (Number.isSafeInteger(value)) return String(value as number)
    return typeof value === 'string' && !value.includes('\0') ? value : undefined
  }
}
