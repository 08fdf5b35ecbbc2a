import { fileURLToPath } from 'node:url'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { open } from '../database/support.ts'
import { createTestDatabase } from '../support/database.ts'
import { freePort, supervise } from '../support/servers.mjs'
import { TABLES, TELLER_KEY } from './bank.mjs'

const HEAP_MB = 160
let database, node, url

beforeAll(async () => {
  database = await createTestDatabase()
  const db = await open(database.url)
  await db.script(`${TABLES};
    CREATE TABLE remark (id int PRIMARY KEY, note_id int REFERENCES note ON DELETE CASCADE, text text);
    INSERT INTO remark SELECT generate_series(1, 200000), 1, repeat('x', 100)`)
  await db.close()
  const port = await freePort()
  url = `http://127.0.0.1:${port}`
  const script = fileURLToPath(new URL('node.mjs', import.meta.url))
  const args = [
    `--max-old-space-size=${HEAP_MB}`,
    script,
    JSON.stringify({ port, databaseUrl: database.url }),
  ]
  node = supervise(process.execPath, args, { ready: async () => (await fetch(`${url}/ready`)).ok })
  await node.start()
})
afterAll(async () => {
  await node?.kill('SIGTERM')
  await database.drop()
})

const many = (count, item) => Array(count).fill(item).join(',')

// Each is far past its limit, and all but the first are within the body limit.
const PAST_LIMITS = [
  ['bodyBytes', 'create_record', `{"object":"note","data":{"text":"${'x'.repeat(5_000_000)}"}}`],
  [
    'jsonDepth',
    'search_records',
    `{"object":"note","filter":${'['.repeat(1_500_000)}${']'.repeat(1_500_000)}}`,
  ],
  ['filterConditions', 'search_records', `{"object":"note","filter":{"$or":[${many(350_000, '{"id":1}')}]}}`],
  ['maxPageRows', 'search_records', '{"object":"note","limit":1000000000}'],
  [
    'batchOperations',
    'batch_records',
    `{"operations":[${many(90_000, '{"op":"delete","object":"note","id":2}')}]}`,
  ],
  ['changedRows', 'delete_record', '{"object":"note","id":1}'],
]

test.each(PAST_LIMITS)(
  `past %s, an engine with a ${HEAP_MB} MB heap refuses, names the limit, and serves on`,
  async (limit, tool, args) => {
    const headers = {
      authorization: `Bearer ${TELLER_KEY}`,
      'content-type': 'application/json',
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': '2025-06-18',
    }
    const transports = {
      [`/api/tools/${tool}`]: args,
      '/mcp': `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${tool}","arguments":${args}}}`,
    }
    for (const [path, body] of Object.entries(transports)) {
      const reply = await fetch(url + path, { method: 'POST', headers, body })
      expect((await reply.text()).slice(0, 2_000)).toContain(`limits.${limit}`)
    }
    expect((await (await fetch(`${url}/api/objects/note`, { headers })).json()).rows).toHaveLength(4)
  },
)
