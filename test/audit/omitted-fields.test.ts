import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest'
import { ToolError } from '../../src/index.ts'
import { startEngine } from '../support/engine.ts'
import { admin, objects, rows, sql, tool } from '../support/shop.ts'

let handle
let verdict
let app
beforeAll(async () => {
  const inputSchema = { type: 'object', additionalProperties: true }
  app = await startEngine({
    sql,
    objects,
    tools: [tool('reset', (ctx) => handle(ctx), { inputSchema })],
    policies: [{ name: 'strength', decide: (ctx) => verdict(ctx) }],
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  verdict = () => ({ allow: true })
  await app.db.script(`${rows}; UPDATE customer SET password_hash = 'stored-secret' WHERE id = 2;
    DELETE FROM weavekit_idempotency; DELETE FROM weavekit_approvals`)
})

const reset = (args) =>
  app.engine.tools.executor.execute('reset', args, { subject: admin, idempotencyKey: 'k' })
const everythingStored = async () =>
  JSON.stringify(
    await app.sql(`SELECT a::text FROM weavekit_audit a UNION ALL SELECT i::text FROM weavekit_idempotency i
      UNION ALL SELECT q::text FROM weavekit_approvals q`),
  )

const sources = {
  'was sent': async ({ args }) => args.password_hash,
  read: async ({ dataAccess }) => (await dataAccess.findOne('customer', 2)).password_hash,
  async wrote({ dataAccess }) {
    await dataAccess.update('customer', 1, { password_hash: 'made-secret' })
    return 'made-secret'
  },
}
const quotes = {
  'an error': (words) => Promise.reject(new ToolError(words)),
  'plain text': (text) => ({ content: [{ type: 'text', text }] }),
  'a JSON result': (words) => ({ said: [words] }),
}

test.each(Object.keys(sources).flatMap((source) => Object.keys(quotes).map((quote) => [source, quote])))(
  'a value that a handler %s is struck from %s that is kept, and from its notes',
  async (source, quote) => {
    handle = async (ctx) => {
      const words = `Use ${await sources[source](ctx)} once`
      ctx.audit.note({ words })
      return quotes[quote](words)
    }
    const args = { password_hash: 'sent-secret' }
    expect((await reset(args)).content[0].text).toMatch(/Use \w+-secret once/)
    expect((await reset(args)).content[0].text).toContain('Use [omitted] once')
    expect(await everythingStored()).not.toContain('-secret')
  },
)

test.each([false, true])(
  "a policy's reason does not store it (it asks approval: %s)",
  async (requireApproval) => {
    verdict = ({ args }) => ({ allow: false, requireApproval, reason: `${args.password_hash} is weak` })
    await reset({ password_hash: 'sent-secret' })
    const stored = await everythingStored()
    expect(stored).toContain('[omitted] is weak')
    expect(stored).not.toContain('-secret')
  },
)

test('a caller cannot hide an argument from the approver by also sending it as an omitted field', async () => {
  verdict = () => ({ allow: false, requireApproval: true })
  await reset({ password_hash: 'account-9', payee: 'account-9' })
  const { rows: entries } = await app.engine.tools.executor.approvals.query({})
  expect(entries.map(({ args }) => args)).toEqual([{ password_hash: '[omitted]', payee: 'account-9' }])
})
