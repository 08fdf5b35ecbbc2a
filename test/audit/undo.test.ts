import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { as, startEngine } from '../support/engine.ts'
import { admin, alice, bob, dump, manager, openShop } from './shop.ts'

let shop
let original

const policies = [
  {
    name: 'juniors-ask',
    match: { tools: ['undo_changes'] },
    decide: ({ subject }) =>
      subject.id === 'junior' ? { allow: false, requireApproval: true } : { allow: true },
  },
]

beforeAll(async () => {
  shop = await openShop({ policies, limits: { changedRows: 40 } })
})
afterAll(() => shop.close())
beforeEach(async () => {
  await shop.reset()
  original = await shop.dump()
})

const undo = (request, subject = manager) => shop.audit.undo(request, { subject })
const create = (object, data, options = {}) => shop.run(admin, 'create_record', { object, data }, options)
const remove = (object, id, options = {}) => shop.run(admin, 'delete_record', { object, id }, options)

/** The undo is refused, and changes nothing. */
async function refusal(request, subject = manager) {
  const before = await shop.dump()
  const error = await undo(request, subject).then(
    () => expect.unreachable('The undo succeeded.'),
    (refused) => refused.toBody(),
  )
  expect(await shop.dump()).toEqual(before)
  return error
}

describe('what an undo reverses', () => {
  test('an update: only the fields that were written', async () => {
    const callId = await shop.update(alice, 'customer', 1, { name: 'Adele' })
    await shop.update(admin, 'customer', 1, { salary: '5' })
    const { changes } = await undo({ callId })
    expect(changes).toMatchObject([
      { operation: 'update', id: 1, before: { name: 'Adele' }, after: { name: 'Ada', salary: '5.00' } },
    ])
    expect(changes[0].after.updated_at).toBe(changes[0].before.updated_at)
  })

  test('a delete with its cascades, and then that undo, again and again', async () => {
    const first = await remove('customer', 1)
    const deleted = await shop.dump()
    let callId = first
    for (const state of [original, deleted, original, deleted]) {
      callId = (await undo({ callId })).callId
      expect(await shop.dump()).toEqual(state)
      if (state === original) expect((await refusal({ callId: first })).code).toBe('replay.alreadyUndone')
    }
    const { callId: undoneBy } = await undo({ callId: first })
    expect(await shop.dump()).toEqual(original)
    expect((await shop.audit.query({ callId: first, kind: 'call' })).rows[0].meta.undoneBy).toBe(undoneBy)
  })

  test('a run, whose updates of one row fold into one', async () => {
    const run = { runId: 'r1' }
    await create('invoice', { id: 30, customer_id: 2, total: '1' }, run)
    await create('line', { invoice_id: 30, position: 1 }, run)
    for (const total of ['5', '6', '7']) await shop.update(admin, 'invoice', 10, { total }, run)
    await remove('invoice', 20, run)
    const { changes } = await undo(run)
    expect(await shop.dump()).toEqual(original)
    expect(changes.filter(({ operation }) => operation === 'update')).toMatchObject([
      { before: { total: '7.00' }, after: { total: '100.00' } },
    ])
  })

  test('a run that swapped unique values', async () => {
    const run = { runId: 'swap' }
    await shop.update(admin, 'customer', 1, { email: 'spare' }, run)
    await shop.update(admin, 'customer', 2, { email: 'ada@example.com' }, run)
    await shop.update(admin, 'customer', 1, { email: 'bo@example.com' }, run)
    await undo(run)
    expect(await shop.dump()).toEqual(original)
  })

  test('the rest of a run that has undone part of itself', async () => {
    const options = { runId: 'r2', subject: admin }
    await shop.update(admin, 'invoice', 10, { total: '1' }, options)
    await shop.audit.undo({ callId: await remove('invoice', 20, options) }, options)
    await shop.audit.undo({ runId: 'r2' }, options)
    expect(await shop.dump()).toEqual(original)
    expect((await refusal({ runId: 'r2' })).code).toBe('replay.alreadyUndone')
  })

  test("an actor's calls between two times, and no others", async () => {
    const bot = { actor: { key: 'bot' } }
    await shop.update(admin, 'invoice', 10, { total: '1' }, bot)
    const from = await shop.now()
    await shop.update(admin, 'invoice', 10, { total: '2' }, bot)
    await shop.update(admin, 'invoice', 20, { total: '3' })
    const to = await shop.now()
    await shop.update(admin, 'customer', 1, { name: 'Later' }, bot)
    expect((await undo({ actor: 'bot', from, to })).changes).toMatchObject([
      { id: 10, after: { total: '1.00' } },
    ])
  })

  test('a write by the host, outside any call', async () => {
    await shop.engine.dataAccess.update('invoice', 10, { total: '1' }, { subject: admin })
    await undo({ callId: (await shop.audit.history('invoice', 10)).rows[0].callId })
    expect(await shop.dump()).toEqual(original)
  })
})

