import { Agent, toMermaid } from 'toolweave/agent'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { call, outputsOf, scriptedModel } from './scripted-model.ts'

const tool = (name, execute, options = {}) => ({
  name,
  description: name,
  schema: z.object({}),
  execute,
  ...options,
})

async function finishedRun(output: unknown = { resource: 'a', version: 1 }, goal = 'Go') {
  const model = scriptedModel([{ ...call('work'), id: 'c1' }, 'Done.'])
  const agent = new Agent({ model, tools: [tool('work', () => output)] })
  await agent.run(goal, { runId: 'r1' })
  return agent
}

describe('the graph', () => {
  test('the same run has the same addresses, and another result changes all that follow from it', async () => {
    const ids = async (output) => (await finishedRun(output)).getGraph().nodes.map((node) => node.id)
    const [first, again, other] = [await ids(1), await ids(1), await ids(2)]
    expect(again).toEqual(first)
    expect(other.map((id, place) => id === first[place])).toEqual([true, true, true, false, false, false])
  })

  test('cannot be changed through what it hands out', async () => {
    const agent = await finishedRun()
    const { nodes } = agent.getGraph()
    expect(() => (nodes[3].content[0].text = 'forged')).toThrow(TypeError)
    nodes.length = 0
    expect(agent.getGraph().nodes).toHaveLength(7)
  })

  test('Mermaid keeps text as text', async () => {
    const agent = await finishedRun('"]\nclick n0 call x() %%{init}%%', '`a` <img src=x> "b" #35; 日本語')
    const lines = toMermaid(agent.getGraph()).trimEnd().split('\n')
    expect(lines[1]).toBe('  n0(["goal #96;a#96; #60;img src#61;x#62; #34;b#34; #35;35#59; 日本語"])')
    for (const line of lines.slice(1))
      expect(line).toMatch(/^ {2}n\d+( --> n\d+|[[({]+"[^"<>%`[\]]*"[\])}]+)$/)
    expect(lines.filter((line) => line.endsWith('--> n4'))).toEqual(['  n3 --> n4'])
    expect(toMermaid(agent.getGraph(), { allEdges: true }).match(/--> n4/g)).toHaveLength(4)
  })
})

describe('a saved state', () => {
  const sortKeys = (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => b.localeCompare(a)))
      : value

  test.each([
    ['as it is', (state) => state],
    [
      'as a file with a BOM and CRLF',
      (state) => `\uFEFF${JSON.stringify(state, null, 2).replaceAll('\n', '\r\n')}`,
    ],
    ['with its keys in another order', (state) => JSON.parse(JSON.stringify(state, sortKeys))],
  ])('gives the same graph %s', async (_, save) => {
    const agent = await finishedRun({
      content: [{ type: 'text', text: 'half \ud83d of an emoji, \0 and 😀' }],
    })
    const model = scriptedModel([])
    const restored = new Agent({ model, tools: [], state: save(agent.getState()) })
    expect(restored.getGraph()).toEqual(agent.getGraph())
    expect(await restored.run()).toMatchObject({ status: 'completed', text: 'Done.', runId: 'r1' })
    expect(model.requests).toEqual([])
  })

  test.each([
    [(state) => void (state.nodes[2].input = '{"amount":1}'), 'node 2 does not match its address'],
    [(state) => void state.nodes.pop(), 'nodes are missing'],
    [(state) => void state.nodes.splice(1, 1), 'node 1 is malformed'],
    [(state) => void (state.nodes[1].parents = [[0, 1e15]]), 'node 1 is malformed'],
    [(state) => void (state.format = 2), 'its format is 2'],
    [(state) => JSON.stringify(state).slice(0, -9), 'it is not JSON'],
    [(state) => ({ state }), 'not what getState() gives'],
  ])('is refused when damaged: %#', async (damage, reason) => {
    const copy = structuredClone((await finishedRun()).getState())
    const state = damage(copy) ?? copy
    expect(() => new Agent({ model: scriptedModel([]), tools: [], state })).toThrow(reason)
  })
})

describe('onState', () => {
  test('after a crash in a step, only calls that are safe to repeat are made again', async () => {
    const [pay, mail, look] = [vi.fn(), vi.fn(), vi.fn()]
    const tools = [
      tool('pay', pay),
      tool('mail', mail),
      tool('look', look, { annotations: { readOnlyHint: true } }),
    ]
    const states = []
    const model = scriptedModel([[call('pay'), call('mail'), call('look')], 'Done.'])
    await new Agent({ model, tools, maxParallelCalls: 1, onState: (state) => states.push(state) }).run('Go')

    const afterPaying = states.find((state) => state.nodes.at(-1).kind === 'result')
    const resumed = scriptedModel(['Checked.'])
    await new Agent({ model: resumed, tools, state: afterPaying }).run()
    expect([pay, mail, look].map((made) => made.mock.calls.length)).toEqual([1, 1, 2])
    expect(outputsOf(resumed.requests[0])[1].value).toContain('tool.interrupted')
  })

  test('a call is not made unless the state before it was saved', async () => {
    const pay = vi.fn()
    const onState = (state) => (state.nodes.length > 1 ? Promise.reject(new Error('Disk full')) : undefined)
    const result = await new Agent({
      model: scriptedModel([call('pay')]),
      tools: [tool('pay', pay)],
      onState,
    }).run('Go')
    expect(result).toMatchObject({ status: 'failed', error: { code: 'agent.saveFailed' } })
    expect(pay).not.toHaveBeenCalled()
  })
})
