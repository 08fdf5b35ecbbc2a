// Compares what clients were told with what the database holds. It reads the tables with plain SQL.
import { isDeepStrictEqual } from 'node:util'
import { createEngine } from '../../dist/index.js'
import { ACCOUNTS, bankConfig, NOTES, OPENING_BALANCE, TOOLS } from './bank.mjs'
import { NO_ANSWER } from './workload.mjs'

const MAY_HAVE_RUN = [undefined, NO_ANSWER, 'engine.outcomeUnknown']
const EXPECTED_CODES = [
  ...MAY_HAVE_RUN,
  'engine.unavailable',
  'engine.overloaded',
  'data.conflict',
  'data.locked',
  'data.timeout',
  'tool.timeout',
  'idempotency.unfinished',
  'mcp.approval.pending',
  'mcp.policy.denied',
  'approval.notPending',
  'approval.stale',
]

function indexBy(items, keyOf) {
  const groups = new Map()
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), [])
    groups.get(keyOf(item)).push(item)
  }
  return (key) => groups.get(key) ?? []
}

const acknowledged = (operation) => operation.attempts.filter(({ code }) => !code)
const isRow = ({ action }) => ['create', 'update', 'delete'].includes(action)
const isCall = ({ action }) => action.includes('.tool.')

/** Each check yields what is wrong. */
const CHECKS = {
  *'every acknowledged write is there'({ history, writesOf, approvalsOf }) {
    for (const operation of history) {
      const { kind, ref, approvalKey, decisions } = operation
      for (const { value } of kind === 'read' ? [] : acknowledged(operation)) {
        if (!writesOf(operation).some((write) => kind === 'note' || write.id === String(value.id)))
          yield `${ref} is lost`
      }
      const [entry] = approvalsOf(approvalKey)
      if (approvalKey && !entry) yield `the request of ${ref} is lost`
      const undecided = entry?.revision === '1' && entry.status === 'pending'
      if (undecided && decisions.includes(undefined)) yield `the decision on ${ref} is lost`
    }
  },

  *'no refused call wrote'({ history, writesOf, events }) {
    const rowEventsOf = indexBy(events.filter(isRow), (event) => event.run_id)
    for (const { runId, code } of history.flatMap(({ attempts }) => attempts)) {
      // A call that its approval runs does so under the run id of the request.
      if (MAY_HAVE_RUN.includes(code) || code === 'mcp.approval.pending') continue
      if (rowEventsOf(runId).length > 0) yield `${runId} wrote, and was answered ${code}`
    }
    for (const operation of history) {
      const { ref, attempts, verb, kind } = operation
      const mayHaveRun =
        kind === 'approval' ? verb === 'approve' : attempts.some(({ code }) => MAY_HAVE_RUN.includes(code))
      if (!mayHaveRun && writesOf(operation).length > 0)
        yield `${ref} wrote, after ${attempts.map(({ code }) => code).join()}`
    }
  },

  *'every write has exactly its event'({ tables, events, history, writesOf }) {
    const ofCall = indexBy(events, (event) => event.call_id)
    const creates = events.filter(({ action }) => action === 'create')
    const createsOf = indexBy(creates, (event) => event.object_id)
    if (creates.length !== tables.transfer.length)
      yield `${creates.length} creates for ${tables.transfer.length} transfers`
    for (const { id, from_id, to_id } of tables.transfer) {
      const found = createsOf(id)
        .flatMap(({ call_id }) => ofCall(call_id))
        .filter((event) => isRow(event) || isCall(event))
        .map((event) =>
          isCall(event) ? (event.error_code ?? 'call') : `${event.action} ${event.object} ${event.object_id}`,
        )
      const wanted = ['call', `create transfer ${id}`, `update account ${from_id}`, `update account ${to_id}`]
      if (!isDeepStrictEqual(found.sort(), wanted.sort()))
        yield `transfer ${id} has the events [${found.join(', ')}]`
    }
    const updates = events.filter(({ action, object }) => action === 'update' && object === 'account').length
    if (updates !== 2 * tables.transfer.length)
      yield `${updates} account updates for ${tables.transfer.length} transfers`
    for (const operation of history) {
      if (['note', 'plain'].includes(operation.kind) && writesOf(operation).length > 1)
        yield `${operation.ref} was written twice`
    }
  },

  *'every acknowledged call has its event'({ history, events }) {
    const ofRun = indexBy(events.filter(isCall), (event) => event.run_id)
    for (const { runId } of history.flatMap(acknowledged)) {
      if (!ofRun(runId).some((event) => !event.error_code)) yield `${runId} has no event`
    }
  },

  *'the audit replays to the final tables'({ tables, events }) {
    const rows = new Map()
    for (let id = 1; id <= ACCOUNTS; id++)
      rows.set(`account ${id}`, { id: `${id}`, balance: `${OPENING_BALANCE}` })
    for (let id = 1; id <= NOTES; id++) rows.set(`note ${id}`, { id: `${id}`, text: '' })
    for (const event of events.filter(isRow)) {
      const key = `${event.object} ${event.object_id}`
      if (!isDeepStrictEqual(JSON.parse(event.before), rows.get(key) ?? null))
        yield `event ${event.id} does not follow on for ${key}`
      rows.set(key, JSON.parse(event.after))
    }
    for (const [name, stored] of Object.entries(tables)) {
      for (const row of stored) {
        if (!isDeepStrictEqual(rows.get(`${name} ${row.id}`), row))
          yield `${name} ${row.id} replays to another row`
        rows.delete(`${name} ${row.id}`)
      }
    }
    for (const key of rows.keys()) yield `${key} is only in the audit`
  },

  *'no approval ran twice'({ history, writesOf }) {
    for (const operation of history.filter(({ kind }) => kind === 'approval')) {
      if (writesOf(operation).length > 1) yield `${operation.ref} ran ${writesOf(operation).length} times`
    }
  },

  *'no idempotency key ran twice'({ history, writesOf }) {
    for (const operation of history.filter(({ kind }) => kind === 'keyed')) {
      if (writesOf(operation).length > 1) yield `${operation.ref} ran ${writesOf(operation).length} times`
    }
  },

  *'money is conserved'({ tables: { account, transfer } }) {
    const sum = (rows, column) => rows.reduce((total, row) => total + Number(row[column]), 0)
    const drift = sum(account, 'balance') - ACCOUNTS * OPENING_BALANCE
    if (drift !== 0) yield `the total is off by ${drift}`
    const [paidBy, paidTo] = ['from_id', 'to_id'].map((side) => indexBy(transfer, (row) => row[side]))
    for (const { id, balance } of account) {
      const owed = OPENING_BALANCE + sum(paidTo(id), 'amount') - sum(paidBy(id), 'amount')
      if (Number(balance) !== owed) yield `account ${id} holds ${balance}, and its transfers come to ${owed}`
    }
  },

  *'every job and webhook ran'({ events, history, announced }) {
    const receipts = events.filter(({ action, error_code }) => action === 'job.receipt' && !error_code)
    const receiptsOf = indexBy(receipts, (event) => event.call_id)
    const creates = events.filter(({ action }) => action === 'create')
    if (receipts.length !== creates.length)
      yield `${receipts.length} receipts for ${creates.length} transfers`
    for (const { call_id, object_id } of creates)
      if (receiptsOf(call_id).length !== 1) yield `transfer ${object_id} lacks its one receipt`
    for (const { ref, approvalKey } of history)
      if (approvalKey && !announced.has(approvalKey)) yield `${ref} was never announced`
  },

  *'the chain verifies'({ verification, events }) {
    if (!verification.ok) yield verification.problem.message
    else if (verification.events < events.length)
      yield `seals cover ${verification.events} of ${events.length} events`
  },

  *'faults were reported as faults'({ history }) {
    for (const { ref, attempts, decisions } of history) {
      for (const code of [...attempts.map((attempt) => attempt.code), ...decisions]) {
        if (!EXPECTED_CODES.includes(code)) yield `${ref} was answered ${code}`
      }
    }
  },

  *'each kind of call got through'({ history }) {
    for (const kind of new Set(history.map((operation) => operation.kind))) {
      if (!history.some((operation) => operation.kind === kind && acknowledged(operation).length > 0))
        yield `no ${kind} call did`
    }
  },
}