describe('an undo is a governed call', () => {
  test('a dry run shows the changes, and leaves the call undoable', async () => {
    const callId = await remove('invoice', 10)
    const deleted = await shop.dump()
    const preview = await undo({ callId, dryRun: true })
    expect(preview).toMatchObject({ dryRun: true, verdict: 'allow' })
    expect(await shop.dump()).toEqual(deleted)
    expect((await undo({ callId })).changes).toEqual(preview.changes)
  })

  test('a misspelt dryRun is refused, and a bare id names a call', async () => {
    const callId = await remove('customer', 1)
    expect((await refusal({ callId, dryrun: true })).code).toBe('tool.invalidArguments')
    await undo(callId)
    expect(await shop.dump()).toEqual(original)
  })

  test('a policy can hold it for approval', async () => {
    const callId = await remove('invoice', 10)
    const junior = as('junior', 'manager')
    const { code, approvalKey } = await refusal({ callId }, junior)
    expect(code).toBe('mcp.approval.pending')
    await shop.engine.tools.executor.approvals.approve(approvalKey, 'root')
    await undo({ callId }, junior)
    expect(await shop.dump()).toEqual(original)
  })

  test('of several at once, one runs', async () => {
    const callId = await remove('customer', 1)
    const outcomes = await Promise.allSettled([1, 2, 3, 4].map(() => undo({ callId })))
    expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(1)
    expect(await shop.dump()).toEqual(original)
  })

  test('without "undo", it takes the grants for the reverse writes', async () => {
    await undo({ callId: await shop.update(admin, 'customer', 1, { name: 'X' }) }, alice)
    expect(await shop.dump()).toEqual(original)
    const refused = [
      [await shop.update(admin, 'customer', 1, { salary: '1' }), alice, 'data.forbidden'],
      [await shop.run(alice, 'discount', { invoice: 10, total: '1' }), alice, 'data.forbidden'],
      [await shop.update(admin, 'customer', 1, { name: 'Y' }), bob, 'replay.notFound'],
      [await remove('customer', 2), bob, 'data.forbidden'],
    ]
    for (const [callId, subject, code] of refused)
      expect((await refusal({ callId }, subject)).code).toBe(code)
  })

  test("a row that has left the subject's scope cannot be taken back", async () => {
    const callId = await shop.update(alice, 'customer', 1, { name: 'X' })
    await shop.update(admin, 'customer', 1, { owner_id: 'bob', name: 'Y' })
    const error = await refusal({ callId }, alice)
    expect(error.code).toBe('data.forbidden')
    expect(error.conflicts).toBeUndefined()
  })

  test("another tenant's call does not exist", async () => {
    const callId = await shop.run({ ...admin, tenantId: 'a' }, 'create_record', {
      object: 'note',
      data: { id: 1 },
    })
    for (const tenantId of ['b', undefined]) {
      expect((await refusal({ callId }, { ...manager, tenantId })).code).toBe('replay.notFound')
    }
    await undo({ callId }, { ...manager, tenantId: 'a' })
    expect(await shop.dump()).toEqual(original)
  })
})

