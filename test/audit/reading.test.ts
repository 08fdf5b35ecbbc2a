import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { selectEvents } from '../../src/audit/selection.ts'
import { as } from '../support/engine.ts'
import { admin, alice, bob, openShop } from './shop.ts'

let shop

/** Reads all events of the tenant, but only alice's customers, and never a salary. */
const auditor = as('alice', 'auditor')
const masked = as('masked', 'admin')

const policies = [
  {
    name: 'limits',
    decide({ subject, args }) {
      if (subject.id === 'masked') return { allow: true, mask: { email: '***' } }
      if (args.changes?.salary === '666')
        return { allow: false, reason: 'Not from 91001', errorCode: 'pay.frozen' }
      return args.total === '999' ? { allow: false, requireApproval: true } : { allow: true }
    },
  },
]

beforeAll(async () => {
  shop = await openShop({ policies })
})
afterAll(() => shop.close())
beforeEach(() => shop.reset())

const readerFor = (subject, scopes = ['records:read']) =>
  shop.audit.as({ subject, actor: { key: subject.id, id: subject.id, type: 'key' }, scopes })
const actions = ({ rows }) => rows.map(({ action }) => action)

describe('a host', () => {
  test('reads a call and its row, decoded by type', async () => {
    const callId = await shop.update(
      admin,
      'customer',
      1,
      { salary: '5' },
      { runId: 'r', actor: { key: 'app' } },
    )
    const origin = {
      callId,
      runId: 'r',
      actorId: 'app',
      subjectId: 'root',
      object: 'customer',
      objectId: '1',
      isError: false,
    }
    const { rows } = await shop.audit.query()
    expect(rows).toHaveLength(2)
    expect(rows.find(({ action }) => action === 'update')).toMatchObject({
      ...origin,
      changes: { salary: '5.00' },
      before: { id: 1, salary: '91001.00', internal: 'unlisted' },
      after: { id: 1, salary: '5.00' },
    })
    expect(rows.find(({ action }) => action !== 'update')).toMatchObject({
      ...origin,
      meta: { tool: 'update_record', outcome: 'allowed', args: { changes: { salary: '5' } } },
    })
  })

  test('filters by everything, and counts', async () => {
    await shop.run(
      alice,
      'discount',
      { invoice: 10, total: '1' },
      { action: 'nightly', actor: { key: 'bot' } },
    )
    const middle = await shop.now()
    await shop.call(bob, 'discount', { invoice: 20, total: '999' })
    await shop.call(admin, 'update_record', { object: 'customer', id: 1, changes: { salary: '666' } })
    await shop.call(admin, 'get_record', { object: 'customer', id: 9 })
    await shop.call(admin, 'search_records', { object: 'customer', filter: { name: 'a\0b' } })
    const cases = [
      [{ actor: 'bot' }, ['nightly', 'update']],
      [{ subject: 'bob' }, ['host.tool.discount']],
      [{ tool: 'discount' }, ['host.tool.discount', 'nightly']],
      [{ kind: 'row' }, ['update']],
      [{ object: 'invoice', objectId: 10 }, ['update']],
      [{ object: 'customer', objectId: '1' }, []],
      [{ object: 'customer', objectId: 1, kind: 'call' }, ['host.tool.update_record']],
      [{ outcome: 'allowed' }, ['nightly']],
      [{ outcome: 'held' }, ['host.tool.discount']],
      [{ outcome: 'denied' }, ['host.tool.update_record']],
      [{ outcome: 'failed' }, ['host.tool.search_records', 'host.tool.get_record']],
      [{ to: middle, kind: 'call' }, ['nightly']],
      [{ from: middle, tool: 'discount' }, ['host.tool.discount']],
      [{ callId: 'nonsense' }, []],
      [{ actor: 'a\0' }, []],
    ]
    for (const [filter, expected] of cases) {
      expect(actions(await shop.audit.query(filter)), JSON.stringify(filter)).toEqual(expected)
    }
    expect((await shop.audit.stats()).totals).toEqual({ allowed: 1, held: 1, denied: 1, failed: 2 })
    expect((await readerFor(bob).stats()).totals).toEqual({ allowed: 0, held: 1, denied: 0, failed: 0 })
  })

  test('pages through matches that lie far apart', async () => {
    const ids = [1e9, 1e9 + 1, 1e9 + 5_001, 1e9 + 5_002, 1e9 + 70_000, 1e9 + 300_000, 1e9 + 300_001]
    await shop.sql(`INSERT INTO weavekit_audit (id, call_id, actor_type, actor_id, action) OVERRIDING SYSTEM VALUE
      SELECT unnest(ARRAY[${ids}]), gen_random_uuid(), 'key', 'bot', 'x'`)
    for (const limit of [1, 2, 7]) {
      const seen = []
      let cursor
      do {
        const page = await shop.audit.query({ actor: 'bot', limit, cursor })
        expect(page.rows).not.toEqual([])
        seen.push(...page.rows.map(({ id }) => Number(id)))
        cursor = page.nextCursor
      } while (cursor)
      expect(seen).toEqual(ids.toReversed())
    }
  })

  test.each([
    [{ limit: 0 }, 'request.invalid'],
    [{ limit: 1001 }, 'limit.exceeded'],
    [{ cursor: '1 OR true' }, 'request.invalid'],
    [{ from: 'last week' }, 'request.invalid'],
    [{ outcome: "x'" }, 'request.invalid'],
    [{ actorId: 'bot' }, 'request.invalid'],
    [{ object: 'invoice', objectId: 'ten' }, 'request.invalid'],
  ])('is refused %j', (query, code) => expect(shop.audit.query(query)).rejects.toMatchObject({ code }))

  test('finds a record by any form of its id', async () => {
    await shop.update(admin, 'line', { invoice_id: 10, position: 2 }, { item: 'card' })
    for (const id of [{ position: 2, invoice_id: 10 }, '["10","2"]', '{"invoice_id":10,"position":"2"}']) {
      expect((await shop.audit.history('line', id)).rows).toMatchObject([{ before: { item: 'paper' } }])
    }
    await expect(shop.audit.history('lines', 1)).rejects.toMatchObject({ hint: 'Did you mean "line"?' })
  })

  test('sees a record as it was', async () => {
    const start = await shop.now()
    await shop.update(admin, 'invoice', 10, { total: '1' })
    await shop.run(admin, 'delete_record', { object: 'invoice', id: 10 })
    await shop.run(admin, 'create_record', { object: 'invoice', data: { id: 30 } })
    const [deleted, updated] = (await shop.audit.history('invoice', 10)).rows
    expect(await shop.audit.asOf('invoice', 10, start)).toEqual({ id: 10, customer_id: 1, total: '100.00' })
    expect(await shop.audit.asOf('invoice', 10, updated.ts)).toMatchObject({ total: '1.00' })
    expect(await shop.audit.asOf('invoice', 10, deleted.ts)).toBeNull()
    expect(await shop.audit.asOf('invoice', 30, start)).toBeNull()
    expect(await shop.audit.asOf('invoice', 20, start)).toMatchObject({ total: '200.00' })
  })
})

