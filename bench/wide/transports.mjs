// One get, search and update at a time through each transport, under a row scope, with replay and the rate limiter on.
import assert from 'node:assert/strict'
import { cpSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { PGlite } from '@electric-sql/pglite'
import pg from 'pg'
import { createEngine } from '../../dist/index.js'
import {
  agentTransport,
  cliTransport,
  hostTransport,
  mcpTransport,
  restTransport,
  withStdioTransport,
} from './support/transports.mjs'
import { PLAIN_AUDIT, prepared, updateSql } from './support/plain-sql.mjs'
import { withProject } from './support/project.mjs'
import { race } from './support/timing.mjs'

const KEY = 'sk-bench-0123456789abcdef0123456789abcdef'
const subject = { id: 'ann', roles: ['support'] }
const object = 'ticket'
const QUEUES = 100

const TICKET = {
  name: object,
  fields: [
    { name: 'id', type: 'integer', primary: true },
    { name: 'queue', type: 'integer' },
    { name: 'owner', type: 'string', ownership: true },
    { name: 'title', type: 'string' },
  ],
  permissions: { support: { read: 'own', update: true } },
}

const TABLE = `CREATE TABLE ticket (id integer PRIMARY KEY, queue integer, owner text, title text);
  INSERT INTO ticket SELECT n, n % ${QUEUES}, '${subject.id}', 'Ticket ' || n FROM generate_series(1, 10000) n;
  CREATE INDEX ON ticket (queue, id);
  ANALYZE ticket`

const UPDATE = updateSql(object, 'title = $3', '(SELECT $1::integer AS id) g', {
  scope: 't.owner = $2',
  returning: 'after',
})

const configFor = (databaseUrl) => ({
  databaseUrl,
  auth: { source: { [KEY]: subject } },
  tools: { guardrails: { rateLimit: { windowMs: 60_000, max: 10_000_000 } } },
  subsystems: { audit: { replay: true } },
  log: 'error',
})

/** The two sides of a round take neighbouring turns, and share the row that it reads or writes. */
const rowAt = (turn) => (Math.ceil(turn / 2) % 10_000) + 1

async function measure(name, call, sql, budgetMs) {
  const title = (turn) => `${name} ${rowAt(turn)}`
  const cases = {
    get: [
      (turn) => call('get_record', { object, id: rowAt(turn) }),
      async (turn) =>
        (await sql('SELECT * FROM ticket WHERE id = $1 AND owner = $2', rowAt(turn), subject.id))[0],
    ],
    'search, 50 rows': [
      async (turn) =>
        (await call('search_records', { object, filter: { queue: rowAt(turn) % QUEUES } })).rows,
      (turn) =>
        sql(
          'SELECT * FROM ticket WHERE queue = $1 AND owner = $2 ORDER BY id LIMIT 50',
          rowAt(turn) % QUEUES,
          subject.id,
        ),
    ],
    'update (plain SQL audits too)': [
      (turn) => call('update_record', { object, id: rowAt(turn), changes: { title: title(turn) } }),
      async (turn) => (await sql(UPDATE, rowAt(turn), subject.id, title(turn)))[0].after,
    ],
  }
  const results = []
  for (const [work, contenders] of Object.entries(cases)) {
    const [value, floor] = await race(contenders, { budgetMs, check: assert.deepEqual })
    results.push({ name: `${name}: ${work}`, value, unit: 'ms', floor })
  }
  return results
}

async function withEngine(databaseUrl, schemaDir, work) {
  const engine = await createEngine({ ...configFor(databaseUrl), schemaDir })
  try {
    return await work(engine)
  } finally {
    await engine.close()
  }
}

async function measureServer(databaseUrl, folder, budgetMs) {
  writeFileSync(
    join(folder, 'weavekit.config.mjs'),
    `export default ${JSON.stringify(configFor(databaseUrl))}`,
  )
  const client = new pg.Client(databaseUrl)
  await client.connect()
  try {
    await client.query(TABLE)
    return await withEngine(databaseUrl, folder, async (engine) => {
      await client.query(PLAIN_AUDIT)
      const sql = prepared(client)
      const address = await engine.app.listen({ host: '127.0.0.1', port: 0 })
      const transports = {
        'Host API': hostTransport(engine, subject),
        REST: restTransport(address, KEY),
        'MCP 2025-11-25': mcpTransport(address, KEY, '2025-11-25'),
        'MCP 2026-07-28': mcpTransport(address, KEY, '2026-07-28'),
        'Agent, a run of one call': agentTransport(engine, subject),
        'weave call, from start to exit': cliTransport(folder, subject),
      }
      const results = []
      for (const [name, call] of Object.entries(transports))
        results.push(...(await measure(name, call, sql, budgetMs)))
      return [
        ...results,
        ...(await withStdioTransport(folder, (call) => measure('MCP on stdio', call, sql, budgetMs))),
      ]
    })
  } finally {
    await client.end()
  }
}

/** A folder admits one database, so the floor has its own. PGlite's defaults do not fsync, as the engine's does. */
async function measureEmbedded(folder, budgetMs) {
  const [ours, theirs] = ['ours', 'plain'].map((name) => join(folder, name))
  const open = async (path, script) => {
    const db = await PGlite.create(path)
    await db.exec(script)
    return db
  }
  await (await open(ours, TABLE)).close()
  await withEngine(`pglite:${ours}`, folder, () => {})
  cpSync(ours, theirs, { recursive: true })
  const plain = await open(theirs, PLAIN_AUDIT)
  try {
    const sql = async (text, ...values) => (await plain.query(text, values)).rows
    return await withEngine(`pglite:${ours}`, folder, (engine) =>
      measure('Embedded, beside PGlite without fsync', hostTransport(engine, subject), sql, budgetMs),
    )
  } finally {
    await plain.close()
  }
}

export default function transports({ databaseUrl, quick }) {
  const budgetMs = quick ? 100 : 1_500
  return withProject([TICKET], async (folder) => [
    ...(await measureServer(databaseUrl, folder, budgetMs)),
    ...(await measureEmbedded(folder, budgetMs)),
  ])
}