describe('conflicts', () => {
  test('all are listed, by row and field', async () => {
    const run = { runId: 'r' }
    await shop.update(admin, 'customer', 1, { name: 'X', salary: '1' }, run)
    await shop.update(admin, 'invoice', 10, { total: '1' }, run)
    await shop.update(admin, 'invoice', 20, { total: '2' }, run)
    await shop.db.script(`UPDATE customer SET salary = 2 WHERE id = 1; DELETE FROM invoice WHERE id = 20`)
    expect(await refusal(run)).toMatchObject({
      code: 'replay.conflict',
      conflicts: [
        { object: 'invoice', id: 20, reason: 'deleted' },
        { object: 'customer', id: 1, reason: 'changed', fields: ['salary'] },
      ],
    })
  })

  test("someone else's write between two of the run's", async () => {
    await shop.update(admin, 'invoice', 10, { total: '1' }, { runId: 'r' })
    await shop.update(admin, 'invoice', 10, { total: '2' })
    await shop.update(admin, 'invoice', 10, { total: '3' }, { runId: 'r' })
    expect((await refusal({ runId: 'r' })).conflicts).toMatchObject([{ id: 10, fields: ['total'] }])
  })

  const invoice = () => create('invoice', { id: 30, customer_id: 1 })
  test.each([
    ['changed', invoice, 'UPDATE invoice SET total = 5 WHERE id = 30', 30],
    ['referenced', invoice, 'INSERT INTO line VALUES (30, 1)', 30],
    ['referenced', invoice, 'INSERT INTO payment VALUES (1, 30)', 30],
    ['exists', () => remove('invoice', 10), 'INSERT INTO invoice VALUES (10)', 10],
    ['exists', () => remove('customer', 1), `UPDATE customer SET email = 'ada@example.com'`, 1],
    ['orphaned', () => remove('invoice', 10), 'DELETE FROM customer WHERE id = 1', 10],
  ])('%s: %$', async (reason, change, later, id) => {
    const callId = await change()
    await shop.sql(later)
    expect(await refusal({ callId })).toMatchObject({ code: 'replay.conflict', conflicts: [{ id, reason }] })
  })
})

describe('refusals', () => {
  test.each([
    [{ callId: 'nonsense' }, 'replay.notFound'],
    [{ callId: '00000000-0000-7000-8000-000000000000' }, 'replay.notFound'],
    [{ runId: 'unknown' }, 'replay.notFound'],
    [{}, 'request.invalid'],
    [{ callId: 'a', runId: 'b' }, 'request.invalid'],
    [{ actor: 'bot', from: '2026-01-01' }, 'request.invalid'],
    [{ actor: 'bot', from: 'noon', to: '2026-01-01' }, 'request.invalid'],
  ])('%j', async (request, code) => expect((await refusal(request)).code).toBe(code))

  test('a tool that is marked so, even when forced', async () => {
    const callId = await shop.run(admin, 'write_off', { invoice: 10, total: '0' })
    expect(await refusal({ callId, force: true })).toMatchObject({ code: 'replay.notUndoable' })
  })

  test('a call that enqueued a job, unless forced', async () => {
    const callId = await shop.run(admin, 'discount', { invoice: 10, total: '0', mail: true })
    expect(await refusal({ callId })).toMatchObject({ code: 'replay.notUndoable', forceable: true })
    expect((await undo({ callId, force: true })).warnings).toEqual([expect.stringContaining('mail')])
    expect(await shop.dump()).toEqual(original)
  })

  test('a value that the audit omits', async () => {
    const subject = { ...admin, tenantId: 'a' }
    await shop.run(subject, 'create_record', { object: 'note', data: { id: 1, secret: 's' } })
    await undo({ callId: await shop.update(subject, 'note', 1, { body: 'b' }) }, subject)
    const written = await shop.update(subject, 'note', 1, { secret: 't' })
    expect((await refusal({ callId: written }, subject)).code).toBe('replay.notUndoable')
    const deleted = await shop.run(subject, 'delete_record', { object: 'note', id: 1 })
    expect((await refusal({ callId: deleted }, subject)).code).toBe('replay.notUndoable')
  })

  test('more rows than one call may change', async () => {
    for (const invoice_id of [10, 20]) {
      const operations = Array.from({ length: 25 }, (_, n) => ({
        op: 'create',
        object: 'line',
        data: { invoice_id, position: n + 5 },
      }))
      await shop.run(admin, 'batch_records', { operations }, { runId: 'big' })
    }
    expect((await refusal({ runId: 'big' })).code).toBe('data.tooManyRows')
  })

  test('a call that may have been pruned in part', async () => {
    const callId = await remove('invoice', 10)
    await shop.sql(`UPDATE weavekit_audit SET ts = ts + interval '1 hour' WHERE object <> 'invoice'`)
    await shop.sql('SELECT pg_sleep(0.005)')
    expect(await shop.audit.prune({ before: await shop.now() })).toEqual({ events: 1 })
    expect((await refusal({ callId })).message).toContain('pruned')
  })

  test('with replay off, now or then', async () => {
    const off = await shop.another({ subsystems: { audit: { replay: false } } })
    const args = { object: 'invoice', id: 10, changes: { total: '1' } }
    const { callId } = await off.tools.executor.execute('update_record', args, { subject: admin })
    for (const attempt of [
      () => off.audit.undo({ callId }, { subject: admin }),
      () => off.audit.asOf('invoice', 10, new Date()),
    ]) {
      await expect(attempt()).rejects.toMatchObject({
        code: 'replay.disabled',
        message: expect.stringContaining('subsystems.audit.replay'),
      })
    }
    expect((await refusal({ callId })).code).toBe('replay.notUndoable')
  })
})

