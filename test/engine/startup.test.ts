import http from 'node:http'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { admin, objects, rows, sql, tool } from '../support/shop.ts'

let app
beforeAll(async () => {
  app = await startEngine({ sql, objects })
  await app.db.script(rows)
})
afterAll(() => app.close())

const decide = () => ({ allow: true })
const withPolicies = (...policies) => app.another({ tools: { guardrails: { policies } } })

test('every bad policy is named at once', async () => {
  const { problems } = await withPolicies(
    { name: 'a', deside: decide },
    { name: 'b', match: { objects: ['invoice'] }, decide },
    { name: 'c', match: { tools: ['delete_recrod'] }, decide },
    { name: 'c', decide },
  ).catch((error) => error)
  expect(problems.map(({ place }) => place)).toEqual([
    'policy "a", deside',
    'policy "a"',
    'policy "b", match.objects',
    'policy "c", name',
    'policy "c", match.tools',
  ])
  expect(problems.at(-1).fix).toContain('delete_record')
})

test('a start-up that fails at its last step leaves no job worker running', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
  onTestFinished(() => void vi.useRealTimers())
  vi.spyOn(http, 'createServer').mockImplementationOnce(() => {
    expect(vi.getTimerCount()).toBeGreaterThan(0)
    throw new Error('No server')
  })
  await expect(app.another({ tools: { jobs: { mail() {} } } })).rejects.toThrow('No server')
  expect(vi.getTimerCount()).toBe(0)
})

test('a policy on an unknown object fails start-up', async () => {
  await expect(withPolicies({ name: 'a', match: { objects: ['invoices'] }, review: decide })).rejects.toThrow(
    '"invoice"',
  )
})

test('a policy may name a tool that the host registers, but the engine does not start without it', async () => {
  const engine = await withPolicies({ name: 'a', match: { tools: ['close_books'] }, decide })
  const call = () => engine.tools.executor.execute('ping', {}, { subject: admin })
  await expect(call()).rejects.toThrow('close_books')
  engine.tools.registerAdditionalTools([tool('close_books', () => 1)])
  expect((await call()).isError).toBeUndefined()
  expect(() => engine.tools.registerAdditionalTools([tool('late', () => 1)])).toThrow('started')
})

test("a name in a grant's through that no tool has by the first call is logged", async () => {
  const warnings = []
  const log = { debug() {}, info() {}, error() {}, warn: (fields) => warnings.push(fields) }
  const engine = await app.another({ log })
  engine.tools.registerAdditionalTools([tool('refund', () => 1)])
  await engine.tools.executor.execute('ping', {}, { subject: admin })
  const unknown = warnings.filter(({ place }) => place?.endsWith('.through')).map(({ message }) => message)
  expect(new Set(unknown)).toEqual(new Set(['There is no tool "refund_now".']))
})

test.each(['get_order', 'list_objects', 'undo_changes', 'Refund', 'mcp.tool'])(
  'the name %s is refused',
  async (name) => {
    const engine = await app.another()
    expect(() => engine.tools.registerAdditionalTools([tool(name, () => 1)])).toThrow(name)
  },
)

test("a project's ping replaces ours, once", async () => {
  const engine = await app.another()
  engine.tools.registerAdditionalTools([tool('ping', () => 'mine')])
  expect(() => engine.tools.registerAdditionalTools([tool('ping', () => 'again')])).toThrow('duplicate')
  expect((await engine.tools.executor.execute('ping', {}, { subject: admin })).content[0].text).toBe('"mine"')
})

test('a bad where is a start-up problem, with its place', async () => {
  const permissions = {
    a: { read: { where: { nmae: 'x' } } },
    b: [{ read: { where: { name: { $subject: 'email' } } } }],
  }
  const { problems } = await startEngine({ objects: [{ ...objects[0], permissions }] }).catch(
    (error) => error,
  )
  expect(problems).toMatchObject([
    { place: 'permissions.a.read.where', fix: 'Did you mean "name"?' },
    { place: 'permissions.b[0].read.where', fix: expect.stringContaining('attributes') },
  ])
})

test('a foreign key that is added while the engine runs is followed', async () => {
  await app.db.script(
    'CREATE TABLE memo (line_id int REFERENCES line ON DELETE CASCADE); INSERT INTO memo VALUES (1)',
  )
  const preview = () => app.call(admin, 'delete_record', { object: 'line', id: 1, dry_run: true })
  await expect.poll(async () => (await preview()).changes.length, { timeout: 60_000, interval: 500 }).toBe(2)
})
