// What each page of the console asks of the server, over HTTP with a session, on a million audit events.
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import pg from 'pg'
import { createEngine } from '../../dist/index.js'

const ROUNDS = 5
const HELD_CALLS = 60
const KEY = 'sk-manager'

const SALE = {
  name: 'sale',
  fields: [
    { name: 'id', type: 'integer', primary: true },
    { name: 'status', type: 'string' },
  ],
  permissions: { admin: { read: 'all', update: true }, support: { read: 'all', update: true } },
}

/** Calls spread over 30 days, in runs of 20. Each refund that was allowed has a row event too. */
const EVENTS = `
  INSERT INTO weavekit_audit (ts, call_id, run_id, actor_type, actor_id, subject_id, is_error, error_code,
    action, object, object_id, changes, before, after, meta)
  SELECT now() - interval '30 days' * (1 - n::float / $1), md5(call::text)::uuid, 'run-' || call / 20, 'key',
    CASE WHEN call = 50 THEN 'rare' ELSE 'agent-' || call % 7 END, 'user-' || call % 251, code IS NOT NULL, code,
    CASE WHEN is_row THEN 'update' ELSE 'mcp.tool.' || tool END,
    CASE WHEN is_row THEN 'sale' END, CASE WHEN is_row THEN id::text END, CASE WHEN is_row THEN '{"status": "refunded"}'::jsonb END,
    CASE WHEN is_row THEN jsonb_build_object('id', id::text, 'status', 'paid') END,
    CASE WHEN is_row THEN jsonb_build_object('id', id::text, 'status', 'refunded') END,
    CASE WHEN NOT is_row THEN format('{"tool":"%s","args":{"object":"sale","id":%s}}', tool, id)::json END
  FROM generate_series(1, $1::integer) n, LATERAL (
    SELECT n - (n % 4 = 0)::integer AS call, n % 4 = 0 AS is_row, n / 4 % 10000 AS id,
      CASE n % 4 WHEN 1 THEN 'get_record' WHEN 2 THEN 'search_records' ELSE 'refund' END AS tool,
      CASE n % 400 WHEN 1 THEN 'mcp.approval.pending' WHEN 2 THEN 'mcp.policy.denied' WHEN 5 THEN 'data.conflict' END AS code) event`

const daysAgo = (days) => new Date(Date.now() - days * 86_400_000).toISOString()

function activity({ days = 30, object, outcome, ...filter }) {
  const charted = { ...filter, from: daysAgo(days) }
  const listed = {
    ...charted,
    ...(outcome && { outcome }),
    ...(object ? { object, kind: 'row' } : { kind: 'call' }),
  }
  return [
    `/audit/stats?${new URLSearchParams(charted)}`,
    `/audit?${new URLSearchParams(listed)}`,
    '/audit/seal',
  ]
}

/** The requests of each page, which the console sends together. */
const pagesOf = (callId) => ({
  approvals: ['/approvals?status=pending'],
  'activity, a day': activity({ days: 1 }),
  'activity, a month': activity({}),
  'activity by a busy actor': activity({ actor: 'agent-3' }),
  'activity by a rare actor': activity({ actor: 'rare' }),
  'activity by subject': activity({ subject: 'user-7' }),
  'activity by tool': activity({ tool: 'refund' }),
  'activity by object': activity({ object: 'sale' }),
  'activity by outcome': activity({ outcome: 'denied' }),
  'activity between two times': activity({ days: 21, to: daysAgo(20) }),
  call: [`/audit?callId=${callId}&limit=1000`],
  record: ['/audit/history?object=sale&objectId=7', `/audit/as-of?object=sale&objectId=7&at=${daysAgo(15)}`],
  runs: ['/runs'],
  run: ['/audit?runId=run-3&limit=1000', '/approvals?runId=run-3'],
  tools: ['/surface', '/identities'],
})

async function download(url, options) {
  const response = await fetch(url, options)
  const text = await response.text()
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${text}`)
  return { text, headers: response.headers }
}

async function bundleKb(url) {
  const { text: page } = await download(`${url}/console`)
  const assets = await Promise.all(
    page.match(/\/console\/assets\/[^"]+/g).map((path) => download(url + path)),
  )
  return [page, ...assets.map(({ text }) => text)].reduce(
    (sum, text) => sum + gzipSync(text).length / 1000,
    0,
  )
}

async function measurePages(url, pages) {
  const signIn = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ credential: KEY }),
  }
  const session = await download(`${url}/console/session`, signIn)
  const headers = {
    cookie: session.headers.get('set-cookie').split(';')[0],
    'x-csrf-token': JSON.parse(session.text).csrfToken,
  }
  const results = []
  for (const [name, paths] of Object.entries(pages)) {
    const times = []
    while (times.length < ROUNDS) {
      const start = performance.now()
      await Promise.all(paths.map((path) => download(`${url}/api${path}`, { headers })))
      times.push(performance.now() - start)
    }
    results.push({
      name: `console: ${name}`,
      value: times.sort((a, b) => a - b)[ROUNDS >> 1],
      unit: 'ms',
      target: 200,
    })
  }
  return results
}

export default async function measureConsole({ databaseUrl, quick }) {
  const schemaDir = await mkdtemp(join(tmpdir(), 'weave-console-'))
  await mkdir(join(schemaDir, 'objects/sale'), { recursive: true })
  await writeFile(join(schemaDir, 'objects/sale/schema.json'), JSON.stringify(SALE))
  const database = new pg.Pool({ connectionString: databaseUrl, max: 1 })
  await database.query(`CREATE TABLE sale (id integer PRIMARY KEY, status text);
    INSERT INTO sale SELECT n, 'refunded' FROM generate_series(0, 9999) n`)
  const holdUpdates = {
    name: 'updates',
    match: { tools: ['update_record'] },
    decide: () => ({ allow: false, requireApproval: true }),
  }
  const engine = await createEngine({
    databaseUrl,
    schemaDir,
    auth: { source: { [KEY]: { id: 'manager', roles: ['admin'] } } },
    tools: { guardrails: { policies: [holdUpdates] } },
    subsystems: { audit: { replay: true, sealIntervalMs: 0 } },
    log: 'silent',
  })
  try {
    await database.query(EVENTS, [quick ? 20_000 : 1_000_000])
    for (let id = 0; id < HELD_CALLS; id++) {
      const subject = { id: 'user-1', roles: ['support'] }
      await engine.tools.executor.execute(
        'update_record',
        { object: 'sale', id, changes: { status: 'void' } },
        { subject },
      )
    }
    // The sealer and autovacuum would have done this while the events arrived.
    await engine.audit.checkpoint()
    await database.query('VACUUM ANALYZE')
    const { rows } = await engine.audit.query({ object: 'sale', objectId: 7, limit: 1 })
    const url = await engine.app.listen({ host: '127.0.0.1', port: 0 })
    return [
      ...(await measurePages(url, pagesOf(rows[0].callId))),
      { name: 'console: bundle, gzipped', value: await bundleKb(url), unit: 'KB', target: 150 },
    ]
  } finally {
    await engine.close()
    await Promise.all([database.end(), rm(schemaDir, { recursive: true })])
  }
}