describe('harder schemas', () => {
  const sql = `
    CREATE TABLE dept (id integer PRIMARY KEY, code text UNIQUE, head_id integer);
    CREATE TABLE staff (
      id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, dept_id integer NOT NULL REFERENCES dept ON DELETE CASCADE,
      boss_id integer REFERENCES staff ON DELETE CASCADE, double integer GENERATED ALWAYS AS (id * 2) STORED);
    ALTER TABLE dept ADD FOREIGN KEY (head_id) REFERENCES staff ON DELETE SET NULL;
    CREATE TABLE desk (code text REFERENCES dept (code) ON UPDATE CASCADE ON DELETE SET NULL, floor integer);
    CREATE TABLE room (id integer PRIMARY KEY, code text DEFAULT 'B' REFERENCES dept (code) ON UPDATE CASCADE ON DELETE SET DEFAULT);
    CREATE TABLE page (id integer PRIMARY KEY, title text, version integer DEFAULT 0);
    CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.version = OLD.version + 1; RETURN NEW; END';
    CREATE TRIGGER bump BEFORE UPDATE ON page FOR EACH ROW EXECUTE FUNCTION bump();
    CREATE TABLE memo (id integer PRIMARY KEY, title text, saved_at timestamptz);
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.saved_at = clock_timestamp(); RETURN NEW; END';
    CREATE TRIGGER touch BEFORE INSERT ON memo FOR EACH ROW EXECUTE FUNCTION touch();
    CREATE TABLE reply (memo_id integer REFERENCES memo DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO dept VALUES (1, 'A'), (2, 'B'), (3, 'C');
    INSERT INTO staff (dept_id, boss_id) VALUES (1, 3), (1, 1), (1, 2), (2, 2);
    UPDATE dept SET head_id = 2 * id WHERE id < 3;
    INSERT INTO desk VALUES ('A', 1), ('A', 1), (NULL, 1);
    INSERT INTO room VALUES (1, 'A'), (2, 'C')`
  const object = (name, field) => ({
    name,
    fields: [
      { name: 'id', type: 'integer', primary: true },
      { name: field, type: 'string' },
    ],
    permissions: { admin: { read: 'all', create: true, update: true, delete: true, undo: true } },
  })
  let office
  const state = () => dump(office, ['dept', 'staff', 'desk', 'room', 'page'])
  const run = async (tool, args, runId?) => (await office.execute(admin, tool, args, { runId })).callId
  const undoIn = (request) => office.engine.audit.undo(request, { subject: admin })

  beforeAll(async () => {
    office = await startEngine({
      sql,
      objects: [object('dept', 'code'), object('page', 'title'), object('memo', 'title')],
    })
  })
  afterAll(() => office.close())

  test.each([
    ['tables and rows that refer to each other', 'delete_record', { object: 'dept', id: 1 }],
    ['ON UPDATE CASCADE', 'update_record', { object: 'dept', id: 3, changes: { code: 'Z' } }],
  ])('%s', async (_, tool, args) => {
    const before = await state()
    let callId = await run(tool, args)
    const after = await state()
    expect(after).not.toEqual(before)
    for (const expected of [before, after, before]) {
      callId = (await undoIn({ callId })).callId
      expect(await state()).toEqual(expected)
    }
  })

  test('what a trigger sets as a row is put back is no conflict, in that undo or a later one', async () => {
    const createAndDelete = async (id, runId?) => [
      await run('create_record', { object: 'memo', data: { id } }, runId),
      await run('delete_record', { object: 'memo', id }, runId),
    ]
    await createAndDelete(1, 'memos')
    await undoIn({ runId: 'memos' })
    for (const callId of (await createAndDelete(2)).reverse()) await undoIn({ callId })
    expect(await office.sql('SELECT * FROM memo WHERE id < 3')).toEqual([])
  })

  test('a deferred foreign key gives a conflict like any other', async () => {
    const callId = await run('create_record', { object: 'memo', data: { id: 3 } })
    await office.sql('INSERT INTO reply VALUES (3)')
    await expect(undoIn({ callId })).rejects.toMatchObject({
      code: 'replay.conflict',
      details: { conflicts: [{ object: 'memo', id: 3, reason: 'referenced' }] },
    })
  })

  test('what a trigger sets is neither reversed nor a conflict', async () => {
    const created = await run('create_record', { object: 'page', data: { id: 1, title: 'a' } })
    const { warnings } = await undoIn({
      callId: await run('update_record', { object: 'page', id: 1, changes: { title: 'b' } }),
    })
    expect(warnings).toEqual([expect.stringContaining('triggers')])
    expect(await office.sql('SELECT title, version FROM page')).toEqual([{ title: 'a', version: '2' }])
    await undoIn({ callId: created })
    expect(await office.sql('SELECT * FROM page')).toEqual([])
  })
})

