import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { admin, objects, rep, rows, sql, tool } from '../support/shop.ts'

let script
let policy
let app
beforeAll(async () => {
  app = await startEngine({
    sql,
    objects,
    policies: [
      {
        name: 'first',
        decide: (ctx) => policy.decide?.(ctx) ?? { allow: true },
        review: (ctx) => policy.review?.(ctx) ?? { allow: true },
      },
      { name: 'second', review: (ctx) => policy.also?.(ctx) ?? { allow: true } },
    ],
    tools: [tool('scoped', (ctx) => script(ctx), { pure: true, requiredScope: 'notes' })],
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  policy = {}
  await app.db.script(rows)
})

const note = (ctx, text) => ctx.dataAccess.update('invoice', 1, { note: text })

describe('a dry run that a review denies', () => {
  const dryRun = () => app.call(admin, 'delete_record', { object: 'customer', id: 1, dry_run: true })

  test("is under a later policy's mask", async () => {
    policy.review = () => ({ allow: false, reason: 'No.' })
    policy.also = () => ({ allow: true, mask: { email: '***' } })
    const { verdict, reason, changes } = await dryRun()
    expect([verdict, reason, changes[0].before.email]).toEqual(['deny', 'No.', '***'])
  })

  test('shows no changes if the policy failed, since it might have masked them', async () => {
    policy.review = () => Promise.reject(new Error('down'))
    expect(await dryRun()).toMatchObject({ verdict: 'deny', changes: [] })
  })
})

test("a tool's own scope does not let a dry run show rows to a credential that may not read", async () => {
  script = (ctx) => note(ctx, 'n')
  const dryRun = (scopes) => app.call({ ...rep, scopes }, 'scoped', {}, { dryRun: true })
  expect(await dryRun(['notes'])).toMatchObject({
    verdict: 'allow',
    changes: [],
    warnings: [expect.stringContaining('records:read')],
  })
  expect((await dryRun(['notes', 'records:read'])).changes).toHaveLength(1)
})
