import { callEvent } from './call-event.ts'
import type { Attempt } from './attempt.ts'
import type { SingleRow } from '../tools/registered-tool.ts'
import { sharedGet, sharedUpdate } from '../data/shared-statement.ts'

/** Whether nothing is left of a call but one statement, which it can then share with concurrent calls. */
function mayShare(attempt: Attempt, { object, changes }: SingleRow): boolean {
  const { call, tx, access } = attempt
  const { policies, gate, runtime } = call.services
  return (
    !attempt.needsApproval &&
    !tx.started &&
    !call.dryRun &&
    !call.keyed &&
    access.holds('records:read') &&
    !policies.reviews(call.name, changes && { object, operation: 'update' }) &&
    // The statement itself looks for an entry in the approval queue.
    (!attempt.entryMatters || gate.transactional) &&
    // One call cannot stop the statement, so it must have time for that and for the one ahead of it.
    call.deadline.timeoutMs >= 2 * runtime.settings.limits.statementTimeoutMs
  )
}

/** Gives the row's JSON, with the call committed and audited. Gives undefined if the call must run on its own. */
export function tryFastPath(attempt: Attempt): Promise<string | undefined> | undefined {
  const { call, tx } = attempt
  const row = call.registered.singleRow?.(call.args)
  if (!row || !mayShare(attempt, row)) return undefined
  call.trace?.enter('execute')
  const event = (objectId: string | undefined) => callEvent(attempt, { objectId })
  return row.changes
    ? sharedUpdate(
        tx,
        row.object,
        row.id,
        row.changes,
        attempt.entryMatters ? call.approvalKey() : null,
        event,
      )
    : sharedGet(tx, row.object, row.id, row.fields, event)
}