describe('a reader', () => {
  test('is not shown the history of a row or a field that they may not see', async () => {
    await shop.update(admin, 'customer', 1, { name: 'Adele', salary: '93003' })
    await shop.update(admin, 'customer', 2, { name: 'Boris' })
    await shop.run(bob, 'discount', { invoice: 20, total: '94004' })
    await shop.call(bob, 'discount', { invoice: 20, total: '999' })
    await shop.call(admin, 'update_record', { object: 'customer', id: 1, changes: { salary: '666' } })
    await shop.call(admin, 'search_records', { object: 'invoice', filter: { 'customer_id.salary': '95005' } })
    const operations = [{ op: 'update', object: 'customer', id: 1, changes: { salary: '96006' } }]
    await shop.run(admin, 'batch_records', { operations })

    const reader = readerFor(auditor)
    const { rows } = await reader.query()
    expect(rows.filter(({ meta }) => meta?.tool)).toHaveLength(7)
    const values = rows.map(({ objectId, changes, before, after, meta }) => [
      objectId,
      changes,
      before,
      after,
      meta?.args,
      meta?.verdicts,
    ])
    const text = JSON.stringify(values, (key, value) => (key === 'updated_at' ? undefined : value))
    expect(text).not.toMatch(/salary|9\d00\d|999|666|Bo|unlisted|"2"|20/)
    expect(rows.at(-2).meta.args).toEqual({ object: 'customer', id: 1, changes: { name: 'Adele' } })
    expect((await reader.history('customer', 1)).rows[1]).toMatchObject({
      before: { name: 'Ada' },
      changes: { name: 'Adele' },
    })
    expect(await reader.asOf('customer', 1, new Date())).not.toHaveProperty('salary')

    expect(await reader.asOf('customer', 2, new Date())).toBeNull()
    expect(await reader.history('customer', 2)).toEqual({ rows: [] })
    expect(await reader.query({ object: 'customer', objectId: 2, kind: 'call' })).toEqual({ rows: [] })
    await expect(reader.history('note', 1)).rejects.toMatchObject({ code: 'data.unknownObject' })
  })

  test('gets a cursor only where more can be shown', async () => {
    for (const id of [2, 2, 1, 2, 2, 2, 1, 2]) await shop.update(admin, 'customer', id, { name: 'X' })
    const query = (cursor?) => readerFor(auditor).query({ kind: 'row', limit: 1, cursor })
    const first = await query()
    expect(first.nextCursor).toBe(first.rows[0].id)
    expect(await query(first.nextCursor)).toEqual({ rows: [expect.objectContaining({ objectId: '1' })] })
  })

  test('sees only the key of a row that has left their scope', async () => {
    await shop.update(admin, 'customer', 1, { owner_id: 'bob', name: 'Boris' })
    const { rows } = await readerFor(auditor).query()
    expect(rows.find(({ action }) => action === 'update')).toMatchObject({ before: { name: 'Ada' } })
    expect(JSON.stringify(rows)).not.toContain('Boris')
  })

  test('keeps the history of rows whose parents were deleted', async () => {
    for (const id of [1, 2]) await shop.run(admin, 'delete_record', { object: 'customer', id })
    const reader = readerFor(auditor)
    expect((await reader.history('line', [10, 1])).rows).toMatchObject([
      { before: { item: 'ink' }, meta: { cascade: true } },
    ])
    expect((await reader.history('line', [20, 1])).rows).toEqual([])
    expect((await reader.query({ object: 'public.invoice_tag' })).rows).toMatchObject([
      { before: null },
      { before: null },
    ])
  })

  test('is confined to their rows with replay off too', async () => {
    const off = await shop.another({ subsystems: { audit: { replay: false } } })
    for (const id of [1, 2])
      await off.dataAccess.update('customer', id, { name: 'X', salary: '1' }, { subject: admin })
    const { rows } = await readerFor(auditor).query()
    expect(rows).toMatchObject([{ objectId: '1', before: null, changes: { name: 'X' } }])
    expect(rows[0].changes).not.toHaveProperty('salary')
  })

  test('without a reader role sees only their own events, inside a call too', async () => {
    const callId = await shop.update(alice, 'customer', 1, { name: 'Adele' })
    await shop.update(admin, 'customer', 1, { name: 'Other' })
    const own = await readerFor(alice).query()
    expect(own.rows.map((event) => event.callId)).toEqual([callId, callId])
    expect(await readerFor(alice).query({ subject: 'root' })).toEqual({ rows: [] })
    expect(await shop.call(alice, 'my_calls')).toEqual(own)
    await expect(readerFor(alice).asOf('customer', 1, new Date())).rejects.toMatchObject({
      code: 'auth.forbidden',
    })
  })

  test.each([
    ['with', 'true'],
    ['without', "action = 'create'"],
  ])('finds their few events among many out of scope, %s snapshots', async (_, keepsSnapshots) => {
    await shop.run(admin, 'create_record', { object: 'invoice', data: { id: 11, customer_id: 1 } })
    await shop.update(admin, 'line', { invoice_id: 10, position: 1 }, { item: 'x' })
    await shop.run(admin, 'create_record', { object: 'line', data: { invoice_id: 11, position: 1 } })
    await shop.run(admin, 'delete_record', { object: 'invoice', id: 11 })
    await shop.update(admin, 'customer', 1, { name: 'Adele' })
    const operations = Array.from({ length: 20 }, (_, n) => [
      { op: 'update', object: 'customer', id: 2, changes: { name: `${n}` } },
      { op: 'update', object: 'invoice', id: 20, changes: { total: `${n}` } },
      { op: 'update', object: 'line', id: { invoice_id: 20, position: 1 }, changes: { item: `${n}` } },
    ]).flat()
    await shop.sql(`UPDATE weavekit_audit SET before = NULL, after = NULL WHERE NOT (${keepsSnapshots})`)
    const expected = (await readerFor(auditor).query({ kind: 'row' })).rows
    expect(expected).toHaveLength(keepsSnapshots === 'true' ? 6 : 3)
    await shop.run(admin, 'batch_records', { operations })
    await shop.sql(`UPDATE weavekit_audit SET before = NULL, after = NULL WHERE NOT (${keepsSnapshots})`)
    expect((await readerFor(auditor).query({ kind: 'row', limit: 6 })).rows).toEqual(expected)
  })

  test('sees that they wrote a row of which nothing more is known', async () => {
    await shop.update(alice, 'customer', 1, { name: 'Adele' })
    await shop.db.script('DELETE FROM customer; UPDATE weavekit_audit SET before = NULL, after = NULL')
    const { rows } = await readerFor(alice).history('customer', 1)
    expect(rows).toMatchObject([{ action: 'update', objectId: '1' }])
    expect(rows[0].changes).toEqual({})
  })

  test('gets the same counts by actor, subject and tool, sealed or not', async () => {
    const long = 'x'.repeat(300)
    await shop.update(alice, 'customer', 1, { name: 'A' }, { actor: { key: 'bot' } })
    await shop.run(bob, 'get_record', { object: 'customer', id: 2 }, { actor: { key: 'bot' } })
    for (const key of [long, `${long}y`])
      await shop.update(admin, 'customer', 1, { name: 'B' }, { actor: { key } })
    const cases = [
      [admin, { actor: 'bot' }, 2],
      [admin, { subject: 'root' }, 2],
      [admin, { tool: 'update_record' }, 3],
      [admin, { actor: 'bot', tool: 'get_record' }, 1],
      [admin, { actor: long }, 1],
      [alice, {}, 1],
      [alice, { subject: 'alice' }, 1],
      [alice, { subject: 'root' }, 0],
      [alice, { actor: 'bot' }, 1],
    ]
    for (const _ of ['open', 'sealed']) {
      for (const [who, filter, calls] of cases)
        expect((await readerFor(who).stats(filter)).totals.allowed).toBe(calls)
      await shop.audit.checkpoint()
    }
  })

  test('is confined to their tenant', async () => {
    await shop.run({ ...admin, tenantId: 'a' }, 'create_record', { object: 'note', data: { id: 1 } })
    await shop.audit.checkpoint()
    for (const [tenantId, calls] of [
      ['a', 1],
      ['b', 0],
      [undefined, 0],
    ]) {
      const reader = readerFor({ ...admin, tenantId })
      expect((await reader.query()).rows).toHaveLength(calls * 2)
      expect((await reader.stats()).totals.allowed).toBe(calls)
      expect(await reader.asOf('note', 1, '2999-01-01')).toEqual(
        calls ? expect.objectContaining({ id: 1 }) : null,
      )
    }
  })

  test('cannot read from the audit what a mask hid from them', async () => {
    await shop.update(masked, 'customer', 1, { name: 'Adele' })
    const email = async (subject) => (await readerFor(subject).history('customer', 1)).rows[0].before.email
    expect(await email(masked)).toBe('***')
    expect(await email(admin)).toBe('ada@example.com')
  })

  test('needs the scope records:read', () =>
    expect(readerFor(admin, ['records:write']).query()).rejects.toMatchObject({
      code: 'auth.insufficientScope',
    }))
})

