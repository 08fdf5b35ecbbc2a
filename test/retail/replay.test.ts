import { spawnSync } from 'node:child_process'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { afterAll, expect, test } from 'vitest'
import { createTestDatabase, onPostgres } from '../support/database.ts'
import { NODE_FLAGS } from '../support/node-flags.ts'
import { shop, tasks } from './shop.ts'

const script = fileURLToPath(new URL('../../examples/retail/replay.mjs', import.meta.url))
const folder = mkdtempSync(join(tmpdir(), 'toolweave-retail-test-'))
for (const [name, documents] of Object.entries(shop)) {
  writeFileSync(join(folder, `${name}.json`), `\uFEFF${JSON.stringify(documents)}`)
}
// One database for every run, since the replay must be repeatable.
const database = onPostgres ? await createTestDatabase() : undefined

afterAll(async () => {
  rmSync(folder, { recursive: true })
  await database?.drop()
})

function replay(list) {
  const file = join(folder, 'tasks.jsonl')
  writeFileSync(file, list.map((task) => `${JSON.stringify(task)}\r\n`).join(''))
  const env = { ...process.env, DATABASE_URL: database?.url ?? '' }
  return spawnSync(process.execPath, [...NODE_FLAGS, script, folder, file], {
    env,
    encoding: 'utf8',
    timeout: 100_000,
  })
}

test('every tool keeps its rules, and every run is undone', () => {
  const { stdout, stderr, status } = replay(tasks)
  expect(stdout + stderr).toMatch(new RegExp(`\n${tasks.length} passed, 0 failed\n$`))
  expect(status).toBe(0)
})

test('a wrong verdict, a missing change and an unexpected one each fail their task', () => {
  const [addresses] = tasks
  const { stdout, status } = replay([
    { ...addresses, calls: addresses.calls.map((call) => ({ ...call, ok: false })) },
    { ...addresses, calls: addresses.calls.slice(1) },
    { ...addresses, changed: { ...addresses.changed, orders: {} } },
    addresses,
  ])
  expect(stdout).toContain('modify_user_address: expected a refusal, got success')
  expect(stdout).toMatch(/users ann address: expected \{.*found no change/)
  expect(stdout).toContain('orders #P address: expected no change')
  expect(stdout).toMatch(/\n1 passed, 3 failed\n$/)
  expect(status).toBe(1)
})

test('a malformed or empty list of tasks is an error', () => {
  expect(replay([tasks[0], { task: 1 }])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('line 2'),
  })
  expect(replay([])).toMatchObject({ status: 1, stderr: expect.stringContaining('holds no task') })
})
