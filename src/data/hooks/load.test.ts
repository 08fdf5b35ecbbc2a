import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { EngineError } from '../../contract/errors.ts'
import { loadHooks } from './load.ts'

const INPUT = { object: 'ticket', subject: { id: 'ann', roles: [] }, id: 1, before: { n: 0 }, after: null }

async function load(code, script = {}, fileName = 'server.js') {
  const schemaDir = mkdtempSync(join(tmpdir(), 'toolweave-hooks-'))
  onTestFinished(() => rmSync(schemaDir, { recursive: true }))
  mkdirSync(join(schemaDir, 'objects/ticket'), { recursive: true })
  writeFileSync(join(schemaDir, 'objects/ticket', fileName), code)
  const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() }
  const problems = []
  const objects = [{ name: 'ticket', file: 'objects/ticket/schema.json' }]
  const settings = { enabled: true, timeoutMs: 20_000, memoryBytes: 32 * 2 ** 20, ...script }
  const runner = await loadHooks({ schemaDir, objects, script: settings, log }, problems)
  const update = (data = {}, dataAccess = {}) => runner.run('beforeUpdate', { ...INPUT, data }, dataAccess)
  return { runner, problems, log, update }
}

const hook = (body, script?) => load(`export async function beforeUpdate(ctx) {\n${body}\n}`, script)

describe('loading', () => {
  test('a file with a BOM and CRLF gives its hooks', async () => {
    const { runner, problems } = await load('\uFEFFawait 1\r\nexport const afterDelete = () => {}\r\n')
    expect(problems).toEqual([])
    expect([runner.has('ticket', 'afterDelete'), runner.has('ticket', 'beforeDelete')]).toEqual([true, false])
  })

  test.each([
    'export default { beforeUpdate: () => ({ n: 1 }) }',
    'module.exports = { beforeUpdate: () => ({ n: 1 }) }',
    'exports.beforeUpdate = () => ({ n: 1 })',
  ])('%j gives its hook', async (code) => {
    const { update, problems } = await load(code)
    expect([problems, await update()]).toEqual([[], { n: 1 }])
  })

  test.each([
    ['\n\nexport function beforeCreate( {{', 'line 3', /SyntaxError/],
    ['// beforeUpdat\nexport function beforeUpdat() {}', 'line 2', /Did you mean "beforeUpdate"/],
    ['export const beforeCreate = 1', 'line 1', /not a function/],
    ['export default function () {}', 'line 1', /"default" is not the name of a hook/],
    ['\nmodule.exports = { beforeCreat() {} }', 'line 2', /Did you mean "beforeCreate"/],
    ['import fs from "node:fs"', undefined, /node:fs.*no imports/],
    ['await new Promise(() => {})', undefined, /nothing will ever settle/],
  ])('%j is a start-up problem', async (code, place, text) => {
    const { problems } = await load(code)
    expect(problems.map((problem) => [problem.file, problem.place])).toEqual([
      ['objects/ticket/server.js', place],
    ])
    expect(`${problems[0].message} ${problems[0].fix}`).toMatch(text)
  })

  test('a file that would never run, or too little memory, is a problem', async () => {
    expect((await load('', {}, 'server.ts')).problems).toMatchObject([{ file: 'objects/ticket/server.ts' }])
    expect((await load('', { memoryBytes: 1000 })).problems).toMatchObject([
      { place: 'subsystems.script.memoryBytes' },
    ])
  })

  test('while scripts are off, a hook is not loaded, and the log says so', async () => {
    const { runner, problems, log } = await hook('not JavaScript', { enabled: false })
    expect([runner.has('ticket', 'beforeUpdate'), problems]).toEqual([false, []])
    expect(log.warn).toHaveBeenCalledWith(
      { files: ['objects/ticket/server.js'] },
      expect.stringMatching(/do not run/),
    )
  })
})

