import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest'
import { admin, alice, bob, openShop } from './shop.ts'

let shop

const allow = { allow: true }
const deny = (reason) => ({ allow: false, reason })
const inForce = { name: 'old', decide: ({ args }) => (args.total === '13' ? deny('Unlucky') : allow) }

beforeAll(async () => {
  shop = await openShop({ policies: [inForce] })
})
afterAll(() => shop.close())
beforeEach(() => shop.reset())

const discount = (total, more = {}) =>
  shop.execute(alice, 'discount', { invoice: 10, total, ...more }).then(({ callId }) => callId)

test('lists what would now be denied, held or allowed, and changes nothing', async () => {
  const [, steep, , unlucky] = [
    await discount('90'),
    await discount('20'),
    await discount('15'),
    await discount('13'),
  ]
  const removal = await shop.run(admin, 'delete_record', { object: 'customer', id: 1 })
  await shop.call(bob, 'discount', { invoice: 'invalid' })
  await shop.call(bob, 'list_objects')
  const [rows, events] = [await shop.dump(), await shop.audit.query()]

  const halves = {
    name: 'halves',
    match: { tools: ['discount'] },
    async decide({ args, dataAccess }) {
      const { total } = await dataAccess.findOne('invoice', args.invoice)
      return args.total < total / 2
        ? { allow: false, requireApproval: true, reason: `Down from ${total}` }
        : allow
    },
  }
  const sweeps = {
    name: 'sweeps',
    match: { tools: ['delete_record'], operations: ['delete'] },
    review: ({ changes }) => (changes.length > 3 ? deny(`${changes.length} rows`) : allow),
  }
  expect(await shop.audit.backtest([halves, sweeps])).toMatchObject({
    calls: 5,
    unchanged: 2,
    changed: [
      {
        callId: steep,
        was: 'allowed',
        now: 'held',
        verdicts: [{ policy: 'halves', reason: 'Down from 90.00' }],
      },
      { callId: unlucky, was: 'denied', now: 'allowed' },
      { callId: removal, was: 'allowed', now: 'denied', verdicts: [{ reason: '6 rows' }] },
    ],
    unjudged: [],
  })
  expect(await shop.audit.backtest([inForce])).toMatchObject({ calls: 5, unchanged: 5 })
  expect([await shop.dump(), await shop.audit.query()]).toEqual([rows, events])
})

test('policies see the rows, the subject, the time and the defaults of each call', async () => {
  await discount('50')
  await shop.run(admin, 'create_record', { object: 'invoice', data: { id: 30, customer_id: 1, total: '7' } })
  await discount('40')
  await shop.update(admin, 'customer', 1, { owner_id: 'bob' })
  await shop.run(admin, 'delete_record', { object: 'customer', id: 1 })

  const seen = []
  const look =
    (stage) =>
    async ({ args, subject, now, dataAccess }) => {
      const [{ rows }, found] = await Promise.all([
        dataAccess.aggregate('invoice', { measures: [{ op: 'sum', field: 'total' }] }),
        dataAccess.find('invoice', { filter: { 'customer_id.name': 'Ada' }, include: ['customer'] }),
      ])
      seen.unshift([
        stage,
        rows[0].sum_total,
        found.rows.map(({ id }) => id),
        subject.id,
        args.mail,
        now.toISOString().slice(0, 23),
      ])
      return allow
    }
  await shop.audit.backtest([{ name: 'look', decide: look('decide'), review: look('review') }], {
    tool: 'discount',
  })
  const [second, first] = (await shop.audit.query({ tool: 'discount' })).rows.map(({ ts }) => ts.slice(0, 23))
  expect(seen).toEqual([
    ['decide', '100.00', [10], 'alice', false, first],
    ['review', '50.00', [10], 'alice', false, first],
    ['decide', '57.00', [10, 30], 'alice', false, second],
    ['review', '47.00', [10, 30], 'alice', false, second],
  ])
})

test("each operation of a batch passes its own tool's policies", async () => {
  const operations = [
    { op: 'update', object: 'invoice', id: 20, changes: { total: '1' } },
    { op: 'delete', object: 'invoice', id: 10 },
    { op: 'create', object: 'invoice', data: { id: 30 } },
  ]
  await shop.run(admin, 'batch_records', { operations })
  const policy = {
    name: 'p',
    match: { tools: ['delete_record'] },
    review: ({ args, changes }) => deny(`${args.id}: ${changes.length}`),
  }
  expect((await shop.audit.backtest([policy])).changed).toMatchObject([{ verdicts: [{ reason: '10: 5' }] }])
})

test('a policy whose query fails denies that call alone', async () => {
  for (const total of ['1', '2']) await discount(total)
  const policy = {
    name: 'overflow',
    decide: ({ args, dataAccess }) =>
      dataAccess.findOne('invoice', args.total === '2' ? 2 ** 40 : 10).then(() => allow),
  }
  expect(await shop.audit.backtest([policy])).toMatchObject({
    unchanged: 1,
    changed: [{ args: { total: '2' }, now: 'denied' }],
  })
})

test('says which calls it could not judge', async () => {
  const beforeGap = await shop.run(admin, 'get_record', {
    object: 'line',
    id: { invoice_id: 10, position: 1 },
  })
  const off = await shop.another({ subsystems: { audit: { replay: false } } })
  await off.dataAccess.update('line', { invoice_id: 10, position: 1 }, { item: 'x' }, { subject: admin })
  const redacted = await shop.update(admin, 'customer', 2, { name: 'X' })
  await shop.audit.redact('customer', 2)
  const [refused, mailed] = [await discount('13'), await discount('5', { mail: true })]
  const policy = {
    name: 'p',
    decide: ({ dataAccess }) => dataAccess.find('line', {}, { all: true }).then(() => allow),
    review: ({ jobs }) => (jobs[0]?.payload ? deny('Mail') : allow),
  }
  expect(
    (await shop.audit.backtest([policy])).unjudged.map(({ callId, reason }) => [callId, reason]),
  ).toEqual([
    [beforeGap, expect.stringContaining('replay was off')],
    [redacted, expect.stringContaining('redacted')],
    [refused, expect.stringContaining('committed nothing')],
    [mailed, expect.stringContaining('payload')],
  ])
})

test('refuses a malformed policy', () =>
  expect(
    shop.audit.backtest([{ name: 'p', match: { objects: ['invoices'] }, review: () => allow }]),
  ).rejects.toThrow('Did you mean "invoice"?'))
