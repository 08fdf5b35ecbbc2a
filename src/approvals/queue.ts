import { statusOf } from './entry.ts'
import { unknownApproval } from './errors.ts'
import { isApprovalKey } from './entry.ts'
import type { Outbox } from '../jobs/outbox.ts'
import { evidenceOf } from './entry.ts'
import { newCallId } from '../audit/origin.ts'
import {
  type Approval,
  APPROVAL_STATUSES,
  type ApprovalQuery,
  type ApprovalRecord,
  type Approvals,
  type Decision,
} from '../contract/approval.ts'
import type { Page } from '../contract/data.ts'
import { EngineError, invalidRequest } from '../contract/errors.ts'
import type { Actor, Caller, Principal } from '../contract/identity.ts'
import { checkCount, checkKeys } from '../data/read/query-checks.ts'
import type { DataRuntime } from '../data/transaction.ts'
import type { ApprovalGate } from './gate.ts'
import { approvalFor, concernQuery, concerns, wholeApproval } from './view.ts'

interface QueueServices {
  readonly runtime: DataRuntime
  readonly gate: ApprovalGate
  readonly outbox: Outbox
}

type DecidedStatus = 'approved' | 'rejected'

/** How many pages one listing reads from a backend that gives entries which were not asked for. */
const MAX_SCANS = 20

function checkOpen(entry: ApprovalRecord, revision: number): void {
  const status = statusOf(entry)
  if (status !== 'pending') {
    throw new EngineError('approval.notPending', {
      message: `This request is ${status}, so it cannot be decided.`,
    })
  }
  if (revision === entry.revision) return
  throw new EngineError('approval.stale', {
    message: `The decision is for revision ${revision}, but the request is now at revision ${entry.revision}.`,
    hint: 'Look at the request again, and decide on its current revision.',
    details: { revision: entry.revision },
  })
}

/** The approver's side of approvals. `current` is asked each time, since the catalog can be reloaded. */
export function createApprovalQueue(current: () => QueueServices): Approvals {
  async function load(approvalKey: string, caller?: Caller): Promise<ApprovalRecord> {
    const { runtime, gate } = current()
    const entry = isApprovalKey(approvalKey) ? await gate.backend().get(approvalKey) : undefined
    if (!entry || (caller && !concerns(runtime, caller, entry))) throw unknownApproval()
    return entry
  }

  const show = async (entry: ApprovalRecord, caller?: Caller) =>
    caller ? approvalFor(current().runtime, caller, entry) : wholeApproval(current().runtime, entry)

  async function query(request: ApprovalQuery = {}, caller?: Caller): Promise<Page<Approval>> {
    const { runtime, gate } = current()
    const { limits } = runtime.settings
    checkKeys(request, ['status', 'approvalKey', 'runId', 'brief', 'limit', 'cursor'], 'A query')
    checkCount('limit', request.limit, 1, limits.maxPageRows)
    const { status, approvalKey, limit = limits.defaultPageRows } = request
    if (status !== undefined && !APPROVAL_STATUSES.includes(status))
      throw invalidRequest('That is not a status.', `Use ${APPROVAL_STATUSES.join(', ')}.`)
    const wanted = (entry: ApprovalRecord) =>
      (!status || statusOf(entry) === status) && (!caller || concerns(runtime, caller, entry))
    if (approvalKey !== undefined) {
      const entry = isApprovalKey(approvalKey) ? await gate.backend().get(approvalKey) : undefined
      return { rows: entry && wanted(entry) ? [await show(entry, caller)] : [] }
    }
    const narrowed = { ...request, ...(caller && concernQuery(runtime, caller)) }
    const rows: Approval[] = []
    let nextCursor = request.cursor
    for (let scans = 0; scans < MAX_SCANS; scans++) {
      const page = await gate.backend().list({ ...narrowed, cursor: nextCursor, limit: limit - rows.length })
      const entries = page.rows.filter(wanted)
      for (const entry of entries) rows.push(await show(entry, caller))
      nextCursor = page.nextCursor
      if (!nextCursor || entries.length === page.rows.length) break
    }
    return { rows, ...(nextCursor && { nextCursor }) }
  }

  async function record(
    entry: ApprovalRecord,
    status: DecidedStatus,
    by: Pick<Actor, 'id' | 'type'>,
    reason?: string,
  ) {
    const { runtime, gate, outbox } = current()
    const { approvalKey, revision, runId, subject } = entry
    const decided = {
      ...entry,
      status,
      decidedBy: by.id,
      decidedAt: new Date().toISOString(),
      decisionReason: reason,
    }
    const event = {
      origin: {
        callId: newCallId(),
        runId,
        actorType: by.type,
        actorId: by.id,
        subjectId: by.id,
        tenantId: subject.tenantId,
      },
      action: status === 'approved' ? 'approval.approve' : 'approval.reject',
      meta: { approvalKey, revision, tool: entry.tool, reason },
    }
    let run: (() => Promise<void>) | undefined
    const stored = await gate.swapWith(entry, decided, async (tx) => {
      await runtime.audit.append([event], tx)
      if (status === 'approved' && evidenceOf(entry).runsItself)
        run = await outbox.queueApprovedRun(tx, event.origin, { approvalKey, revision })
    })
    if (!stored) {
      checkOpen(await load(approvalKey), revision)
      throw new EngineError('approval.notPending', {
        message: 'This request was decided at the same moment.',
      })
    }
    if (!run) return decided
    await run()
    return load(approvalKey)
  }

  async function decideAsHost(
    status: DecidedStatus,
    key: string,
    by: string | Principal,
    given?: string | Decision,
  ) {
    const id = typeof by === 'string' ? by : by?.id
    if (typeof id !== 'string' || id === '') throw invalidRequest('A decision needs the name of who made it.')
    const { revision, reason }: Decision = typeof given === 'string' ? { reason: given } : (given ?? {})
    const entry = await load(key)
    checkOpen(entry, revision ?? entry.revision)
    return show(await record(entry, status, { id, type: 'host' }, reason))
  }

  async function decideAs(
    caller: Caller,
    status: DecidedStatus,
    key: string,
    { revision = 1, reason }: Decision = {},
  ) {
    const entry = await load(key, caller)
    const { cannotDecide } = await show(entry, caller)
    if (cannotDecide) throw new EngineError('auth.forbidden', { message: cannotDecide })
    checkOpen(entry, revision)
    return show(await record(entry, status, caller.actor, reason), caller)
  }

  return {
    query: (request) => query(request),
    approve: (key, by, decision) => decideAsHost('approved', key, by, decision),
    reject: (key, by, reason) => decideAsHost('rejected', key, by, reason),
    as: (caller) => ({
      query: (request) => query(request, caller),
      approve: (key, decision) => decideAs(caller, 'approved', key, decision),
      reject: (key, decision) => decideAs(caller, 'rejected', key, decision),
    }),
  }
}
