import { afterAll, beforeEach, describe, expect, test } from 'vitest'
import { z } from 'zod'
import { as, bodyOf, startEngine } from '../support/engine.ts'

const ann = as('ann', 'staff')
const boss = as('boss', 'admin')
const everything = { read: 'all', create: true, update: true, delete: true, undo: true }

const ticket = {
  name: 'ticket',
  fields: [
    { name: 'id', type: 'integer', primary: true },
    { name: 'title', type: 'string' },
    { name: 'amount', type: 'decimal' },
    { name: 'editor', type: 'string' },
  ],
  permissions: {
    admin: everything,
    staff: { read: 'all', create: true, update: ['title', 'amount'], delete: true },
    guest: { read: 'all', update: ['title'] },
  },
}

const note = {
  name: 'note',
  fields: [
    { name: 'id', type: 'string', primary: true },
    { name: 'author', type: 'string', ownership: true },
  ],
  permissions: { admin: everything, staff: { read: 'own', create: true } },
}

const TICKET_HOOKS = `
export function beforeCreate(ctx) {
  if (ctx.data.title === 'refused') ctx.refuse('Not that title.', 'Choose another.')
  return { title: ctx.data.title.trim() }
}
export async function beforeUpdate({ id, data, subject, dataAccess }) {
  data.editor = subject.id
  if (Number(data.amount) > 100) data.amount = '100.00'
  if (data.title === 'bug') data.secret.detail
  while (data.title === 'spin');
  if (data.title === 'loop') await dataAccess.update('ticket', id, data)
  if (data.title === 'count') data.title = 'notes: ' + (await dataAccess.find('note')).rows.length
  if (data.title === 'as another') await dataAccess.find('note', {}, { subject: { id: 'boss', roles: ['admin'] } })
  if (data.title === 'caught') await dataAccess.delete('note', 'x').catch(({ code }) => { data.title = code })
  if (data.title === 'swallowed') {
    await dataAccess.create('note', { id: 'twice' })
    await dataAccess.create('note', { id: 'twice' }).catch(() => {})
  }
}
export async function afterUpdate({ before, after, dataAccess }) {
  if (after.title.startsWith('log')) await dataAccess.create('note', { id: before.title + ' > ' + after.title })
  if (after.title === 'log, then refuse') throw new Error('Too late.')
}
export function beforeDelete({ before, refuse }) {
  if (before.title === 'kept') refuse('It is kept.')
}
export const afterDelete = ({ id, dataAccess }) => dataAccess.create('note', { id: 'deleted ' + id })
`

const retitle = {
  name: 'retitle',
  description: 'Sets the title of ticket 1.',
  pure: true,
  inputSchema: z.object({ title: z.string() }),
  handler: ({ title }, { dataAccess }) => dataAccess.update('ticket', 1, { title }),
}

const holdAmounts = {
  name: 'hold-amounts',
  review: ({ changes }) =>
    changes.some(({ operation, after }) => operation === 'update' && after.amount === '100.00')
      ? { allow: false, requireApproval: true }
      : { allow: true },
}

const setup = {
  objects: [ticket, note],
  files: { 'objects/ticket/server.js': TICKET_HOOKS },
  tools: [retitle],
}
const config = {
  auth: { source: { 'sk-ann': ann } },
  subsystems: { script: { enabled: true, timeoutMs: 30_000 } },
}
const { engine, another, call, sql, listen, close } = await startEngine({ ...setup, config })
afterAll(close)

beforeEach(async () => {
  await sql('TRUNCATE ticket, note')
  await sql(`INSERT INTO ticket (id, title) VALUES (1, 'first')`)
})

const update = (changes, subject = ann, more = {}) =>
  call(subject, 'update_record', { object: 'ticket', id: 1, changes, ...more })
const column = async (query) => (await sql(query)).map((row) => Object.values(row)[0])
const titles = () => column('SELECT title FROM ticket ORDER BY id')
const notes = () => column('SELECT id FROM note ORDER BY id')

async function send(method, path, body) {
  const headers = {
    authorization: 'Bearer sk-ann',
    'content-type': 'application/json',
    accept: 'application/json, text/event-stream',
  }
  await (await fetch(`${await listen()}${path}`, { method, headers, body: JSON.stringify(body) })).text()
}

describe('every write path runs hooks', () => {
  const args = { object: 'ticket', id: 1, changes: { title: 'log' } }
  const paths = {
    MCP: () =>
      send('POST', '/mcp', {
        jsonrpc: '2.0',
        id: 1,
        method: 'tools/call',
        params: { name: 'update_record', arguments: args },
      }),
    REST: () => send('PATCH', '/api/objects/ticket/1', args.changes),
    'a host call': () => update(args.changes),
    'a batch': () => call(ann, 'batch_records', { operations: [{ op: 'update', ...args }] }),
    'a custom tool': () => call(ann, 'retitle', args.changes),
    'engine.dataAccess': () => engine.dataAccess.update('ticket', 1, args.changes, { subject: ann }),
  }
  test.each(Object.entries(paths))('%s', async (_name, write) => {
    await write()
    expect([await column('SELECT editor FROM ticket'), await notes()]).toEqual([['ann'], ['first > log']])
  })
})

