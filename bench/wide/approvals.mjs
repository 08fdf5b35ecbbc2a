import { rm } from 'node:fs/promises'
import pg from 'pg'
import { createEngine } from '../../dist/index.js'
import { slowestMs, writeObjects } from '../support.mjs'

const TARGET_MS = 200
const grant = { read: { where: { open: true } }, update: true, delete: true }
const id = { name: 'id', type: 'integer', primary: true }
const OBJECTS = ['queue', 'ticket'].map((name) => ({
  name,
  fields: [id, { name: 'open', type: 'boolean' }, { name: 'title', type: 'string' }],
  permissions: { admin: grant, agent: grant, lawyer: grant },
}))

const tables = (tickets) => `CREATE TABLE queue (id integer PRIMARY KEY, open boolean, title text);
  CREATE TABLE ticket (LIKE queue INCLUDING ALL, queue_id integer REFERENCES queue ON DELETE CASCADE);
  CREATE INDEX ON ticket (queue_id);
  INSERT INTO queue VALUES (1, true, 'Printers');
  INSERT INTO ticket SELECT n, true, 'Ticket ' || n, 1 FROM generate_series(1, ${tickets}) n`

/** `$2` copies of the entry `$1`, each under a key of its own. Nine in ten are spent. */
const COPIES = `INSERT INTO weavekit_approvals
    (approval_key, revision, status, requested_at, expires_at, audience, entry_bytes, entry)
  SELECT key, revision, state, requested_at, expires_at, audience, entry_bytes,
    replace(replace(entry::text, approval_key, key), '"pending"', to_json(state)::text)::json
  FROM weavekit_approvals, generate_series(1, $2::integer) n, encode(sha256(int4send(n)), 'hex') key,
    coalesce(CASE WHEN n % 10 = 0 THEN 'pending' END, 'executed') state
  WHERE approval_key = $1`

const holdAll = {
  name: 'hold-all',
  decide: ({ subject }) => ({
    allow: false,
    requireApproval: true,
    ...(subject.id === 'rare' && { approverRoles: ['lawyer'] }),
  }),
}

export default async function approvals({ databaseUrl, quick }) {
  const [entries, tickets] = quick ? [2_000, 500] : [100_000, 5_000]
  const schemaDir = await writeObjects(OBJECTS)
  const sql = new pg.Client(databaseUrl)
  await sql.connect()
  await sql.query(tables(tickets))
  const tools = { guardrails: { policies: [holdAll] } }
  const engine = await createEngine({ databaseUrl, schemaDir, tools, log: 'silent' })
  const { executor } = engine.tools

  async function hold(who, tool, args) {
    const { content } = await executor.execute(tool, args, { subject: { id: who, roles: ['agent'] } })
    return JSON.parse(content[0].text).error.approvalKey
  }
  const as = (who, role) =>
    executor.approvals.as({
      subject: { id: who, roles: [role] },
      actor: { id: who, type: 'key' },
      scopes: ['records:read', 'approvals:decide'],
    })
  async function measure(name, reader, queries) {
    const list = (query) => async () => {
      if ((await reader.query(query)).rows.length === 0) throw new Error(`Nothing was listed: ${name}.`)
    }
    return { name, value: await slowestMs(queries.map(list)), unit: 'ms', target: TARGET_MS }
  }

  try {
    const rename = { object: 'ticket', id: 1, changes: { title: 'Renamed' } }
    await hold('rare', 'update_record', rename)
    await sql.query(COPIES, [await hold('busy', 'update_record', rename), entries])
    await sql.query('VACUUM ANALYZE weavekit_approvals')
    const readers = {
      'the host': executor.approvals,
      'an approver of all': as('admin', 'admin'),
      'the approver of the oldest': as('lawyer', 'lawyer'),
      'the requester of nearly all': as('busy', 'agent'),
      'the requester of the oldest': as('rare', 'agent'),
    }
    const results = []
    for (const [who, reader] of Object.entries(readers)) {
      results.push(await measure(`list ${entries} approvals as ${who}`, reader, [{}, { status: 'pending' }]))
    }
    for (let n = 0; n < 20; n++) await hold(`agent-${n}`, 'delete_record', { object: 'queue', id: 1 })
    const name = `brief list with 20 previews of ${tickets} rows`
    return [...results, await measure(name, as('admin', 'admin'), [{ brief: true }])]
  } finally {
    await engine.close()
    await sql.end()
    await rm(schemaDir, { recursive: true })
  }
}