describe('values', () => {
  test.each([
    ['ctx.data.n++', { n: 2, s: 'a' }],
    ['delete ctx.changes.s', { n: 1 }],
    ['ctx.changes = { t: ctx.subject.id }', { t: 'ann' }],
    ['return { n: ctx.before.n }', { n: 0, s: 'a' }],
    ['return ctx', { n: 1, s: 'a' }],
    ['ctx.data.n = 2n ** 64n', { n: '18446744073709551616', s: 'a' }],
    ['ctx.data.s += "\\0😀\\ud800"', { n: 1, s: 'a\0😀\ud800' }],
  ])('%s', async (body, values) => {
    expect(await (await hook(body)).update({ n: 1, s: 'a' })).toEqual(values)
  })

  test('values that the hook leaves alone come back as they were', async () => {
    const data = { zero: -0, big: 2n ** 64n, nan: Number.NaN, bytes: Buffer.from([255]), at: new Date(0) }
    expect(await (await hook('ctx.data.n = 1')).update(data)).toEqual({ ...data, n: 1 })
  })

  test('no state passes between calls, and each draws its own random numbers', async () => {
    const { update } = await load(`let calls = 0
      export const beforeUpdate = () => ({
        counts: [++calls, (globalThis.n = (globalThis.n ?? 0) + 1), (Object.prototype.m = ({}.m ?? 0) + 1)],
        random: Math.random(),
      })`)
    const results = []
    for (let call = 0; call < 20; call++) results.push(await update())
    expect(results.map(({ counts }) => counts)).toEqual(Array(20).fill([1, 1, 1]))
    expect(new Set(results.map(({ random }) => random)).size).toBe(20)
  })

  test('memory that an earlier call filled is blank for the next', async () => {
    const { update } = await hook(`const bytes = new Uint8Array(500_000)
      const blank = !bytes.includes(255)
      globalThis.kept = [bytes.fill(255), Array.from({ length: 5_000 }, (_, n) => ({ ['key' + n]: n }))]
      return { blank, last: kept[1].at(-1) }`)
    for (let call = 0; call < 30; call++)
      expect(await update()).toEqual({ blank: true, last: { key4999: 4999 } })
  })

  test('nothing of the host is in reach', async () => {
    const { update } = await hook(`const global = ctx.dataAccess.find.constructor('return globalThis')()
      return {
        found: ['process', 'require', 'fetch', 'std', 'os', 'setTimeout', 'WebAssembly'].filter((name) => name in global),
        imported: await import('node:fs').then(() => true, () => false),
      }`)
    expect(await update()).toEqual({ found: [], imported: false })
  })

  test('console writes to the log, up to a limit', async () => {
    const { update, log } = await hook('for (let n = 0; n < 500; n++) console.log("seen", { n })')
    await update()
    expect(log.info).toHaveBeenCalledTimes(100)
    expect(log.info).toHaveBeenCalledWith({ object: 'ticket', hook: 'beforeUpdate' }, 'seen {"n":0}')
  })
})

