import type { View } from '../../grants/view.ts'
import { viewNamed } from '../../grants/viewer.ts'
import type { Field } from '../../catalog/model.ts'
import type { Operation, RecordId, Row } from '../../contract/data.ts'
import { EngineError, isEngineError } from '../../contract/errors.ts'
import type { Text } from '../../db/database.ts'
import { createRecords } from './create.ts'
import { deleteRecords } from './delete.ts'
import { hasHooks } from '../hooks/hook-runner.ts'
import { hasOneSpelling } from '../../changes/images.ts'
import { keyOf } from '../record-id.ts'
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

export interface BatchOutcome {
  readonly id: RecordId
  /** Where its changes stand among the transaction's. Updates that cascaded in one statement share a range. */
  readonly from: number
  readonly to: number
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
      steps.map((step) => step.operation.data),
    )
  if (operation.op === 'update')
    return updateRecords(
      writer,
      view,
      steps.map(({ update }) => update as Update),
    )
  await deleteRecords(
    writer,
    view,
    steps.map(({ key }) => key),
  )
  return []
}

/** Runs operations in order. Neighbours of one shape share a statement. */
export async function runBatch(
  writer: Writer,
  operations: readonly BatchOperation[],
): Promise<BatchOutcome[]> {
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

  const outcomes: BatchOutcome[] = []
  for (const run of runs) {
    const [first, last] = [run[0]?.index ?? 0, run.at(-1)?.index ?? 0]
    const from = tx.changes.length
    const rows = await runSteps(writer, run).catch((error: unknown) => {
      throw atOperations(error, first, last)
    })
    const to = tx.changes.length
    const starts = tx.changes.slice(from).flatMap(({ cascade }, at) => (cascade ? [] : from + at))
    // A review judges each operation by its own changes. The cascades of a delete follow it.
    const apart =
      starts.length === run.length && (run[0]?.operation.op === 'delete' || to - from === run.length)
    for (const [at, { operation, view }] of run.entries()) {
      const entries = view.object.key.map(({ name }) => [name, rows[at]?.[name]] as const)
      const id = (
        rows[at] ? (entries.length > 1 ? Object.fromEntries(entries) : entries[0]?.[1]) : operation.id
      ) as RecordId
      outcomes.push(apart ? { id, from: starts[at] ?? from, to: starts[at + 1] ?? to } : { id, from, to })
    }
  }
  return outcomes
}
