import type { RegisteredTool } from '../registered-tool.ts'
import { checkApproval } from './check-approval.ts'
import { describe, listObjects, ping } from './introspection.ts'
import { aggregateRecords, getRecord, searchRecords } from './reads.ts'
import { undoChanges } from './undo.ts'
import { batchRecords, createRecord, deleteRecord, updateRecord } from './writes.ts'

export const BUILTINS: readonly RegisteredTool[] = [
  ping,
  listObjects,
  describe,
  searchRecords,
  getRecord,
  aggregateRecords,
  createRecord,
  updateRecord,
  deleteRecord,
  batchRecords,
  undoChanges,
  checkApproval,
]