test('create and delete hooks change values, refuse, and write other rows', async () => {
  const create = (id, title) => call(ann, 'create_record', { object: 'ticket', data: { id, title } })
  const remove = (id) => call(ann, 'delete_record', { object: 'ticket', id })
  expect(await create(2, ' kept ')).toMatchObject({ title: 'kept' })
  expect((await create(3, 'refused')).error).toMatchObject({
    code: 'hook.refused',
    message: 'Not that title.',
    hint: 'Choose another.',
  })
  expect((await remove(2)).error).toMatchObject({ code: 'hook.refused', message: 'It is kept.' })
  expect(await remove(1)).toEqual({ deleted: true })
  expect([await titles(), await notes()]).toEqual([['kept'], ['deleted 1']])
})

test.each([
  ['log, then refuse', ann, 'hook.refused'],
  ['bug', ann, 'hook.failed'],
  ['loop', boss, 'hook.failed'],
  ['as another', ann, 'data.forbidden'],
  ['log', as('gus', 'guest'), 'data.unknownObject'],
  ['swallowed', ann, 'data.duplicate'],
])('"%s" by %o is %s, and nothing is written', async (title, subject, code) => {
  const { error } = await update({ title }, subject)
  expect(error.code).toBe(code)
  expect(JSON.stringify(error)).not.toMatch(/detail|server\.js/)
  expect([await titles(), await notes()]).toEqual([['first'], []])
})

test("a hook reads only the subject's rows, and may handle a refusal", async () => {
  await sql(`INSERT INTO note (id, author) VALUES ('a', 'ann'), ('b', 'bob')`)
  expect(await update({ title: 'count' })).toMatchObject({ title: 'notes: 1' })
  expect(await update({ title: 'caught' })).toMatchObject({ title: 'data.forbidden' })
})

test("a hook's writes are previewed, audited with the call, and undone with it", async () => {
  const { changes } = await update({ title: 'log' }, ann, { dry_run: true })
  expect(changes.map(({ object }) => object)).toEqual(['ticket', 'note'])
  expect(await notes()).toEqual([])

  const { callId } = await engine.tools.executor.execute(retitle.name, { title: 'log' }, { subject: ann })
  const { rows } = await engine.audit.query({ callId, kind: 'row' })
  expect(rows).toMatchObject([
    { action: 'create', object: 'note', subjectId: 'ann' },
    { action: 'update', object: 'ticket', after: { editor: 'ann' } },
  ])

  expect((await call(boss, 'undo_changes', { call_id: callId })).changes).toHaveLength(2)
  expect([await column('SELECT editor FROM ticket'), await titles(), await notes()]).toEqual([
    [null],
    ['first'],
    [],
  ])
})

test('an approver is shown the amount that the hook will store', async () => {
  const { executor } = (await another({ tools: { guardrails: { policies: [holdAmounts] } } })).tools
  const args = { object: 'ticket', id: 1, changes: { amount: '250' } }
  const attempt = async () => bodyOf(await executor.execute('update_record', args, { subject: ann }))
  const { approvalKey } = (await attempt()).error
  expect(JSON.stringify(await executor.approvals.query({ status: 'pending' }))).toContain('"amount":"100.00"')
  await executor.approvals.approve(approvalKey, 'boss')
  expect(await attempt()).toMatchObject({ amount: '100.00' })
})

test('a batch runs the hook for each of 1,000 rows, and one refusal stops them all', async () => {
  const batch = (last) => {
    const operations = Array.from({ length: 1_000 }, (_, n) => ({
      op: 'create',
      object: 'ticket',
      data: { id: n + 2, title: n === 999 ? last : ` ${n} ` },
    }))
    return call(ann, 'batch_records', { operations })
  }
  expect((await batch('refused')).error.code).toBe('hook.refused')
  expect(await titles()).toEqual(['first'])
  await batch(' 999 ')
  expect(await titles()).toEqual(['first', ...Array.from({ length: 1_000 }, (_, n) => `${n}`)])
})

test("concurrent calls' hooks each act as their own subject", async () => {
  await sql(`INSERT INTO ticket (id, title) SELECT n, n FROM generate_series(2, 13) n`)
  const ids = Array.from({ length: 12 }, (_, n) => n + 2)
  await Promise.all(ids.map((id) => update({ title: 'log' }, as(`user ${id}`, 'staff'), { id })))
  expect(await column(`SELECT id || ' by ' || author FROM note`)).toEqual(
    expect.arrayContaining(ids.map((id) => `${id} > log by user ${id}`)),
  )
})

test('a hook that runs out of time leaves its row unlocked', async () => {
  const { dataAccess } = await another({ subsystems: { script: { enabled: true, timeoutMs: 500 } } })
  const spin = dataAccess.update('ticket', 1, { title: 'spin' }, { subject: ann })
  await expect(spin).rejects.toMatchObject({ code: 'hook.failed' })
  expect(await update({ title: 'next' })).toMatchObject({ title: 'next' })
})

test('hooks do not run until scripts are enabled', async () => {
  const { dataAccess } = await another({ subsystems: {} })
  expect(await dataAccess.update('ticket', 1, { title: 'log' }, { subject: ann })).toMatchObject({
    editor: null,
  })
})

test('a mistake in a hook file stops start-up', async () => {
  const files = { 'objects/ticket/server.js': '\nexport function beforeSave() {}' }
  await expect(startEngine({ ...setup, files, config })).rejects.toThrow(/server\.js \(line 2\).*beforeSave/)
})
