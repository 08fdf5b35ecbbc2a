import { type RowChange, targetName } from '../../changes/change.ts'
import { idOf } from '../../changes/decode.ts'
import type { UndoConflict, UndoRequest } from '../../contract/audit-api.ts'
import { EngineError, isEngineError } from '../../contract/errors.ts'
import type { CallTransaction } from '../../data/transaction.ts'
import { auditSourceOf, requireReplay } from '../records.ts'
import { reversalOrder } from './order.ts'
import { Reversal } from './reversal.ts'
import { selectCalls } from './select.ts'
import { recordUndoing } from './undone.ts'

const LISTED_CONFLICTS = 100

/** Reverses the changes of earlier calls as writes of the call `callId`: all of them, or it throws. */
export async function undoCalls(
  tx: CallTransaction,
  request: UndoRequest,
  callId: string,
): Promise<{ warnings: string[] }> {
  requireReplay(tx.runtime)
  const { callIds, changes, jobs } = await selectCalls(tx, request)
  await tx.query('SET CONSTRAINTS ALL DEFERRED')
  const reversal = new Reversal(tx, changes)
  const batches = reversalOrder(changes)
  const asConflict = (suspects: readonly RowChange[]) => (error: unknown) => {
    const blocked = blockedConflict(suspects, error)
    if (!blocked) throw error
    // With rows left unreversed, a constraint's refusal may only follow from that.
    const { conflicts } = reversal
    tx.failure = conflictError(conflicts.length > 0 ? conflicts : [blocked], error)
    throw tx.failure
  }
  for (const batch of batches) await reversal.reverse(batch).catch(asConflict(batch))
  if (reversal.conflicts.length > 0) throw tx.fail(conflictError(reversal.conflicts))
  await tx.query('SET CONSTRAINTS ALL IMMEDIATE').catch(asConflict(batches.flat()))
  await recordUndoing(auditSourceOf(tx), callIds, callId)
  return {
    warnings: jobs.map((job) => `The job ${job} was enqueued with these changes, and is not taken back.`),
  }
}

/** A key or a unique index refuses the reverse write only because of what has been written since. */
function blockedConflict(suspects: readonly RowChange[], error: unknown): UndoConflict | undefined {
  const code = isEngineError(error) ? error.code : undefined
  const change = suspects.find(({ object }) => object) ?? suspects[0]
  if (!change || (code !== 'data.reference' && code !== 'data.duplicate')) return undefined
  const removes = suspects.some(({ operation }) => operation === 'create')
  return {
    object: targetName(change),
    id: change.object && suspects.length === 1 ? idOf(change, (change.after ?? change.before)!) : null,
    reason: code === 'data.duplicate' ? 'exists' : removes ? 'referenced' : 'orphaned',
  }
}

const REASONS: Readonly<Record<UndoConflict['reason'], string>> = {
  changed: 'has been changed since',
  deleted: 'has been deleted since',
  exists: 'would take a key or a unique value that another row has now',
  referenced: 'has been referred to by other rows since',
  orphaned: 'would refer to a row that no longer exists',
}

function conflictError(conflicts: readonly UndoConflict[], cause?: unknown): EngineError {
  const { object, id, reason, fields } = conflicts[0]!
  const row = id === null ? `a row of ${object}` : `${object} ${JSON.stringify(id)}`
  const more = conflicts.length > 1 ? ` There are ${conflicts.length} conflicts in all.` : ''
  return new EngineError('replay.conflict', {
    message: `Nothing was undone: ${row} ${REASONS[reason]}${fields?.length ? ` (${fields.join(', ')})` : ''}.${more}`,
    hint: 'Undo the later changes first, or correct the rows with new writes.',
    details: { conflicts: conflicts.slice(0, LISTED_CONFLICTS) },
    cause,
  })
}
