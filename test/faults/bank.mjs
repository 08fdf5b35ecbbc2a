// The project under test: accounts, transfers between them, and notes for the built-in tools to write.
import { fileURLToPath } from 'node:url'

export const CLIENTS = 9
/** Everyone contends for these. Each client also has two accounts of its own, where previews stay true. */
export const SHARED_ACCOUNTS = 12
export const ACCOUNTS = SHARED_ACCOUNTS + 2 * CLIENTS
export const NOTES = 4
export const OPENING_BALANCE = 1_000_000
export const NEEDS_APPROVAL = 500
export const RUNS_ON_APPROVAL = 900

export const TELLER_KEY = 'sk-faults-teller'
export const APPROVER_KEY = 'sk-faults-approver'

// `ref` is not unique, and no constraint guards the balances: only the engine keeps them right.
export const TABLES = `
  CREATE TABLE account (id int PRIMARY KEY, balance int NOT NULL);
  CREATE TABLE transfer (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ref text NOT NULL, from_id int, to_id int, amount int);
  CREATE TABLE note (id int PRIMARY KEY, text text NOT NULL);
  INSERT INTO account SELECT generate_series(1, ${ACCOUNTS}), ${OPENING_BALANCE};
  INSERT INTO note SELECT generate_series(1, ${NOTES}), ''`

const integer = { type: 'integer' }

const transfer = {
  description: 'Move money between two accounts.',
  inputSchema: {
    type: 'object',
    properties: { ref: { type: 'string' }, from: integer, to: integer, amount: integer },
    required: ['ref', 'from', 'to', 'amount'],
  },
  async handler(ctx) {
    const { ref, from, to, amount } = ctx.args
    const data = ctx.dataAccess
    const payer = await data.findOne('account', from)
    const payee = await data.findOne('account', to)
    await data.update('account', from, { balance: payer.balance - amount })
    await data.update('account', to, { balance: payee.balance + amount })
    const { id } = await data.create('transfer', { ref, from_id: from, to_id: to, amount })
    await ctx.enqueue('receipt', { ref })
    return { id }
  },
}

/** The second is not pure, so its approvals and idempotency keys are claimed ahead of its transaction. */
export const TOOLS = [
  { ...transfer, name: 'transfer', pure: true },
  { ...transfer, name: 'transfer_by_hand' },
]

const largeTransfers = {
  name: 'large-transfers',
  match: { tools: TOOLS.map((tool) => tool.name) },
  decide: ({ args: { amount } }) =>
    amount < NEEDS_APPROVAL
      ? { allow: true }
      : { allow: false, requireApproval: true, runOnApproval: amount >= RUNS_ON_APPROVAL },
}

export function bankConfig({ databaseUrl, rateLimitStore = 'memory', webhookUrl }) {
  return {
    databaseUrl,
    schemaDir: fileURLToPath(new URL('.', import.meta.url)),
    auth: {
      source: {
        [TELLER_KEY]: { id: 'teller', roles: ['teller'] },
        [APPROVER_KEY]: { id: 'approver', roles: ['admin'] },
      },
    },
    tools: {
      guardrails: { policies: [largeTransfers], rateLimit: { max: 1_000_000, store: rateLimitStore } },
      approvals: webhookUrl ? { notify: { url: webhookUrl, secret: 'faults' } } : {},
      jobs: { receipt() {} },
    },
    subsystems: { audit: { replay: true, sealIntervalMs: 200 } },
    log: 'error',
  }
}