describe('refusals and faults', () => {
  test.each([
    ['ctx.refuse("Closed.", "Reopen it.")', { message: 'Closed.', hint: 'Reopen it.' }],
    ['try { ctx.refuse("Closed.") } catch {}', { message: 'Closed.' }],
    ['throw new Error("Closed.")', { message: 'Closed.' }],
    ['throw "Closed."', { message: 'Closed.' }],
  ])('%s refuses', async (body, error) => {
    await expect((await hook(body)).update()).rejects.toMatchObject({ code: 'hook.refused', ...error })
  })

  test.each([
    ['a bug', 'ctx.after.secret', /TypeError/],
    ['NaN', 'ctx.data.n = 0 / 0', /n is NaN/],
    ['a forgotten await', 'ctx.data.n = Promise.resolve(1)', /promise/],
    [
      'undefined in a filter',
      'await ctx.dataAccess.find("a", { filter: { $or: [{ id: undefined }] } })',
      /id is undefined/,
    ],
    ['a promise that never settles', 'await new Promise(() => {})', /ever settle/],
    ['deep recursion', 'const dive = () => dive() + 1; dive()', /stack/],
    ['deep recursion in a built-in', 'JSON.parse("[".repeat(1e6))', /stack/],
    ['growing strings', 'const all = []; for (;;) all.push("x".repeat(1e5) + all.length)', /memory/],
    ['growing objects', 'let list; for (;;) list = { list }', /memory/],
    [
      'typed arrays',
      'const all = []; for (let n = 0; n < 64; n++) all.push(new Uint8Array(2 ** 20))',
      /memory/,
    ],
  ])('%s fails with its cause only in the log, and the next call works', async (_name, body, cause) => {
    const { update, log } = await hook(`if (ctx.data.bad) { ${body} }`)
    await expect(update({ bad: true })).rejects.toMatchObject({
      code: 'hook.failed',
      message: 'The beforeUpdate hook of "ticket" failed, so the write was refused.',
    })
    expect(log.error.mock.calls[0][0].reason).toMatch(cause)
    expect(await update({ n: 1 })).toEqual({ n: 1 })
  })

  test.each([
    'for (;;) try { for (;;); } catch {}',
    'for (;;) await 0',
    'for (;;) await ctx.dataAccess.find("a")',
    '/(a+)+$/.test("a".repeat(60) + "!")',
    'Array.prototype.indexOf.call({ length: 2 ** 53 - 1 }, 1)',
  ])('%s runs out of time, and the next call works', async (body) => {
    const { update, log } = await hook(`if (ctx.data.bad) { ${body} }`, { timeoutMs: 1_000 })
    await expect(update({ bad: true }, { find: async () => null })).rejects.toMatchObject({
      code: 'hook.failed',
    })
    expect(log.error.mock.calls[0][0].reason).toMatch(/timeoutMs/)
    expect(await update({ n: 1 })).toEqual({ n: 1 })
  })

  test('memory and depth within the limits can be used, but values past them are not sent', async () => {
    const { update } = await hook(`const depth = (n) => (n ? depth(n - 1) + 1 : 0)
      return { n: new Uint8Array(20e6).length + depth(500) }`)
    expect(await update()).toEqual({ n: 20_000_500 })
    await expect(update({ text: 'x'.repeat(40e6) })).rejects.toMatchObject({ code: 'hook.failed' })
  })
})

describe('requests', () => {
  const duplicate = new EngineError('data.duplicate', { message: 'Taken.' })
  const failing = { create: () => Promise.reject(duplicate), find: async () => null }

  test.each([
    'await ctx.dataAccess.create("a", {})',
    'ctx.dataAccess.create("a", {})',
    'ctx.dataAccess.create("a", {}); await ctx.dataAccess.find("a")',
    '[1].forEach(async () => { await ctx.dataAccess.create("a", {}) })',
  ])('a failure that %s does not handle keeps its code', async (body) => {
    await expect((await hook(body)).update({}, failing)).rejects.toBe(duplicate)
  })

  test('a failure can be caught by its code', async () => {
    const { update } = await hook(
      'try { await ctx.dataAccess.create("a", {}) } catch ({ code }) { return { code } }',
    )
    expect(await update({}, failing)).toEqual({ code: 'data.duplicate' })
  })

  test('hooks that run at once, and inside each other, keep apart', async () => {
    const { update } = await hook(`const { n } = ctx.data
      const [inner] = await Promise.all([ctx.dataAccess.update('ticket', 1, { n: n - 1 })])
      return { sum: n + inner.sum }`)
    const dataAccess = { update: async (_object, _id, { n }) => (n ? update({ n }, dataAccess) : { sum: 0 }) }
    const results = await Promise.all([1, 2, 3, 4, 5].map((n) => update({ n }, dataAccess)))
    expect(results.map(({ sum }) => sum)).toEqual([1, 3, 6, 10, 15])
  })
})
