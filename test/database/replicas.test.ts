import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { createEngine } from '../../src/index.ts'
import { APPROVER_KEY, bankConfig, TABLES, TELLER_KEY, TOOLS } from '../faults/bank.mjs'
import { createTestDatabase, onPostgres } from '../support/database.ts'
import { findProgram, runSql, startPgBouncer, waitFor } from '../support/servers.mjs'

const MAX_CALLS = 40

describe.runIf(onPostgres)(
  'two engines on one database, the second behind PgBouncer where that is installed',
  () => {
    let database, pooler, engines, direct, pooled

    beforeAll(async () => {
      database = await createTestDatabase()
      await runSql(database.url, TABLES)
      pooler = findProgram('pgbouncer') && (await startPgBouncer(database.url))
      engines = await Promise.all(
        [database.url, pooler?.url ?? database.url].map(async (databaseUrl) => {
          const config = bankConfig({ databaseUrl })
          config.tools.guardrails.rateLimit = { max: MAX_CALLS, windowMs: 600_000, store: 'postgres' }
          const engine = await createEngine(config)
          engine.tools.registerAdditionalTools(TOOLS)
          return engine
        }),
      )
      ;[direct, pooled] = await Promise.all(
        engines.map((engine) => engine.app.listen({ host: '127.0.0.1', port: 0 })),
      )
    })
    afterAll(async () => {
      await Promise.all(engines?.map((engine) => engine.close()) ?? [])
      await pooler?.stop()
      await database.drop()
    })

    const post = (url, key, body, headers = {}) =>
      fetch(url, {
        method: 'POST',
        headers: {
          authorization: `Bearer ${key}`,
          'content-type': 'application/json',
          accept: 'application/json, text/event-stream',
          ...headers,
        },
        body: JSON.stringify(body),
      })

    async function callTool(base, name, args) {
      const request = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } }
      const reply = await post(`${base}/mcp`, TELLER_KEY, request, { 'mcp-protocol-version': '2025-06-18' })
      return JSON.parse((await reply.json()).result.content[0].text)
    }

    test('a conversation may start on one and go on on the other', async () => {
      const params = {
        protocolVersion: '2025-06-18',
        capabilities: {},
        clientInfo: { name: 'test', version: '1' },
      }
      const hello = await post(`${direct}/mcp`, TELLER_KEY, {
        jsonrpc: '2.0',
        id: 0,
        method: 'initialize',
        params,
      })
      expect([hello.status, hello.headers.get('mcp-session-id')]).toEqual([200, null])
      await hello.text()

      const args = { ref: 'large', from: 1, to: 2, amount: 600 }
      const { error } = await callTool(pooled, 'transfer', args)
      expect(
        (await post(`${direct}/api/approvals/${error.approvalKey}/approve`, APPROVER_KEY, {})).status,
      ).toBe(200)
      const { id } = await callTool(pooled, 'transfer', args)
      expect(await callTool(direct, 'get_record', { object: 'transfer', id })).toMatchObject({ ref: 'large' })
    })

    test('the next call works after the server has ended every connection', async () => {
      const others = 'FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()'
      const pids = (await runSql(database.url, `SELECT pid, pg_terminate_backend(pid) ${others}`)).map(
        (row) => row.pid,
      )
      await waitFor(
        'them to end',
        async () => !(await runSql(database.url, `SELECT ${others} AND pid = ANY ($1)`, [pids]))[0],
      )
      for (const base of [direct, pooled]) {
        expect(
          await callTool(base, 'update_record', { object: 'note', id: 1, changes: { text: base } }),
        ).toEqual({ id: 1, text: base })
      }
    })

    test('they share one rate limit', async () => {
      const replies = await Promise.all(
        Array.from({ length: MAX_CALLS + 10 }, (_, turn) =>
          fetch(`${turn % 2 ? direct : pooled}/api/objects/note/1`, {
            headers: { authorization: `Bearer ${APPROVER_KEY}` },
          }),
        ),
      )
      const refused = replies.filter((reply) => reply.status !== 200)
      expect(refused.map((reply) => [reply.status, reply.headers.has('retry-after')])).toEqual(
        Array(10).fill([429, true]),
      )
    })
  },
)
