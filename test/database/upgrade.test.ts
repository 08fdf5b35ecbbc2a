import { readdirSync, readFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { ensureSystemTables } from '../../src/db/system-tables.ts'
import { createEngine } from '../../src/index.ts'
import { createTestDatabase } from '../support/database.ts'
import { waitFor } from '../support/servers.mjs'
import { HELD, KEYED, startBank, teller } from './fixture/project.mjs'
import { open } from './support.ts'

const { subject } = teller
const FIXTURES = new URL('./fixture/', import.meta.url)
const releases = readdirSync(FIXTURES).filter((name) => name.endsWith('.sql'))

async function load(release) {
  const sql = readFileSync(new URL(release, FIXTURES), 'utf8')
  const database = await createTestDatabase()
  onTestFinished(() => database.drop())
  const db = await open(database.url)
  await db.script(sql)
  // Idempotency keys are kept for a limited time, and the file is older.
  await db.query('UPDATE weavekit_idempotency SET created_at = now()')
  await db.close()
  return { url: database.url, ...JSON.parse(sql.slice('-- '.length, sql.indexOf('\n'))) }
}

test.each(releases)('what release %s left in the database still works', async (release) => {
  const { url, checkpoint, key } = await load(release)
  const receipts = []
  const engine = await startBank(createEngine, url, ({ ref }) => receipts.push(ref))
  onTestFinished(() => engine.close())
  const { executor } = engine.tools

  expect(await engine.audit.verify({ checkpoint })).toMatchObject({
    ok: true,
    redactedEvents: expect.toSatisfy((count) => count > 0),
  })
  await waitFor('the stored job', () => receipts.includes('keyed'))
  const read = await engine.app.inject({
    url: '/api/objects/note/1',
    headers: { authorization: `Bearer ${key}` },
  })
  expect(read.json()).toEqual({ id: 1, text: 'to undo' })

  expect((await executor.execute('transfer', ...KEYED)).isError).toBeFalsy()
  const {
    rows: [pending],
  } = await executor.approvals.query({ status: 'pending' })
  await executor.approvals.approve(pending.approvalKey, 'approver')
  expect((await executor.execute('transfer', ...HELD)).isError).toBeFalsy()
  expect((await engine.dataAccess.find('transfer', {}, { subject })).rows.map((row) => row.ref)).toEqual([
    'keyed',
    'held',
  ])

  await engine.audit.undo({ runId: 'noted' }, teller)
  expect(await engine.dataAccess.findOne('note', 1, { subject })).toEqual({ id: 1, text: '' })
})

test.each(releases)('the tables of release %s are upgraded to those of a new database', async (release) => {
  const { url } = await load(release)
  const shapeIn = async (systemSchema) => {
    const db = await open(url, { systemSchema })
    await ensureSystemTables(db)
    const rows = await db.query(
      `SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, collation_name, column_default) AS part
       FROM information_schema.columns WHERE table_schema = $1 AND table_name ~ '^weavekit_'
       UNION ALL SELECT replace(indexdef, schemaname || '.', '') FROM pg_indexes WHERE schemaname = $1 AND tablename ~ '^weavekit_'`,
      [systemSchema],
    )
    await db.close()
    return rows.map((row) => row.part).sort()
  }
  expect(await shapeIn('public'), 'A released migration step has changed. Add a step instead.').toEqual(
    await shapeIn('fresh'),
  )
})