describe('an ordinary role whose scope follows relations', () => {
  const sql = `
    CREATE TABLE team (id integer PRIMARY KEY, owner_id text, lead_id integer);
    CREATE TABLE member (id integer PRIMARY KEY, team_id integer REFERENCES team ON DELETE CASCADE);
    ALTER TABLE team ADD FOREIGN KEY (lead_id) REFERENCES member;
    CREATE TABLE shift (id integer PRIMARY KEY, member_id integer REFERENCES member ON DELETE CASCADE);
    INSERT INTO team VALUES (1, 'alice'), (2, 'alice'), (3, 'bob');
    INSERT INTO member VALUES (1, 1), (2, 2), (3, 3);
    INSERT INTO shift VALUES (1, 1), (2, 2)`
  const writes = { create: true, update: true, delete: true }
  const object = (name, read, ...fields) => ({
    name,
    fields: [{ name: 'id', type: 'integer', primary: true }, ...fields],
    permissions: { admin: { read: 'all', ...writes }, rep: { read, ...writes } },
  })
  const child = (name, target) =>
    object(name, { via: `${target}_id` }, { name: `${target}_id`, type: 'relation', target })
  const objects = [
    object('team', 'own', { name: 'owner_id', type: 'string', ownership: true }),
    child('member', 'team'),
    child('shift', 'member'),
  ]
  let app
  const state = () => dump(app, ['team', 'member', 'shift'])
  const undoAs = (subject, { callId }) => app.engine.audit.undo({ callId }, { subject })

  beforeAll(async () => {
    app = await startEngine({ sql, objects })
  })
  afterAll(() => app.close())

  test.each([
    ['team', 1],
    ['member', 2],
  ])('takes back deletes that began at a %s, though the tables refer to each other', async (name, id) => {
    const before = await state()
    const operations = [name, ...(name === 'team' ? [] : ['team'])].map((object) => ({
      op: 'delete',
      object,
      id,
    }))
    const call = await app.execute(alice, 'batch_records', { operations })
    expect(await state()).not.toEqual(before)
    await undoAs(alice, call)
    expect(await state()).toEqual(before)
  })

  test.each([
    [3, 'data.forbidden'],
    [2, undefined],
  ])('points a relation back only at a row that it may read: team %i', async (id, code) => {
    const call = await app.execute(admin, 'update_record', { object: 'member', id, changes: { team_id: 1 } })
    expect((await undoAs(alice, call).catch((error) => error)).code).toBe(code)
  })
})
