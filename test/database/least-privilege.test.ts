import { randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { ensureSystemTables } from '../../src/db/system-tables.ts'
import { createEngine } from '../../src/index.ts'
import { bankConfig, TABLES, TOOLS } from '../faults/bank.mjs'
import { createTestDatabase, onPostgres } from '../support/database.ts'
import { runSql, waitFor } from '../support/servers.mjs'
import { HELD, KEYED, teller } from './fixture/project.mjs'
import { codeOf, open } from './support.ts'

const manual = readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8')
const GRANTS = /```sql\n(CREATE ROLE weave_engine[^`]+)```/.exec(manual)[1]

describe.runIf(onPostgres)("the manual's role with least privilege", () => {
  // Roles belong to the whole server, which other runs may share.
  const role = `weave_engine_${randomBytes(6).toString('hex')}`
  const password = randomBytes(12).toString('hex')
  let database, url, engine

  function start(systemSchema) {
    const config = bankConfig({ databaseUrl: url, rateLimitStore: 'postgres' })
    return createEngine({ ...config, systemSchema })
  }

  beforeAll(async () => {
    database = await createTestDatabase()
    const owner = await open(database.url, { systemSchema: 'weave' })
    await ensureSystemTables(owner)
    await owner.script(`${TABLES};
      CREATE TABLE remark (id int PRIMARY KEY, note_id int REFERENCES note ON DELETE CASCADE);
      INSERT INTO remark VALUES (1, 2);
      ${GRANTS.replaceAll('weave_engine', role)}
      GRANT SELECT, UPDATE ON remark TO ${role};
      ALTER ROLE ${role} PASSWORD '${password}'`)
    await owner.close()
    url = Object.assign(new URL(database.url), { username: role, password }).href
    engine = await start('weave')
    engine.tools.registerAdditionalTools(TOOLS)
  })
  afterAll(async () => {
    await engine?.close()
    await runSql(database.url, `DROP OWNED BY ${role}; DROP ROLE ${role}`)
    await database.drop()
  })

  async function call(...request) {
    const { isError, content } = await engine.tools.executor.execute(...request)
    const body = JSON.parse(content[0].text)
    return isError ? body.error : { code: 'ok', body }
  }

  test('serves idempotent calls, approvals and jobs', async () => {
    const first = await call('transfer', ...KEYED)
    expect([first.code, await call('transfer', ...KEYED)]).toEqual(['ok', first])
    await engine.tools.executor.approvals.approve((await call('transfer', ...HELD)).approvalKey, 'approver')
    expect((await call('transfer', ...HELD)).code).toBe('ok')
    await waitFor(
      'both jobs',
      async () => (await engine.audit.query({ action: 'job.receipt' })).rows.length === 2,
    )
  })

  test('serves undo, cascades, issued keys and sealing', async () => {
    await call('update_record', { object: 'note', id: 1, changes: { text: 'x' } }, { ...teller, runId: 'r' })
    expect((await engine.audit.undo({ runId: 'r' }, teller)).changes).toHaveLength(1)
    expect((await call('delete_record', { object: 'note', id: 2 }, teller)).code).toBe('ok')
    expect((await engine.audit.query({ action: 'delete' })).rows).toHaveLength(2)
    const { id } = await engine.keys.issue({
      name: 'k',
      principal: { ...teller.subject, scopes: ['records:read'] },
    })
    expect((await engine.keys.revoke(id)).status).toBe('revoked')
    expect(await engine.audit.verify({ checkpoint: await engine.audit.checkpoint() })).toMatchObject({
      ok: true,
    })
  })

  test.each([
    "UPDATE weave.weavekit_audit SET actor_id = 'x'",
    'DELETE FROM weave.weavekit_audit',
    'TRUNCATE weave.weavekit_audit',
    'DELETE FROM weave.weavekit_seals',
    'ALTER TABLE account ADD extra int',
    'CREATE TABLE weave.extra ()',
  ])('may not %s', async (sql) => {
    expect(await codeOf(runSql(url, sql))).toBe('42501')
  })

  test('is told who can make the tables, where they are missing', async () => {
    await expect(start('elsewhere')).rejects.toThrow('weave migrate --sql')
  })
})
