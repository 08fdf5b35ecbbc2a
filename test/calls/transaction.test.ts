import { ToolError } from 'toolweave'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { startEngine } from '../support/engine.ts'
import { admin, objects, refund, refundNow, rep, rows, sql, tool } from '../support/shop.ts'

const run = tool('run', (ctx) => script(ctx))
const slow = tool('slow', (ctx) => script(ctx), { timeoutMs: 50 })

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
    tools: [refund, refundNow, run, slow],
  })
})
afterAll(() => app.close())
beforeEach(async () => {
  policy = {}
  await app.db.script(rows)
})

const note = (ctx, id, text) => ctx.dataAccess.update('invoice', id, { note: text })
const notes = async () => (await app.sql('SELECT note FROM invoice ORDER BY id')).map((row) => row.note)
const eventsOf = (callId) =>
  app.sql('SELECT action, error_code FROM weavekit_audit WHERE call_id = $1 ORDER BY id', [callId])

describe('one transaction', () => {
  test('a call leaves an event for each row, and one for itself', async () => {
    const { callId } = await app.execute(
      rep,
      'refund',
      { invoice_id: 1, amount: '5' },
      { action: 'app.refund', runId: 'r1' },
    )
    expect((await eventsOf(callId)).map(({ action }) => action)).toEqual(['create', 'update', 'app.refund'])
    const { rows: events } = await app.engine.audit.query({ runId: 'r1' })
    expect(events[0].meta.args).toEqual({ invoice_id: 1, amount: 5 })
    expect(events[1]).toMatchObject({
      before: { status: 'open', total: '100.00' },
      after: { status: expect.stringContaining('refund 1') },
    })
  })

  test.each([
    ['a ToolError', () => Promise.reject(new ToolError('No.')), 'tool.refused'],
    ['any other throw', () => Promise.reject(new Error('secret detail')), 'tool.failed'],
    [
      'an isError result',
      () => ({ isError: true, content: [{ type: 'text', text: 'No.' }] }),
      'tool.refused',
    ],
  ])('%s rolls back, and leaves no row event', async (_, end, code) => {
    script = async (ctx) => (await note(ctx, 1, 'x')) && end()
    const result = await app.execute(admin, 'run')
    expect(result.isError).toBe(true)
    expect(JSON.stringify(result)).not.toContain('secret')
    expect(await notes()).toEqual([null, null, null, null])
    expect(await eventsOf(result.callId)).toEqual([{ action: 'host.tool.run', error_code: code }])
  })

  test('withTx takes back its own writes, and the call goes on', async () => {
    script = async (ctx) => {
      await note(ctx, 1, 'outer')
      await ctx.withTx(async (tx) => {
        await note(tx, 2, 'kept')
        const broken = async (inner) =>
          (await note(inner, 3, 'lost')) && inner.dataAccess.update('invoice', 3, { total: -1 })
        await expect(tx.withTx(broken)).rejects.toMatchObject({ code: 'data.constraint' })
      })
      return note(ctx, 4, 'last')
    }
    const { callId } = await app.execute(admin, 'run')
    expect(await notes()).toEqual(['outer', 'kept', null, 'last'])
    expect(await eventsOf(callId)).toHaveLength(4)
  })

  test('a failed statement that the handler swallows still fails the call', async () => {
    script = async (ctx) =>
      (await note(ctx, 1, 'x')) && ctx.dataAccess.update('invoice', 1, { total: -1 }).catch(() => 'fine')
    expect((await app.call(admin, 'run')).error.code).toBe('data.constraint')
    expect(await notes()).toEqual([null, null, null, null])
  })

  test('a call that overruns is rolled back, and can write no more', async () => {
    let overrun
    script = (ctx) => new Promise(() => (overrun = ctx))
    // On a busy machine the time can be up before the handler begins.
    while (!overrun) expect((await app.call(admin, 'slow')).error.code).toBe('tool.timeout')
    expect(overrun.signal.aborted).toBe(true)
    await expect(note(overrun, 2, 'late')).rejects.toThrow('ended')
    expect(await notes()).toEqual([null, null, null, null])
  })

  test('a write that the handler does not await commits with its event, or not at all', async () => {
    policy.review = () => new Promise((resolve) => setImmediate(resolve, { allow: true }))
    const outcomes = new Set()
    for (let turns = 0; turns < 12; turns++) {
      let late: Promise<unknown>
      script = async (ctx) => {
        await note(ctx, 1, 'awaited')
        late = (async () => {
          for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate)
          await note(ctx, 2, `after ${turns}`)
        })().catch(() => {})
        return {}
      }
      const { callId } = await app.execute(admin, 'run')
      await late!
      const landed = (await notes())[1] === `after ${turns}`
      const updates = (await eventsOf(callId)).filter(({ action }) => action === 'update')
      expect(updates).toHaveLength(landed ? 2 : 1)
      outcomes.add(landed)
    }
    expect(outcomes).toEqual(new Set([true, false]))
  })

  test('a call that is already cancelled, or has half a character in it, writes nothing', async () => {
    const args = { object: 'invoice', id: 1, changes: { note: 'x' } }
    const cancelled = await app.call(admin, 'update_record', args, { signal: AbortSignal.abort() })
    const broken = await app.call(admin, 'update_record', { ...args, changes: { note: '\ud83d' } })
    expect([cancelled.error.code, broken.error.code]).toEqual(['tool.cancelled', 'tool.invalidArguments'])
    expect(await notes()).toEqual([null, null, null, null])
  })

  test.each(['refund', 'refund_now'])('concurrent calls of %s never pass a cap together', async (name) => {
    policy.decide = async ({ dataAccess, args }) => {
      const { rows } = await dataAccess.aggregate(
        'refund',
        { measures: [{ op: 'sum', field: 'amount', as: 'sum' }] },
        { all: true },
      )
      return Number(rows[0].sum) + args.amount > 100
        ? { allow: false, reason: 'Over the cap.' }
        : { allow: true }
    }
    const results = await Promise.all(
      Array.from({ length: 12 }, (_, n) => app.call(admin, name, { invoice_id: (n % 4) + 1, amount: 30 })),
    )
    const passed = results.filter(({ error }) => !error).length
    expect(await app.sql('SELECT count(*) FROM refund')).toEqual([{ count: String(passed) }])
    expect(name === 'refund' ? [3] : [1, 2, 3]).toContain(passed)
    for (const { error } of results)
      expect([undefined, 'mcp.policy.denied', 'data.conflict']).toContain(error?.code)
  })
})
