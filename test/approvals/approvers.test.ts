import { beforeEach, describe, expect, test } from 'vitest'
import { admin, rep, tool } from '../support/shop.ts'
import { ARGS, HOLD, app, asApprover, caller, entryOf, held, queue, useShop } from './support.ts'

let verdict
const badge = {
  name: 'badge',
  fields: [
    { name: 'name', type: 'string', primary: true },
    { name: 'code', type: 'string', unique: true },
    { name: 'note', type: 'string' },
  ],
  permissions: { support: { read: 'all', create: true }, admin: { read: 'all' } },
}

useShop({
  objects: [badge],
  policies: [{ name: 'large', decide: (ctx) => verdict(ctx) }],
  tools: [
    tool('for_user', () => 1, {
      delegable: true,
      inputSchema: { type: 'object', properties: { userId: { type: 'string' } } },
    }),
  ],
})
beforeEach(() => {
  verdict = () => HOLD
})

describe('over the network', () => {
  test.each([
    ['the subject', caller({ ...rep, roles: ['admin'] }), 'auth.forbidden'],
    ['the actor', caller({ id: 'bot', roles: ['admin'] }), 'auth.forbidden'],
    [
      'a key that acts for an approver',
      caller(admin, { id: 'relay', onBehalfOf: 'root' }),
      'approval.notFound',
    ],
    ['another tenant', caller({ ...admin, tenantId: 't' }), 'approval.notFound'],
    ['another role', caller({ id: 'x', roles: ['support'] }), 'approval.notFound'],
    ['a key without the scope', { ...caller(admin), scopes: ['records:read'] }, 'approval.notFound'],
  ])('%s cannot decide', async (_, who, code) => {
    const key = await held()
    await expect(queue().as(who).approve(key)).rejects.toMatchObject({ code })
    expect((await entryOf(key)).status).toBe('pending')
  })

  test('an approver who cannot read the whole preview neither sees nor decides it', async () => {
    verdict = () => ({ ...HOLD, approverRoles: ['auditor'] })
    const key = await held('update_record', { object: 'invoice', id: 1, changes: { total: '4321' } })
    const auditor = queue().as(caller({ id: 'aud', roles: ['auditor'] }))
    const { rows } = await auditor.query()
    expect(rows[0].cannotDecide).toContain('may not read')
    expect(JSON.stringify([rows[0].args, rows[0].preview])).not.toMatch(/4321|8642|total/)
    await expect(auditor.approve(key)).rejects.toMatchObject({ code: 'auth.forbidden' })
  })
})

describe('an approval', () => {
  test('does not show an approver, through if_match, a field that they may not read', async () => {
    verdict = () => ({ ...HOLD, approverRoles: ['auditor'] })
    const update = {
      object: 'invoice',
      id: 2,
      changes: { note: 'n' },
      if_match: { total: '2000', margin: 8 },
    }
    await app.call(admin, 'update_record', update)
    await app.call(admin, 'batch_records', { operations: [{ op: 'update', ...update }] })
    const { rows: entries } = await asApprover({ id: 'aud', roles: ['auditor'] }).query()
    expect(entries.map(({ args }) => (args.operations?.[0] ?? args).if_match)).toEqual([
      { margin: 8 },
      { margin: 8 },
    ])
  })

  test('cannot be given by the user whom a delegated call names', async () => {
    const { error } = await app.call({ id: 'ops', roles: [], scopes: ['admin'] }, 'for_user', {
      userId: 'root',
    })
    await expect(asApprover(admin).approve(error.approvalKey)).rejects.toThrow('own request')
    expect((await asApprover({ ...admin, id: 'other' }).approve(error.approvalKey)).status).toBe('approved')
  })
})

describe('a long queue', () => {
  const holdBadges = (count, note) =>
    held('batch_records', {
      operations: Array.from({ length: count }, (_, n) => ({
        op: 'create',
        object: 'badge',
        data: { name: `${n}`, note },
      })),
    })

  test("a caller's first page has their entries, however many newer ones are other people's", async () => {
    verdict = () => ({ ...HOLD, approverRoles: ['auditor'], approverIds: ['named'] })
    const key = await held()
    verdict = () => HOLD
    for (let n = 0; n < 25; n++) await app.call({ ...rep, id: `other ${n}` }, 'refund_now', ARGS)
    for (const who of [
      rep,
      { id: 'bot', roles: [] },
      { id: 'x', roles: ['auditor'] },
      { id: 'named', roles: [] },
    ]) {
      expect((await queue().as(caller(who)).query({ limit: 1 })).rows).toMatchObject([{ approvalKey: key }])
    }
    expect((await queue().as(caller(admin)).query()).rows).toHaveLength(26)
  })

  test('a brief listing leaves out a long preview, and the arguments that only it could vouch for', async () => {
    await holdBadges(100, 'short')
    const approvalKey = await holdBadges(101, 'long')
    const approver = queue().as(caller(admin))
    const [long, short] = (await approver.query({ brief: true })).rows
    expect([long.abridged, long.preview, long.args]).toEqual([true, null, {}])
    expect(short.preview).toHaveLength(100)
    expect((await approver.query({ approvalKey, brief: true })).rows[0].preview).toHaveLength(101)
    expect((await approver.query()).rows[0].preview).toHaveLength(101)
  })

  test('a page of huge entries ends early, and its cursor gives the rest', async () => {
    for (const letter of 'abc') await holdBadges(1, letter.repeat(2_200_000))
    const { rows, nextCursor: cursor } = await queue().query()
    expect(rows).toHaveLength(2)
    expect((await queue().query({ cursor })).rows).toHaveLength(1)
  })
})
