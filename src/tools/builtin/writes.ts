import type { Settings } from '../../contract/config.ts'
import type { JsonObject } from '../../contract/json.ts'
import { type View, writersOf } from '../../grants/view.ts'
import type { Operation, RecordId, Row } from '../../contract/data.ts'
import { EngineError } from '../../contract/errors.ts'
import { type BatchOperation, runBatch } from '../../data/write/batch.ts'
import { maskId } from '../../visibility/masks.ts'
import { defineBuiltin, ID, OBJECT } from './builtin.ts'

const DATA = { type: 'object', description: 'The fields of the new record.' }
const CHANGES = { type: 'object', description: 'The fields to change, with their new values.' }
const IF_MATCH = { type: 'object', description: 'Change it only if these fields still have these values.' }

const may = (tool: string, operations: readonly Operation[]) => (views: readonly View[]) =>
  views.some((view) => operations.some((operation) => writersOf(view, operation, tool).length > 0))

export const createRecord = defineBuiltin<{ object: string; data: Row }>({
  name: 'create_record',
  description: 'Create a record, and get it back as it was stored.',
  annotations: { destructiveHint: false },
  properties: { object: OBJECT, data: DATA },
  required: ['object', 'data'],
  scope: 'records:write',
  objectsOf: ({ object }) => [object],
  listed: may('create_record', ['create']),
  run: ({ object, data }, { access }) => access.dataAccess().create(object, data),
})

export const updateRecord = defineBuiltin<{ object: string; id: RecordId; changes: Row; if_match?: Row }>({
  name: 'update_record',
  description: 'Change fields of one record, and get it back as it was stored.',
  annotations: { idempotentHint: true },
  properties: { object: OBJECT, id: ID, changes: CHANGES, if_match: IF_MATCH },
  required: ['object', 'id', 'changes'],
  scope: 'records:write',
  objectsOf: ({ object }) => [object],
  listed: may('update_record', ['update']),
  singleRow: (args) => (args.if_match ? undefined : args),
  run: ({ object, id, changes, if_match: ifMatch }, { access }) =>
    access.dataAccess().update(object, id, changes, { ifMatch }),
})

export const deleteRecord = defineBuiltin<{ object: string; id: RecordId }>({
  name: 'delete_record',
  description: 'Delete one record. Rows that depend on it may go too: dry_run shows them.',
  properties: { object: OBJECT, id: ID },
  required: ['object', 'id'],
  scope: 'records:write',
  objectsOf: ({ object }) => [object],
  listed: may('delete_record', ['delete']),
  run: ({ object, id }, { access }) => access.dataAccess().delete(object, id),
})

const OPERATION_KEYS = {
  create: { needs: ['data'], takes: [] },
  update: { needs: ['id', 'changes'], takes: ['if_match'] },
  delete: { needs: ['id'], takes: [] },
} satisfies Record<Operation, { needs: string[]; takes: string[] }>

function checkOperation(operation: BatchOperation, index: number): void {
  const { needs, takes } = OPERATION_KEYS[operation.op]
  const allowed = ['op', 'object', ...needs, ...takes]
  if (needs.every((key) => key in operation) && Object.keys(operation).every((key) => allowed.includes(key)))
    return
  throw new EngineError('tool.invalidArguments', {
    message: `Operation ${index} (counting from 0) has the wrong keys for "${operation.op}".`,
    hint: `It takes ${allowed.join(', ')}.`,
  })
}

function checkSize(raw: JsonObject | undefined, { batchOperations }: Settings['limits']): void {
  if (!Array.isArray(raw?.operations) || raw.operations.length <= batchOperations) return
  throw new EngineError('limit.exceeded', {
    message: `A batch holds at most ${batchOperations} operations (limits.batchOperations).`,
    hint: 'Split it into several calls.',
  })
}

export const batchRecords = defineBuiltin<{ operations: BatchOperation[] }>({
  name: 'batch_records',
  description: 'Create, update and delete records in order: all of them, or none.',
  properties: {
    operations: {
      type: 'array',
      minItems: 1,
      items: {
        type: 'object',
        properties: {
          op: { type: 'string', enum: ['create', 'update', 'delete'] },
          object: { type: 'string' },
          id: { anyOf: ID.anyOf },
          data: DATA,
          changes: CHANGES,
          if_match: IF_MATCH,
        },
        required: ['op', 'object'],
      },
    },
  },
  required: ['operations'],
  scope: 'records:write',
  objectsOf: ({ operations }) => operations.map(({ object }) => object),
  listed: may('batch_records', ['create', 'update', 'delete']),
  checkSize,
  async run({ operations }, work) {
    checkSize({ operations }, work.tx.runtime.settings.limits)
    for (const [index, operation] of operations.entries()) checkOperation(operation, index)
    const ids = await work.access.write(() => runBatch(work.access, operations))
    const count = (op: Operation) => operations.filter((operation) => operation.op === op).length
    return {
      created: count('create'),
      updated: count('update'),
      deleted: count('delete'),
      ids: operations.map(({ object }, index) =>
        maskId(work.tx.runtime.catalog, object, ids[index], work.tx.mask),
      ),
    }
  },
})
