import type { Field } from '../../catalog/model.ts'
import { hasOneSpelling } from '../../changes/row-key.ts'
import type { Operation, RecordId, Row } from '../../contract/data.ts'
import { EngineError, isEngineError } from '../../contract/errors.ts'
import type { Text } from '../../db/database.ts'
import type { View } from '../../grants/view.ts'
import { viewNamed } from '../../grants/viewer.ts'
import { hasHooks } from '../hooks/hook-runner.ts'
import { keyOf } from '../record-id.ts'
import { createRecords } from './create.ts'
import { deleteRecords } from './delete.ts'
import { readUpdate, type Update, updateRecords } from './update.ts'
import { fieldList, runsOf, type Writer } from './writer.ts'

export interface BatchOperation {
  readonly op: Operation
  readonly object: string
  readonly id?: unknown
  readonly data?: unknown
  readonly changes?: unknown
  readonly if_match?: unknown
}

interface Step {
  readonly index: number
  readonly operation: BatchOperation
  readonly view: View
  readonly key: readonly Text[]
  readonly update: Update | undefined
}

function atOperations(error: unknown, first: number, last: number): unknown {
  if (!isEngineError(error)) return error
  const place = first === last ? `Operation ${first}` : `One of operations ${first} to ${last}`
  const { hint, details, cause } = error
  // The code is the failed write's own, whichever it is.
  const code = error.code as ConstructorParameters<typeof EngineError>[0]
  return new EngineError(code, {
    message: `${place} (counting from 0): ${error.message}`,
    hint,
    details,
    cause,
  })
}

/** Whether one write to the object can depend on the one before it, so that they cannot share a statement. */
function isSequential({ tx }: Writer, { view: { object }, operation: { op }, update }: Step): boolean {
  if (hasHooks(tx.runtime.hooks, object.name)) return true
  const fields = [...(update?.values.keys() ?? [])]
  // One statement takes existing rows in any order, which a unique index or a trigger would notice.
  const ordered = object.table.hasTriggers || fields.some(({ column }) => column.unique)
  if (op !== 'create' && (ordered || !object.key.every(({ type }) => hasOneSpelling(type)))) return true
  // Rows that refer to each other can also be each other's scope.
  const filtered = object.grants.some(({ read }) => read?.kind === 'where')
  const scopes = (field: Field) =>
    field.relation !== undefined || field === object.owner || field === object.team
  const linked = [...object.relations.values()].some((relation) => relation.object === object)
  return linked && (op !== 'update' || filtered || fields.some(scopes))
}

async function runSteps(writer: Writer, steps: readonly Step[]): Promise<(Row | undefined)[]> {
  const [{ view, operation }] = steps as [Step]
  if (operation.op === 'create')
    return createRecords(
      writer,
      view,
      steps.map(({ operation: { data }, index }) => ({ data, step: index })),
    )
  if (operation.op === 'update')
    return updateRecords(
      writer,
      view,
      steps.map(({ update, index }) => ({ ...(update as Update), step: index })),
    )
  await deleteRecords(
    writer,
    view,
    steps.map(({ key, index }) => ({ key, step: index })),
  )
  return []
}

/** Runs operations in order, and gives the id of each one's row. Neighbours of one shape share a statement. */
export async function runBatch(writer: Writer, operations: readonly BatchOperation[]): Promise<RecordId[]> {
  const { tx } = writer
  const steps = operations.map((operation, index): Step => {
    try {
      const { op, object, id, changes, if_match } = operation
      const view = viewNamed(tx.viewer, object)
      const update = op === 'update' ? readUpdate(tx, view, id, changes, if_match) : undefined
      return {
        index,
        operation,
        view,
        update,
        key: op === 'create' ? [] : (update?.key ?? keyOf(view.object, id)),
      }
    } catch (error) {
      throw atOperations(error, index, index)
    }
  })

  // The same row twice in one statement would drop a write, so a repeat starts a new run.
  const named = new Set<string>()
  let repeats = 0
  const runs = runsOf(steps, (step) => {
    const {
      index,
      operation: { op, object },
      key,
      update,
    } = step
    const row = JSON.stringify([object, key])
    if (op !== 'create' && named.has(row)) {
      repeats++
      named.clear()
    }
    named.add(row)
    return isSequential(writer, step)
      ? `${index}`
      : `${op} ${repeats} ${object} ${update ? `${fieldList(update.values)} ${fieldList(update.expected)}` : ''}`
  })

  const ids: RecordId[] = []
  for (const run of runs) {
    const [first, last] = [run[0]?.index ?? 0, run.at(-1)?.index ?? 0]
    const rows = await tx.changes
      .attribute({ step: first }, () => runSteps(writer, run))
      .catch((error: unknown) => {
        throw atOperations(error, first, last)
      })
    for (const [at, { operation, view }] of run.entries()) {
      const entries = view.object.key.map(({ name }) => [name, rows[at]?.[name]] as const)
      const stored = entries.length > 1 ? Object.fromEntries(entries) : entries[0]?.[1]
      ids.push((rows[at] ? stored : operation.id) as RecordId)
    }
  }
  return ids
}