test('a range that ends on a day holds all of that day', async () => {
  await shop.update(admin, 'customer', 1, { name: 'Adele' })
  await shop.sql(`UPDATE weavekit_audit SET ts = '2026-03-01 23:59:59.5Z'`)
  const day = { from: '2026-03-01', to: '2026-03-01' }
  expect((await shop.audit.query(day)).rows).toHaveLength(2)
  expect((await shop.audit.stats(day)).totals.allowed).toBe(1)
  expect((await shop.audit.query({ to: '2026-02-28' })).rows).toEqual([])
})

test.each([{ outcome: 'failed' }, { tool: 'refund' }])('the search index serves %o', async (filter) => {
  const { where, values } = selectEvents(filter)
  const plan = await shop.db.transaction(async (tx) => {
    await tx.query('SET LOCAL enable_seqscan = off')
    return tx.query(`EXPLAIN SELECT id FROM weavekit_audit WHERE ${where}`, values, { unprepared: true })
  })
  expect(JSON.stringify(plan)).toContain('Index Scan on weavekit_audit_search')
})

describe('export', () => {
  async function exported(options) {
    let text = ''
    for await (const piece of shop.audit.export(options)) text += piece
    return text
  }

  test('JSON Lines holds what a query gives, oldest first', async () => {
    await shop.update(admin, 'customer', 1, { name: 'two\nlines' })
    const lines = (await exported({})).split('\n')
    expect(lines.pop()).toBe('')
    expect(lines.map((line) => JSON.parse(line))).toMatchObject((await shop.audit.query()).rows.reverse())
  })

  test('CSV cells are never formulas', async () => {
    await shop.update(
      as('@root', 'admin'),
      'customer',
      1,
      { name: '=1' },
      { runId: '=cmd()', actor: { key: 'a;+1,"b' } },
    )
    const [header, row, end] = (await exported({ format: 'csv', kind: 'row' })).split('\r\n')
    expect(header).toMatch(/^\uFEFF"id","ts","callId"/)
    expect(row).toContain(`,"'=cmd()",,"host","a;+1,""b","'@root","update",`)
    expect(end).toBe('')
  })
})
