import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { ALL, admin, objects, otherRep, refund, rep, rows, sql, tool } from '../support/shop.ts'

const id = { name: 'id', type: 'integer', primary: true }
const more = [
  {
    name: 'doc',
    fields: [
      id,
      { name: 'org', type: 'string', tenant: true },
      { name: 'team', type: 'string', team: true },
      { name: 'parent_id', type: 'relation', target: 'doc' },
      { name: 'title', type: 'string' },
    ],
    permissions: {
      admin: ALL,
      member: [{ read: 'team', create: true, update: true }, { read: { via: 'parent_id' } }],
      outsider: { read: { where: { $not: { team: { $subject: 'teamId' } } } } },
    },
  },
]
const impostor = tool('impostor', (ctx) => ctx.dataAccess.find('customer', {}, { subject: admin }))

let app
beforeAll(async () => {
  app = await startEngine({ sql, objects: [...objects, ...more], tools: [refund, impostor] })
})
afterAll(() => app.close())
beforeEach(() =>
  app.db.script(`${rows}; DELETE FROM doc; INSERT INTO doc (id, org, team, parent_id) VALUES
    (101, 'a', 'red', NULL), (102, 'a', 'blue', 101), (103, 'a', 'blue', 102), (104, 'a', 'blue', NULL), (105, 'b', 'red', NULL)`),
)

const ids = async (subject, object, query = {}) =>
  (await app.call(subject, 'search_records', { object, ...query })).rows.map((row) => row.id)
const codeOf = async (subject, name, args) => (await app.call(subject, name, args)).error?.code

describe('row scopes', () => {
  test('own, via to any depth, and where add up', async () => {
    expect(await ids(rep, 'customer')).toEqual([1])
    expect(await ids(rep, 'invoice')).toEqual([1, 2, 3])
    expect(await ids(rep, 'line')).toEqual([1, 2, 3])
    expect(await ids(otherRep, 'invoice')).toEqual([3, 4])
    expect(await ids(otherRep, 'line')).toEqual([3])
  })

  test('a row out of scope behaves as absent', async () => {
    const hidden = await app.call(rep, 'get_record', { object: 'customer', id: 2 })
    expect(hidden.error.code).toBe('data.notFound')
    expect(hidden).toEqual(await app.call(rep, 'get_record', { object: 'customer', id: 99 }))
    expect(await codeOf(rep, 'update_record', { object: 'customer', id: 2, changes: { name: 'x' } })).toBe(
      'data.notFound',
    )
    expect(await codeOf(rep, 'delete_record', { object: 'customer', id: 2 })).toBe('data.notFound')
    expect(await ids(rep, 'invoice', { filter: { 'customer_id.name': 'Bo' } })).toEqual([])
  })

  test('a tenant fences every grant, and a subject who lacks a fact gets nothing', async () => {
    expect(await ids({ ...admin, tenantId: 'b' }, 'doc')).toEqual([105])
    expect(await ids(admin, 'doc')).toEqual([])
    const outsider = { id: 'o', roles: ['outsider'], tenantId: 'a' }
    expect(await ids({ ...outsider, teamId: 'blue' }, 'doc')).toEqual([101])
    expect(await ids(outsider, 'doc')).toEqual([])
  })

  test('via follows a tree up to a row that shows', async () => {
    const member = { id: 'm', roles: ['member'], tenantId: 'a', teamId: 'red' }
    expect(await ids(member, 'doc')).toEqual([101, 102, 103])
    const found = await Promise.all(
      [103, 104].map((id) => app.call(member, 'get_record', { object: 'doc', id })),
    )
    expect(found.map((row) => row.id ?? row.error.code)).toEqual([103, 'data.notFound'])
  })

  test('an object without a grant is unknown', async () => {
    const auditor = { id: 'a', roles: ['auditor'] }
    const { error } = await app.call(auditor, 'search_records', { object: 'customer' })
    expect(error.code).toBe('data.unknownObject')
    expect((await app.call(auditor, 'list_objects')).objects.map(({ name }) => name)).toEqual(['invoice'])
  })
})

