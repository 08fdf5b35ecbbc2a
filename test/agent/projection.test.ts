import * as fc from 'fast-check'
import { Agent } from 'toolweave/agent'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { call, outputsOf, partsOf, scriptedModel } from './scripted-model.ts'

const echo = {
  name: 'echo',
  description: 'Gives back its arguments, padded',
  schema: z.object({
    note: z.string().optional(),
    size: z.number().default(300),
    resource: z.string().optional(),
    version: z.number().optional(),
  }),
  execute: ({ size, ...rest }) => ({ ...rest, padding: '.'.repeat(size) }),
}

const options = { tools: [echo], maxPromptTokens: 4_000, maxSteps: 1_000 }
const filler = (count) => Array.from({ length: count }, (_, step) => call('echo', { note: `filler${step}` }))
const tokensOf = ({ prompt, tools }) => Buffer.byteLength(JSON.stringify([prompt, tools])) / 3
const shownIn = (request) => JSON.stringify(request.prompt)

test('whatever the steps, a prompt is in budget, has its goal, pairs its calls and is its step’s parents', async () => {
  const args = fc.record(
    {
      size: fc.oneof({ weight: 9, arbitrary: fc.nat(600) }, fc.nat(40_000)),
      note: fc.oneof(
        { weight: 9, arbitrary: fc.string({ unit: 'grapheme' }) },
        fc.constant('語"'.repeat(4_000)),
      ),
      resource: fc.constantFrom('a', 'b', 'c'),
      version: fc.nat(2),
    },
    { requiredKeys: ['size'] },
  )
  const goals = fc.array(
    fc.array(fc.array(args, { minLength: 1, maxLength: 4 }), { maxLength: 25, size: 'max' }),
    {
      minLength: 1,
      maxLength: 3,
    },
  )
  const property = fc.property(goals, async (work) => {
    const model = scriptedModel(
      work.flatMap((steps, goal) => [
        ...steps.map((calls) => calls.map((it) => call('echo', it))),
        `answer ${goal}`,
      ]),
    )
    const agent = new Agent({ model, ...options })
    for (const goal of work.keys()) expect((await agent.run(`goal ${goal}`)).text).toBe(`answer ${goal}`)

    const { nodes } = agent.getGraph()
    const byId = new Map(nodes.map((node) => [node.id, node]))
    for (const [place, step] of nodes.filter((node) => node.kind === 'step').entries()) {
      const request = model.requests[place]
      const parents = (...kinds) =>
        step.parents.map((id) => byId.get(id)).filter(({ kind }) => kinds.includes(kind))
      const idsOf = (type) => partsOf(request, type).map((part) => part.toolCallId)
      const texts = partsOf(request, 'text')
        .map((part) => part.text)
        .filter((text) => !text.startsWith('['))

      expect(tokensOf(request)).toBeLessThanOrEqual(options.maxPromptTokens)
      expect(request.prompt[1].role).toBe('user')
      expect(texts).toContain(
        nodes.slice(0, nodes.indexOf(step)).findLast((node) => node.kind === 'goal').text,
      )
      expect(idsOf('tool-result')).toEqual(idsOf('tool-call'))
      expect(parents('goal', 'answer').map((node) => node.text)).toEqual(texts)
      expect(parents('call').map((node) => node.toolCallId)).toEqual(idsOf('tool-call'))
      expect(
        parents('result')
          .map((node) => node.parents[0])
          .sort(),
      ).toEqual(
        parents('call')
          .map(({ id }) => id)
          .sort(),
      )
      expect(parents('step')).toHaveLength(request.prompt.filter(({ role }) => role === 'assistant').length)
    }
  })
  await fc.assert(property, { seed: 6, numRuns: 25 })
})

test('most prompts are the one before, extended', async () => {
  const model = scriptedModel([...filler(200), 'Done.'])
  await new Agent({ model, ...options }).run('Go')
  const { requests } = model
  const extended = requests
    .slice(1)
    .filter((request, step) => shownIn(request).startsWith(shownIn(requests[step]).slice(0, -1)))
  expect(extended.length).toBeGreaterThan(160)
  expect(shownIn(requests.at(-1))).toMatch(/\[1\d\d earlier steps are not shown/)
})

test('a run that is restored at every step sends the same prompts', async () => {
  const script = [...filler(40).map((made, step) => ({ ...made, id: `c${step}` })), 'Done.']
  const [whole, pieces] = [scriptedModel(script), scriptedModel(script)]
  await new Agent({ model: whole, ...options }).run('Go')
  let result
  do {
    const state = result && JSON.stringify(result.state)
    result = await new Agent({ model: pieces, ...options, state, maxSteps: 1 }).run('Go')
  } while (result.status === 'limited')
  expect(pieces.requests.map(shownIn)).toEqual(whole.requests.map(shownIn))
})

test('the latest version of a resource outlasts other steps, and an older one goes at once', async () => {
  const order = (version, note) => call('echo', { resource: 'order:1', version, note })
  const model = scriptedModel([
    order(1, 'packed'),
    order(1, 'labelled'),
    order(2, 'shipped'),
    ...filler(100),
    'Done.',
  ])
  await new Agent({ model, ...options }).run('Go')
  const outputs = (step) => JSON.stringify(outputsOf(model.requests.at(step)))
  expect(outputs(2)).toMatch(/packed.*labelled/)
  expect(outputs(3)).toMatch(/Superseded.*Superseded.*shipped/)
  expect(outputs(3)).not.toMatch(/packed|labelled/)
  expect(outputs(-1)).toContain('shipped')
  expect(outputs(-1)).not.toContain('filler20')
})

test('a step that was left out comes back when a goal is about it', async () => {
  const script = [
    ...filler(30),
    call('echo', { note: 'Zanzibar warehouse' }),
    ...filler(100),
    'Done.',
    'There.',
  ]
  const model = scriptedModel(script)
  const agent = new Agent({ model, ...options })
  await agent.run('Go')
  await agent.run('What about zanzibar?')
  expect(shownIn(model.requests.at(-2))).not.toContain('Zanzibar warehouse')
  expect(shownIn(model.requests.at(-1))).toContain('Zanzibar warehouse')
})

test('a huge result is shortened and marked in the prompt, and whole in the graph', async () => {
  const model = scriptedModel([[call('echo', { size: 5_000_000 }), call('echo', { note: 'small' })], 'Done.'])
  const { steps } = await new Agent({ model, ...options }).run('Go')
  const [huge, small] = outputsOf(model.requests[1])
  expect(huge.value).toMatch(/\[\d+ characters are left out/)
  expect(small.value).toBe(steps[0].calls[1].output)
  expect(steps[0].calls[0].output.length).toBeGreaterThan(5_000_000)
})

test('a step that cannot fit stops the run in place of passing the budget', async () => {
  const model = scriptedModel([filler(200)])
  const result = await new Agent({ model, ...options }).run('Go')
  expect(result).toMatchObject({ status: 'limited', error: { code: 'agent.maxPromptTokens' } })
  const roomier = new Agent({
    model: scriptedModel(['Done.']),
    ...options,
    state: result.state,
    maxPromptTokens: 99_000,
  })
  expect((await roomier.run()).text).toBe('Done.')
})
