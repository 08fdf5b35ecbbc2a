import { randomUUID } from 'node:crypto'
import { beforeEach, describe, expect, test } from 'vitest'
import { ALL, admin, tool } from '../support/shop.ts'
import { HOLD, app, approved, call, caller, entryOf, held, queue, refunds, useShop } from './support.ts'

let verdict
let nameBadge
let moreOfBadge
const award = tool(
  'award',
  async ({ dataAccess }) => {
    const {
      rows: [best],
    } = await dataAccess.find('customer', { limit: 1 })
    return dataAccess.create('badge', { name: nameBadge(best), ...moreOfBadge() })
  },
  { pure: true },
)
const badge = {
  name: 'badge',
  fields: [
    { name: 'name', type: 'string', primary: true },
    { name: 'code', type: 'string', unique: true },
    { name: 'note', type: 'string' },
  ],
  permissions: { support: { read: 'all', create: true }, admin: { read: 'all' } },
}
const HOOK =
  'export function beforeUpdate({ data }) { if (data.total) data.total = String(Number(data.total) * 2) }'
const quote = {
  name: 'quote',
  fields: [
    { name: 'id', type: 'integer', primary: true },
    { name: 'note', type: 'string' },
    { name: 'price', type: 'decimal' },
  ],
  permissions: { admin: ALL },
}

useShop({
  sql: `CREATE TABLE quote (id serial PRIMARY KEY, note text, price numeric NOT NULL DEFAULT 0,
        token text DEFAULT md5(random()::text), code text NOT NULL DEFAULT '', at time DEFAULT ('now'::text)::time);
      CREATE FUNCTION price() RETURNS trigger LANGUAGE plpgsql AS
        $$BEGIN NEW.price = (SELECT total FROM invoice WHERE id = 1);
          NEW.code = 'Q' || lpad(NEW.id::text, 5, '0'); RETURN NEW; END$$;
      CREATE TRIGGER price BEFORE INSERT ON quote FOR EACH ROW EXECUTE FUNCTION price()`,
  objects: [badge, quote],
  policies: [{ name: 'large', decide: (ctx) => verdict(ctx) }],
  tools: [award],
  files: { 'objects/invoice/server.js': HOOK },
  config: {
    tools: { approvals: { ignoreFields: ['invoice.note'] } },
    subsystems: { script: { enabled: true, timeoutMs: 60_000 } },
  },
})
beforeEach(() => {
  verdict = () => HOLD
  moreOfBadge = () => ({})
})

describe('the preview', () => {
  test('shows what a hook will store', async () => {
    const args = { object: 'invoice', id: 1, changes: { total: '30' } }
    const key = await approved('update_record', args)
    expect((await entryOf(key)).preview).toMatchObject([
      { before: { total: '100.00' }, after: { total: '60.00' } },
    ])
    expect((await call('update_record', args)).total).toBe('60.00')
  })

  test('says when it cannot show a value', async () => {
    const entry = await entryOf(
      await held('update_record', { object: 'customer', id: 1, changes: { password_hash: 'hunter2' } }),
    )
    expect(entry.warnings).toEqual([expect.stringContaining('never stored')])
    expect(JSON.stringify(await app.sql('SELECT entry FROM weavekit_approvals'))).not.toContain('hunter2')
  })

  test('goes stale when the row changes, and the old revision cannot be approved', async () => {
    const key = await approved()
    await app.sql('UPDATE invoice SET total = 1 WHERE id = 1')
    expect((await call()).error).toMatchObject({ code: 'mcp.approval.pending', revision: 2 })
    expect(await entryOf(key)).toMatchObject({ stale: true, preview: [{}, { before: { total: '1.00' } }] })
    await expect(queue().as(caller(admin)).approve(key)).rejects.toMatchObject({ code: 'approval.stale' })
    expect(await refunds()).toBe(0)
    await queue().as(caller(admin)).approve(key, { revision: 2 })
    expect(await call()).toHaveProperty('refund')
  })

  test('goes stale when a row that was only fetched changes', async () => {
    verdict = async ({ dataAccess }) => (await dataAccess.findOne('customer', 1)) && HOLD
    await approved()
    await app.sql("UPDATE customer SET name = 'Eve' WHERE id = 1")
    await held()
  })

  test('allows for a key that the handler makes up, but not for one that it looks up', async () => {
    nameBadge = ({ region }) => `${region}-${Math.random().toString(36).slice(2)}`
    await approved('award', {})
    expect((await call('award', {})).name).toMatch(/^south-/)
    nameBadge = ({ name }) => `for-${name.toUpperCase()}`
    await approved('award', {})
    await app.sql("UPDATE customer SET name = 'Eve' WHERE id = 1")
    await held('award', {})
  })

  test.each([
    ['a new UUID in a unique field', () => ({ code: `B-${randomUUID()}` }), true],
    ['a new UUID in another field', () => ({ note: randomUUID() }), false],
    ['the time as a number', () => ({ note: String(Date.now()) }), true],
    ['another number', () => ({ note: String(Date.now() * 2) }), false],
  ])('with %s', async (_, more, runs) => {
    nameBadge = () => randomUUID()
    moreOfBadge = more
    await approved('award', {})
    expect((await call('award', {})).error?.code).toBe(runs ? undefined : 'mcp.approval.pending')
  })

  test('does not go stale over an ignored field', async () => {
    await approved()
    await app.sql("UPDATE invoice SET note = 'seen' WHERE id = 1")
    expect(await call()).toHaveProperty('refund')
  })
})

describe('an approval', () => {
  test.each([
    ['100', undefined],
    ['9000', 'mcp.approval.pending'],
  ])('binds what a trigger puts in place of a default: a price of 100 is now %s', async (total, code) => {
    const create = () => app.call(admin, 'create_record', { object: 'quote', data: { note: 'n' } })
    await queue().approve((await create()).error.approvalKey, 'manager')
    await app.sql('UPDATE invoice SET total = $1 WHERE id = 1', [total])
    expect((await create()).error?.code).toBe(code)
  })
})