async function readStored(db) {
  return {
    tables: {
      account: await db.query('SELECT * FROM account'),
      transfer: await db.query('SELECT * FROM transfer'),
      note: await db.query('SELECT * FROM note'),
    },
    approvals: await db.query('SELECT approval_key, revision, status FROM weavekit_approvals'),
    events: await db.query(
      'SELECT id, call_id, run_id, action, object, object_id, error_code, changes, before, after FROM weavekit_audit a ORDER BY a.id',
    ),
  }
}

async function verifyChain(databaseUrl) {
  const engine = await createEngine(bankConfig({ databaseUrl }))
  try {
    engine.tools.registerAdditionalTools(TOOLS)
    await engine.audit.checkpoint()
    return await engine.audit.verify()
  } finally {
    await engine.close()
  }
}

/** Run it once the engines have stopped. Gives each check's problems, and the size of what it checked. */
export async function check({ databaseUrl, withDatabase, announced }, history) {
  const { tables, approvals, events } = await withDatabase(readStored)
  const transfersOf = indexBy(tables.transfer, (row) => row.ref)
  const noteEvents = events.filter(({ action, object }) => action === 'update' && object === 'note')
  const notesOf = indexBy(noteEvents, (event) => JSON.parse(event.changes).text)
  const facts = {
    history,
    tables,
    events,
    announced,
    verification: await verifyChain(databaseUrl),
    approvalsOf: indexBy(approvals, (row) => row.approval_key),
    writesOf: ({ kind, ref }) => (kind === 'note' ? notesOf(ref) : transfersOf(ref)),
  }
  return {
    problems: new Map(Object.entries(CHECKS).map(([name, find]) => [name, [...find(facts)]])),
    checked: `${tables.transfer.length} transfers, ${approvals.length} approval requests, ${events.length} events`,
  }
}