describe('field rules', () => {
  test('a field shows only on the rows of a grant that has it', async () => {
    const { rows } = await app.call(rep, 'search_records', { object: 'invoice', fields: ['id', 'margin'] })
    expect(rows).toEqual([{ id: 1 }, { id: 2 }, { id: 3, margin: 9 }])
    expect(await ids(rep, 'invoice', { filter: { margin: { gt: 0 } } })).toEqual([3])
    expect(await ids(rep, 'invoice', { sort: [{ field: 'margin' }] })).toEqual([3, 1, 2])
    const sum = await app.call(rep, 'aggregate_records', {
      object: 'invoice',
      measures: [{ op: 'sum', field: 'margin' }],
    })
    expect(sum.rows).toEqual([{ sum_margin: 9 }])
  })

  test.each([
    ['search_records', { filter: { margin: 9 } }],
    ['search_records', { filter: { $not: { $or: [{ margin: null }] } } }],
    ['search_records', { sort: [{ field: 'margin' }] }],
    ['search_records', { fields: ['margin'] }],
    ['aggregate_records', { measures: [{ op: 'max', field: 'margin' }] }],
    ['aggregate_records', { group_by: ['margin'], measures: [{ op: 'count' }] }],
    ['update_record', { id: 3, changes: { margin: 1 } }],
    ['update_record', { id: 3, changes: { note: 'x' }, if_match: { margin: 9 } }],
  ])('an excluded field is unknown to %s %j', async (name, args) => {
    const { error } = await app.call(otherRep, name, { object: 'invoice', ...args })
    expect(error.code).toBe('data.unknownField')
    expect(error.hint).not.toContain('margin')
  })

  test('an excluded field is unknown through a relation', async () => {
    expect(
      await codeOf(otherRep, 'search_records', { object: 'line', filter: { 'invoice_id.margin': 9 } }),
    ).toBe('data.unknownField')
    const line = await app.call(otherRep, 'get_record', { object: 'line', id: 3, include: ['invoice'] })
    expect(line.invoice.id).toBe(3)
    expect(line.invoice).not.toHaveProperty('margin')
  })
})

describe('writes', () => {
  const update = (subject, object, id, changes) => app.call(subject, 'update_record', { object, id, changes })

  test('one grant must cover both the row and the fields', async () => {
    expect((await update(rep, 'invoice', 1, { note: 'mine' })).note).toBe('mine')
    expect((await update(rep, 'invoice', 3, { note: 'only readable' })).error.code).toBe('data.forbidden')
    expect(await app.sql('SELECT note FROM invoice WHERE id = 3')).toEqual([{ note: null }])
  })

  test('through confines a write to its tools', async () => {
    const { error } = await update(rep, 'invoice', 1, { status: 'refunded' })
    expect(error).toMatchObject({ code: 'data.forbidden', hint: expect.stringContaining('refund') })
    await expect(
      app.engine.dataAccess.update('invoice', 1, { status: 'x' }, { subject: rep }),
    ).rejects.toMatchObject({ code: 'data.forbidden' })
    expect(await app.call(rep, 'refund', { invoice_id: 1, amount: 5 })).toEqual({ refund: 1 })
  })

  test('a created row is stamped, and must be in scope', async () => {
    const create = (object, data, subject: any = rep) => app.call(subject, 'create_record', { object, data })
    expect(await create('customer', { name: 'Di' })).toMatchObject({ id: 4, rep_id: 'rep-1' })
    expect((await create('customer', { name: 'Ed', rep_id: 'rep-2' })).error.code).toBe('data.forbidden')
    const member = { id: 'm', roles: ['member'], tenantId: 'a', teamId: 'red' }
    expect(await create('doc', { title: 't' }, member)).toMatchObject({ org: 'a', team: 'red' })
    expect((await create('doc', { org: 'b' }, { ...admin, tenantId: 'a' })).error.code).toBe('data.forbidden')
  })

  test('a relation cannot point at a hidden row, which looks like a missing one', async () => {
    const hidden = await update(rep, 'invoice', 1, { customer_id: 2 })
    expect(hidden.error.code).toBe('data.reference')
    expect(hidden).toEqual(await update(rep, 'invoice', 1, { customer_id: 99 }))
  })

  test('a scoped grant does not give a row away, but a row can be written back as it was read', async () => {
    expect((await update(rep, 'customer', 1, { rep_id: 'rep-2' })).error.code).toBe('data.forbidden')
    expect((await update(admin, 'customer', 1, { id: 7 })).error.code).toBe('data.readOnly')
    const row = await app.call(rep, 'get_record', { object: 'customer', id: 1 })
    expect(await update(rep, 'customer', 1, row)).toEqual(row)
  })

  test('a team moves only where it is listed, and a tenant never', async () => {
    const member = { id: 'm', roles: ['member'], tenantId: 'a', teamId: 'blue' }
    expect((await update(member, 'doc', 104, { team: 'red' })).error.code).toBe('data.forbidden')
    expect((await update({ ...admin, tenantId: 'a' }, 'doc', 104, { org: 'b' })).error.code).toBe(
      'data.forbidden',
    )
  })

  test('inside a call the subject is bound, and outside one it is required', async () => {
    expect(await codeOf(rep, 'impostor', {})).toBe('data.forbidden')
    await expect(app.engine.dataAccess.find('customer')).rejects.toMatchObject({ code: 'auth.unauthorized' })
    expect((await app.engine.dataAccess.find('customer', {}, { subject: rep })).rows).toHaveLength(1)
  })
})
