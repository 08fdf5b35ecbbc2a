import { ToolError } from 'toolweave'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { bodyOf, startEngine } from '../support/engine.ts'
import { admin, objects, rep, rows, sql, tool } from '../support/shop.ts'

let script
let policy
let app
beforeAll(async () => {
  app = await startEngine({
    sql,
    objects,
    policies: [
      { name: 'first', decide: (ctx) => policy.decide?.(ctx) ?? { allow: true } },
      { name: 'reviewer', review: (ctx) => policy.review?.(ctx) ?? { allow: true } },
    ],
    tools: [tool('run', (ctx) => script(ctx)), tool('run_pure', (ctx) => script(ctx), { pure: true })],
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  policy = {}
  await app.db.script(rows)
})

describe.each(['decide', 'review'])('a mask from %s', (stage) => {
  beforeEach(() => {
    policy[stage] = () => ({ allow: true, mask: { email: '***' } })
  })

  test('applies at any depth, and in diffs', async () => {
    const invoice = await app.call(rep, 'get_record', { object: 'invoice', id: 1, include: ['customer'] })
    expect(invoice.customer.email).toBe('***')
    expect((await app.call(rep, 'get_record', { object: 'customer', id: 1 })).email).toBe('***')
    const { changes } = await app.call(rep, 'update_record', {
      object: 'customer',
      id: 1,
      changes: { name: 'n' },
      dry_run: true,
    })
    expect([changes[0].before.email, changes[0].after.email]).toEqual(['***', '***'])
  })

  test.each([
    ['search_records', { filter: { email: { like: 'ada' } } }],
    ['search_records', { filter: { profile: { contains: { email: 'a' } } } }],
    ['search_records', { sort: [{ field: 'email' }] }],
    ['aggregate_records', { measures: [{ op: 'max', field: 'email' }] }],
    ['update_record', { id: 1, changes: { name: 'n' }, if_match: { email: 'ada@example.com' } }],
    ['update_record', { id: 1, changes: { email: '***' } }],
  ])('cannot be probed or written back: %s %j', async (name, args) => {
    expect((await app.call(rep, name, { object: 'customer', ...args })).error.message).toContain('mask')
  })

  test('withholds text only if the call read the field', async () => {
    const say = (object) => async (ctx) => ({
      content: [{ type: 'text', text: `It is ${(await ctx.dataAccess.findOne(object, 1)).email}` }],
    })
    script = say('customer')
    expect((await app.execute(rep, 'run')).content[0].text).toContain('Withheld')
    script = () => ({
      content: [{ type: 'text', text: 'Hello' }],
      structuredContent: { to: [{ email: 'a' }] },
    })
    expect(await app.execute(rep, 'run')).toMatchObject({
      content: [{ text: 'Hello' }],
      structuredContent: { to: [{ email: '***' }] },
    })
  })
})

test('a masked key does not show as an id', async () => {
  policy.decide = () => ({ allow: true, mask: { id: '***' } })
  const created = await app.call(admin, 'batch_records', {
    operations: [{ op: 'create', object: 'customer', data: { name: 'n' } }],
  })
  expect(created.ids).toEqual(['***'])
})

test('a refusal does not carry a masked value', async () => {
  policy.decide = () => ({ allow: true, mask: { email: '***' } })
  script = async (ctx) => {
    throw new ToolError(`${(await ctx.dataAccess.findOne('customer', 1)).email} has opted out.`)
  }
  expect(bodyOf(await app.execute(rep, 'run')).error.message).toBe('*** has opted out.')
})

describe('a masked digit', () => {
  const afterReading = (then) => async (ctx) => then(ctx, await ctx.dataAccess.findOne('invoice', 1))
  beforeEach(() => {
    policy.decide = () => ({ allow: true, mask: { margin: '***' } })
  })

  test.each([0, 1, 2, 3, 4, 5, 6, 7, 8, 9])("leaves no gap in the engine's own text: %i", async (digit) => {
    await app.sql('UPDATE invoice SET margin = $1', [String(digit)])
    script = afterReading(() => Promise.reject(new Error('A bug')))
    const result = await app.execute(admin, 'run_pure')
    expect(bodyOf(result).error.hint).toContain(result.callId)
  })

  test('leaves no gap in an error of the engine that the handler passes on', async () => {
    await app.sql('UPDATE invoice SET margin = 5')
    script = afterReading(({ dataAccess }) => dataAccess.create('line', { invoice_id: 1, sku: 'too long' }))
    const masked = await app.call(admin, 'run_pure')
    policy = {}
    expect(masked.error.message).toContain('5')
    expect(masked).toEqual(await app.call(admin, 'run_pure'))
  })

  test("is struck from a handler's and a policy's words, where it stands alone", async () => {
    script = afterReading((_ctx, { margin }) =>
      Promise.reject(new ToolError(`Order 1734 has a margin of ${margin}.`)),
    )
    expect((await app.call(admin, 'run_pure')).error.message).toBe('Order 1734 has a margin of ***.')
    script = afterReading(() => ({}))
    policy.review = () => ({ allow: false, reason: 'A margin of 7 is too low.' })
    expect((await app.call(admin, 'run_pure')).error.message).toBe('A margin of *** is too low.')
    expect((await app.call(admin, 'run_pure', {}, { dryRun: true })).reason).toBe(
      'A margin of *** is too low.',
    )
  })
})

describe('a mask', () => {
  beforeEach(() => {
    policy.decide = () => ({ allow: true, mask: { email: '***', profile: '***' } })
  })
  const afterReading = (then) => async (ctx) => then(ctx, await ctx.dataAccess.findOne('customer', 1))

  test.each(['ada@example.com', 'bo@example.com ada@example.com cy@example.com', ' ADA@example.com '])(
    'does not tell a right guess from a wrong one in an echo of %j',
    async (guess) => {
      script = afterReading(({ args }) => {
        throw new ToolError(`No code ${args.guess.trim().toLowerCase()}.`)
      })
      const { error } = await app.call(rep, 'run_pure', { guess })
      expect(error.message).toBe(`No code ${guess.trim().toLowerCase()}.`)
    },
  )

  test('still strikes a value that stands beside an echo, or inside a masked JSON field', async () => {
    await app.sql(`UPDATE customer SET profile = '{"phones":["555-0100"]}'`)
    script = afterReading(({ args }, { email, profile }) => {
      throw new ToolError(`${args.guess} is not ${email}; call ${profile.phones[0]}.`)
    })
    const { error } = await app.call(rep, 'run_pure', { guess: 'x-ada@example.com' })
    expect(error.message).toBe('x-ada@example.com is not ***; call ***.')
  })

  test('covers progress messages and _meta', async () => {
    script = afterReading((ctx, { email }) => {
      ctx.progress({ progress: 1, message: `Writing to ${email}` })
      return { content: [], _meta: { email } }
    })
    const updates = []
    const result = await app.execute(rep, 'run_pure', {}, { onProgress: (update) => updates.push(update) })
    expect([updates, result._meta]).toEqual([[{ progress: 1 }], { email: '***' }])
  })
})
