import { beforeEach, describe, expect, test } from 'vitest'
import { emptyParcels, parcels, pureTool } from './parcels.ts'
import { HOLD, app, approved, call, entryOf, held, queue, useShop } from './support.ts'

let script
let policy

useShop({
  sql: `${parcels.sql};
    CREATE TABLE counter (last int); INSERT INTO counter VALUES (0);
    CREATE FUNCTION next_number() RETURNS int LANGUAGE sql AS 'UPDATE counter SET last = last + 1 RETURNING last';
    CREATE TABLE receipt (id int PRIMARY KEY DEFAULT next_number(), note text)`,
  objects: [
    ...parcels.objects,
    { ...parcels.objects[0], name: 'receipt', fields: parcels.objects[0].fields.slice(0, 2) },
  ],
  policies: [
    { name: 'early', decide: (ctx) => policy.decide?.(ctx) ?? { allow: true } },
    { name: 'late', review: (ctx) => policy.review?.(ctx) ?? { allow: true } },
  ],
  tools: [pureTool('run', (ctx) => script(ctx))],
})
beforeEach(() => app.db.script(emptyParcels))

const run = () => call('run', {})
const approveRun = () => approved('run', {})
const table = (name) => app.sql(`SELECT * FROM ${name} ORDER BY id`)

describe.each(['decide', 'review'])('a call held by %s', (stage) => {
  beforeEach(() => {
    policy = { [stage]: () => HOLD }
  })

  test('is stale when a count moves by as much as the new id would', async () => {
    script = async ({ dataAccess }) => {
      const count = (await dataAccess.find('parcel')).rows.length
      return dataAccess.create('payment', { note: `${count} parcels`, amount: count })
    }
    await app.sql('INSERT INTO parcel DEFAULT VALUES')
    const key = await approveRun()
    expect((await entryOf(key)).preview).toMatchObject([{ id: 1, after: { note: '1 parcels', amount: 1 } }])
    await app.sql('INSERT INTO parcel DEFAULT VALUES')

    const staleFields = ['payment.amount', 'payment.note']
    const { error } = await run()
    expect(error).toMatchObject({ code: 'mcp.approval.pending', revision: 2, staleFields })
    expect(error.message).toContain('payment.amount, payment.note')
    expect(await entryOf(key)).toMatchObject({ status: 'pending', stale: true, staleFields })
    expect(await table('payment')).toEqual([])
  })

  test('gives new rows the keys that the approver saw, whatever was drawn since', async () => {
    script = async ({ dataAccess }) => {
      const parcel = await dataAccess.create('parcel', {})
      return dataAccess.create('payment', { parcel_id: parcel.id, note: `parcel ${parcel.id}` })
    }
    const key = await approveRun()
    const [, shown] = (await entryOf(key)).preview
    await app.db.script('INSERT INTO parcel DEFAULT VALUES; INSERT INTO payment DEFAULT VALUES')
    expect(await run()).toEqual(shown.after)
    await app.sql('INSERT INTO parcel DEFAULT VALUES')
    expect((await table('parcel')).map(({ id }) => id)).toEqual(['1', '2', '3'])
  })

  test('gets the same UUIDs from newId on its retry, and others on the next request', async () => {
    const seen = []
    script = (ctx) => {
      seen.push([ctx.newId(), ctx.newId()])
      return ctx.dataAccess.create('parcel', { note: seen.at(-1).join() })
    }
    await approveRun()
    expect((await run()).note).toBe(seen[0].join())
    await held('run', {})
    expect(seen).toEqual([seen[0], seen[0], expect.anything()])
    expect(new Set([...seen[0], ...seen[2]]).size).toBe(4)
    for (const uuid of seen.flat())
      expect(uuid).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/)
  })
})

describe('a key is not pinned', () => {
  beforeEach(() => {
    policy = { decide: () => HOLD }
    script = ({ dataAccess }) => dataAccess.create('parcel', { note: 'mine' })
  })

  test('when another row has taken it', async () => {
    await approveRun()
    await app.sql("INSERT INTO parcel VALUES (1, 'theirs')")
    expect(await run()).toMatchObject({ id: 2, note: 'mine' })
  })

  test('when its sequence was set back, and would draw it again', async () => {
    await app.sql("SELECT setval('parcel_id_seq', 1)")
    await approveRun()
    await app.sql('ALTER SEQUENCE parcel_id_seq RESTART')
    expect((await run()).id).toBe(1)
    expect(await app.sql('INSERT INTO parcel DEFAULT VALUES RETURNING id')).toEqual([{ id: '2' }])
  })

  test('when it comes from a gapless counter', async () => {
    script = ({ dataAccess }) => dataAccess.create('receipt', { note: 'mine' })
    await approveRun()
    await run()
    await app.sql("INSERT INTO receipt (note) VALUES ('theirs')")
    expect(await table('receipt')).toEqual([
      { id: '1', note: 'mine' },
      { id: '2', note: 'theirs' },
    ])
  })
})

test('a stale request names no field that is hidden from its reader', async () => {
  policy = { decide: () => HOLD }
  const args = { object: 'invoice', id: 1, changes: { note: 'n' } }
  const key = await approved('update_record', args)
  await app.sql('UPDATE invoice SET margin = 1, total = 1 WHERE id = 1')
  expect((await call('update_record', args)).error.staleFields).toEqual(['invoice.total'])
  expect((await queue().query({ approvalKey: key })).rows[0].staleFields).toEqual([
    'invoice.total',
    'invoice.margin',
  ])
})
