import { afterAll, beforeAll, expect, test } from 'vitest'
import { createEngine } from '../../src/index.ts'
import { open } from '../database/support.ts'
import { createProject, weave } from '../support/cli.ts'
import { createTestDatabase } from '../support/database.ts'

const admin = { id: 'root', roles: ['admin'] }

const cwd = createProject({
  'weavekit.config.mjs': 'export default { subsystems: { audit: { replay: true, sealIntervalMs: 0 } } }',
  'objects/ticket/schema.json': {
    name: 'ticket',
    fields: [
      { name: 'id', type: 'integer', primary: true },
      { name: 'title', type: 'string' },
    ],
    permissions: { admin: { read: 'all', create: true, update: true, delete: true } },
  },
  'draft/titles.mjs': `export default { name: 'titles', match: { tools: ['update_record'] },
    decide: ({ args }) => args.changes.title === 'third' ? { allow: false, reason: 'No thirds' } : { allow: true } }`,
  'typo/titles.mjs': `export default { name: 'titles', match: { tools: ['update_recrod'] }, decide: () => ({ allow: true }) }`,
})

let database
const calls: string[] = []

const run = (line: string) =>
  weave(line.split(' '), { cwd, env: { DATABASE_URL: database.url, SUDO_USER: 'op' } })

beforeAll(async () => {
  database = await createTestDatabase()
  const engine = await createEngine({
    databaseUrl: database.url,
    schemaDir: cwd,
    subsystems: { audit: { replay: true } },
    log: 'silent',
  })
  await engine.migrate()
  await engine.dataAccess.create('ticket', { id: 1, title: 'first' }, { subject: admin })
  for (const title of ['\u001b[2Jsecond\u202e', 'third']) {
    const args = { object: 'ticket', id: 1, changes: { title } }
    calls.push((await engine.tools.executor.execute('update_record', args, { subject: admin })).callId)
  }
  await engine.close()
})
afterAll(() => database.drop())

test('list and history show events, with stored control characters escaped', async () => {
  const list = await run('audit list --kind call --from 1h --limit 1')
  expect(list.stdout).toMatch(new RegExp(`${calls[1]} .*host.tool.update_record +ticket 1 +allowed\\n$`))
  expect(list.stderr).toContain('--cursor')
  const { stdout } = await run('audit history ticket 1')
  expect(stdout).toContain('  ~ title: "first" -> "\\u001b[2Jsecond\\u202e"')
  expect(stdout).toContain('  + title: "first"')
})

test('policy test lists what a draft would deny, and refuses one that names no tool', async () => {
  const { code, stdout } = await run('policy test --policies draft --check')
  expect(stdout).toMatch(new RegExp(`${calls[1]} .*allowed +denied +titles: No thirds`))
  expect(stdout).toContain('2 calls: 1 as before, 1 treated differently, 0 not judged.')
  expect(code).toBe(1)
  expect((await run('policy test --policies typo')).stderr).toContain('Did you mean "update_record"?')
})

test('undo lists conflicts, or reverses the call', async () => {
  expect(await run(`audit undo ${calls[0]}`)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/ticket +1 +changed +title/),
  })
  expect(await run(`audit undo ${calls[1]}`)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Reversed 1 change.'),
  })
  expect(JSON.parse((await run('audit as-of ticket 1 0s --json')).stdout).title).toContain('second')
})

test('list does not take a failed call for a denied one, whatever its arguments hold', async () => {
  const args = { object: 'ticket', id: 2, changes: { verdict: 'deny' } }
  const engine = await createEngine({ databaseUrl: database.url, schemaDir: cwd, log: 'silent' })
  const { callId } = await engine.tools.executor.execute('update_record', args, { subject: admin })
  await engine.close()
  expect(
    JSON.parse((await run('audit list --outcome failed --tool update_record --json')).stdout),
  ).toMatchObject([{ callId, meta: { outcome: 'failed', args } }])
  expect(JSON.parse((await run('audit list --outcome denied --json')).stdout)).toEqual([])
})

test('a checkpoint outlives redact and prune, and verify exits with 1 after an edit', async () => {
  const checkpoint = (await run('audit checkpoint')).stdout.trim()
  expect((await run('audit redact ticket 1')).stdout).toContain('Redacted 7 events')
  const exported = (await run('audit export')).stdout
  expect(exported).not.toContain('second')
  const events = exported
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  expect(events.at(-1)).toMatchObject({ action: 'audit.redact', actorId: 'cli:op' })
  expect((await run(`audit prune --before ${events[1].ts}`)).stdout).toBe('Deleted 1 event.\n')
  expect(await run(`audit verify --checkpoint ${checkpoint}`)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^OK/),
  })

  const db = await open(database.url)
  await db.query(`UPDATE weavekit_audit SET actor_id = 'other' WHERE id = 3`)
  await db.close()
  expect(await run('audit verify')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Events 2 to \d+: at least one was edited/),
  })
})
