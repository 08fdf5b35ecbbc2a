import { setTimeout as sleep } from 'node:timers/promises'
import {
  APPROVER_KEY,
  CLIENTS,
  NEEDS_APPROVAL,
  NOTES,
  RUNS_ON_APPROVAL,
  SHARED_ACCOUNTS,
  TELLER_KEY,
} from './bank.mjs'

const RETRIES = 12
const PENDING = 'mcp.approval.pending'
export const NO_ANSWER = 'no answer'

/**
 * Starts clients that keep a history of all they sent and were told. An operation is
 * `{ kind, ref, attempts: [{ runId, code?, value? }] }`, where no `code` means acknowledged.
 */
export function startWorkload(nodes, random) {
  const history = []
  const below = (count) => Math.floor(random() * count)
  const anyNode = () => nodes[below(nodes.length)]
  let stopping = false

  async function post(node, path, key, body, headers) {
    try {
      const response = await fetch(node.url + path, {
        method: 'POST',
        headers: { authorization: `Bearer ${key}`, 'content-type': 'application/json', ...headers },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(45_000),
      })
      return await response.json()
    } catch {
      return { error: { code: NO_ANSWER } }
    }
  }

  /** Through MCP or REST. Each attempt has a run id of its own, by which its events are found. */
  async function call(operation, tool, args, node = anyNode()) {
    const attempt = { runId: `${operation.ref}.${operation.attempts.length}` }
    operation.attempts.push(attempt)
    const headers = {
      'x-run-id': attempt.runId,
      ...(operation.kind === 'keyed' && { 'idempotency-key': operation.ref }),
    }
    const reply = below(2)
      ? await post(node, `/api/tools/${tool}`, TELLER_KEY, args, headers)
      : await post(
          node,
          '/mcp',
          TELLER_KEY,
          { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: tool, arguments: args } },
          { ...headers, accept: 'application/json, text/event-stream', 'mcp-protocol-version': '2025-06-18' },
        )
    const { error, ...value } = reply.error ? reply : JSON.parse((reply.result ?? reply).content[0].text)
    if (error) {
      Object.assign(attempt, { code: error.data?.code ?? error.code, approvalKey: error.approvalKey })
      if (attempt.code !== PENDING) await sleep(attempt.code === NO_ANSWER ? 100 : 30)
    } else {
      attempt.value = value
      node.acknowledged++
    }
    return attempt
  }

  async function until(done, send) {
    for (let tries = 0; tries < RETRIES && !stopping; tries++) {
      const answer = await send()
      if (done(answer)) return answer
    }
  }

  const severalAtOnce = (send) => Promise.all([0, 1, 2].map((turn) => send(nodes[turn % nodes.length])))
  const eitherTool = () => (below(4) ? 'transfer' : 'transfer_by_hand')

  function smallTransfer({ ref }) {
    const from = below(SHARED_ACCOUNTS)
    const to = (from + 1 + below(SHARED_ACCOUNTS - 1)) % SHARED_ACCOUNTS
    return { ref, from: from + 1, to: to + 1, amount: 1 + below(NEEDS_APPROVAL - 1) }
  }

  const KINDS = {
    plain: (operation) => call(operation, eitherTool(), smallTransfer(operation)),
    note: (operation) =>
      call(operation, 'update_record', {
        object: 'note',
        id: 1 + below(NOTES),
        changes: { text: operation.ref },
      }),
    read: (operation) => call(operation, 'get_record', { object: 'account', id: 1 + below(SHARED_ACCOUNTS) }),

    async keyed(operation) {
      const [tool, args] = [eitherTool(), smallTransfer(operation)]
      const send = (node) => call(operation, tool, args, node)
      await severalAtOnce(send)
      await until(({ code }) => !code || code === 'idempotency.unfinished', send)
    },

    /** Only the first revision is ever decided, so a second run is always one too many. */
    async approval(operation, client) {
      const own = [1, 2].map((offset) => SHARED_ACCOUNTS + 2 * client + offset)
      const [from, to] = below(2) ? own : own.toReversed()
      const tool = eitherTool()
      const amount = tool === 'transfer' && below(3) === 0 ? RUNS_ON_APPROVAL : NEEDS_APPROVAL
      const send = (node) => call(operation, tool, { ref: operation.ref, from, to, amount }, node)
      const held = await until(({ code }) => code === PENDING, send)
      if (!held) return
      operation.approvalKey = held.approvalKey
      operation.verb = below(5) ? 'approve' : 'reject'
      const decide = async (node = anyNode()) => {
        const path = `/api/approvals/${held.approvalKey}/${operation.verb}`
        const { error } = await post(node, path, APPROVER_KEY, { revision: 1 })
        operation.decisions.push(error?.code)
        return error?.code
      }
      await severalAtOnce(decide)
      await until(
        (code) => !code || code.startsWith('approval.'),
        () => sleep(30).then(() => decide()),
      )
      await severalAtOnce(send)
      await until(({ code }) => code === PENDING || code === 'mcp.policy.denied', send)
    },
  }
  const MIX = ['plain', 'plain', 'plain', 'note', 'note', 'note', 'read', 'keyed', 'keyed', 'approval']

  const clients = Array.from({ length: CLIENTS }, async (_, client) => {
    while (!stopping) {
      const operation = {
        kind: MIX[below(MIX.length)],
        ref: `op${history.length}`,
        attempts: [],
        decisions: [],
      }
      history.push(operation)
      await KINDS[operation.kind](operation, client)
    }
  })

  return {
    history,
    async stop() {
      stopping = true
      await Promise.all(clients)
    },
  }
}
