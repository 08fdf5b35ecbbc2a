// Reads and writes through the host API, with policies and replay on, at a usual size and at ten times that.
import assert from 'node:assert/strict'
import pg from 'pg'
import { createEngine } from '../../dist/index.js'
import { ONE_EVENT, PLAIN_AUDIT, prepared } from './support/plain-sql.mjs'
import { bodyOf, withProject } from './support/project.mjs'
import { readCases } from './support/record-reads.mjs'
import { ADMIN, objectsOf, POLICIES, sizesAt, tablesSql } from './support/record-tables.mjs'
import { writeCases } from './support/record-writes.mjs'
import { race } from './support/timing.mjs'

const LAST_EVENT = 'SELECT coalesce(max(id), 0) AS last FROM weavekit_audit'
const ROW_EVENTS = `SELECT count(*)::integer FROM weavekit_audit WHERE id > $1 AND action IN ('create', 'update', 'delete')`

async function measure({ name, ours, plain, check, before, rows }, sql, budgetMs) {
  const [{ last }] = await sql(LAST_EVENT)
  let runs = 0
  const counted = (...results) => {
    runs++
    check(...results)
  }
  const [value, floor] = await race([ours, plain], { budgetMs, before, check: counted })
  assert.deepEqual(await sql(ROW_EVENTS, last), [{ count: runs * (rows ?? 0) }], name)
  return { name: rows === undefined ? name : `${name} (plain SQL audits too)`, value, unit: 'ms', floor }
}

async function measureAt(databaseUrl, sizes, budgetMs) {
  const client = new pg.Client(databaseUrl)
  await client.connect()
  try {
    await client.query(`DROP SCHEMA public CASCADE; CREATE SCHEMA public; SET jit = off; ${tablesSql(sizes)}`)
    await client.query('VACUUM ANALYZE region, shop, customer, sale, wide, document, small, employee')
    return await withProject(objectsOf(sizes), async (schemaDir) => {
      const engine = await createEngine({
        databaseUrl,
        schemaDir,
        tools: { guardrails: { policies: POLICIES, rateLimit: false } },
        // Sealing runs in the background, where it would slow both sides; the audit's own benchmark times it.
        subsystems: { audit: { replay: true, sealIntervalMs: 0 } },
        limits: { mcpPageBytes: 2 ** 24 },
        log: 'error',
      })
      try {
        await client.query(PLAIN_AUDIT)
        const sql = prepared(client)
        const call = async (tool, args, subject = ADMIN) =>
          bodyOf(await engine.tools.executor.execute(tool, args, { subject }))
        const bench = { call, sql, sizes }
        const [eventMs] = await race([() => sql(ONE_EVENT)], { budgetMs })
        const results = [
          {
            name: 'Storing one event by hand, which our reads do and plain reads do not',
            value: eventMs,
            unit: 'ms',
          },
        ]
        for (const each of [...(await readCases(bench)), ...writeCases(bench)])
          results.push(await measure(each, sql, budgetMs))
        return results
      } finally {
        await engine.close()
      }
    })
  } finally {
    await client.end()
  }
}

export default async function records({ databaseUrl, quick }) {
  const usual = await measureAt(databaseUrl, sizesAt(1), quick ? 50 : 700)
  if (quick) return usual
  const large = await measureAt(databaseUrl, sizesAt(10), 700)
  return usual.flatMap((row, index) => (row.floor ? [row, large[index]] : [row]))
}
