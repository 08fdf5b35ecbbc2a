import { rm } from 'node:fs/promises'
import pg from 'pg'
import { createEngine } from '../../dist/index.js'
import { slowestMs, timeMs, writeObjects } from '../support.mjs'

const DAY_MS = 86_400_000
const admin = { id: 'admin', roles: ['admin'] }
const permissions = {
  admin: { read: 'all', create: true, update: true, delete: true },
  auditor: { read: { where: { id: 0 } } },
}
const id = { name: 'id', type: 'integer', primary: true }

const OBJECTS = [
  { name: 'queue', fields: [id], permissions },
  {
    name: 'ticket',
    fields: [
      id,
      { name: 'queue_id', type: 'relation', target: 'queue' },
      { name: 'title', type: 'string' },
      { name: 'status', type: 'string' },
      { name: 'amount', type: 'decimal' },
    ],
    permissions,
  },
]

const TABLES = `CREATE TABLE queue (id integer PRIMARY KEY);
  CREATE TABLE ticket (id integer PRIMARY KEY, queue_id integer REFERENCES queue ON DELETE CASCADE,
    title text, status text, amount numeric(10, 2));
  CREATE INDEX ON ticket (queue_id)`

/** Events `$1` to `$2`, over the last `$3` days. A third are row events; one actor was busy only at the start. */
const EVENTS = `
  INSERT INTO weavekit_audit (ts, call_id, is_error, actor_type, actor_id, subject_id, action, object, object_id,
    error_code, changes, before, after, meta)
  SELECT now() - ($2 - n)::float / ($2 - $1) * $3 * interval '1 day', lpad(to_hex(n - (n % 3 = 1)::int), 32, '0')::uuid,
    refused, 'key', CASE WHEN n = 77 THEN 'rare' WHEN n < $2 / 3 THEN 'retired' ELSE 'agent-' || n % 5 END,
    'user-' || n / 3 % 300, CASE WHEN is_row THEN 'update' ELSE 'mcp.tool.' || tool END, 'ticket', (n / 3 % 100000)::text,
    CASE WHEN refused THEN 'mcp.policy.denied' END, CASE WHEN is_row THEN '{"status": "open"}'::jsonb END,
    CASE WHEN is_row THEN image END, CASE WHEN is_row THEN image END,
    CASE WHEN NOT is_row THEN format('{"tool":"%s","args":{"object":"ticket","id":%s},"subject":{"roles":["admin"]}}', tool, n)::json END
  FROM generate_series($1::integer, $2::integer) n, LATERAL (
    SELECT n % 3 = 0 AS is_row, n % 300 = 2 AS refused, CASE n % 3 WHEN 1 THEN 'update_record' ELSE 'get_record' END AS tool,
      '{"id": "12345", "queue_id": "1", "title": "The printer is on fire again", "status": "open", "amount": "12.50"}'::jsonb AS image) event`

const daysAgo = (days) => new Date(Date.now() - days * DAY_MS)

const FILTERS = [
  { kind: 'call' },
  { kind: 'call', actor: 'rare' },
  { kind: 'call', actor: 'retired' },
  { kind: 'call', subject: 'user-7' },
  { kind: 'call', subject: 'nobody' },
  { kind: 'call', tool: 'refund' },
  { kind: 'call', outcome: 'denied' },
  { kind: 'call', outcome: 'held' },
  { kind: 'call', outcome: 'failed' },
  { kind: 'call', to: daysAgo(20) },
  { kind: 'row', object: 'queue' },
  { object: 'ticket', objectId: 5 },
]

async function measureUndo(engine, sql, rows) {
  const fill = `INSERT INTO queue VALUES (1);
    INSERT INTO ticket SELECT n, 1, 'Ticket ' || n, 'open', n FROM generate_series(2, ${rows}) n`
  const floor = await timeMs(() => sql.query(fill))
  const options = { subject: admin }
  const { callId } = await engine.tools.executor.execute('delete_record', { object: 'queue', id: 1 }, options)
  const value = await timeMs(async () => {
    const { changes } = await engine.audit.undo({ callId }, options)
    if (changes.length !== rows) throw new Error(`The undo restored ${changes.length} of ${rows} rows.`)
  })
  return { name: `undo a delete that cascaded to ${rows} rows`, value, unit: 'ms', floor }
}

async function measureReads(engine, sql, events, target) {
  // Autovacuum would have filled the search index while the events arrived.
  await sql.query('VACUUM ANALYZE weavekit_audit')
  const readerFor = (subject) =>
    engine.audit.as({ subject, actor: { type: 'key' }, scopes: ['records:read'] })
  const reader = readerFor(admin)
  const chart = (filter) => () => reader.stats({ from: daysAgo(30), ...filter })
  const measures = {
    'slowest audit filter': FILTERS.map((filter) => () => reader.query(filter)),
    'chart of 30 days': [chart({})],
    'chart of 30 days, slowest filter': [
      chart({ actor: 'retired' }),
      chart({ subject: 'user-7' }),
      chart({ tool: 'get_record' }),
    ],
  }
  const results = []
  for (const [name, works] of Object.entries(measures)) {
    results.push({ name: `${name}, ${events} events`, value: await slowestMs(works), unit: 'ms', target })
  }
  const narrow = readerFor({ id: 'auditor', roles: ['auditor'] })
  const value = await timeMs(() => narrow.query({ kind: 'row', from: daysAgo(30) }))
  return [
    ...results,
    { name: `search of a reader with no row in scope, ${events} events`, value, unit: 'ms' },
  ]
}

async function measureVerify(engine, events) {
  const before = process.memoryUsage.rss()
  let peak = before
  const value = await timeMs(async () => {
    const result = await engine.audit.verify({
      onProgress: () => (peak = Math.max(peak, process.memoryUsage.rss())),
    })
    if (!result.ok || result.events !== events)
      throw new Error(`Verification gave ${JSON.stringify(result)}.`)
  })
  return [
    { name: `verify ${events} events`, value, unit: 'ms', target: 10_000 },
    { name: 'memory growth while verifying', value: (peak - before) / 2 ** 20, unit: 'MB' },
  ]
}

export default async function audit({ databaseUrl, quick }) {
  const [some, many, rows] = quick ? [20_000, 50_000, 1_000] : [1_000_000, 10_000_000, 10_000]
  const schemaDir = await writeObjects(OBJECTS)
  const sql = new pg.Client(databaseUrl)
  await sql.connect()
  await sql.query(TABLES)
  const subsystems = { audit: { replay: true, sealIntervalMs: 0, readerRoles: ['admin', 'auditor'] } }
  const engine = await createEngine({ databaseUrl, schemaDir, subsystems, log: 'silent' })
  try {
    await sql.query(EVENTS, [1, some, 30])
    const sealMs = await timeMs(() => engine.audit.checkpoint())
    const results = [
      { name: 'seal an event', value: (sealMs * 1000) / some, unit: 'µs' },
      ...(await measureVerify(engine, some)),
      ...(await measureReads(engine, sql, some, 200)),
    ]
    await sql.query(EVENTS, [some + 1, many, 30])
    await engine.audit.checkpoint()
    return [...results, ...(await measureReads(engine, sql, many)), await measureUndo(engine, sql, rows)]
  } finally {
    await engine.close()
    await sql.end()
    await rm(schemaDir, { recursive: true })
  }
}
