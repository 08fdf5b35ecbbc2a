import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Agent, createFileSystemTools, defineTool, ToolError } from 'toolweave/agent'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { call, collect, gate, outputsOf, partsOf, scriptedModel } from './scripted-model.ts'

const lookupOrder = {
  name: 'lookup_order',
  description: 'Finds an order',
  schema: z.object({ id: z.string() }),
  execute: async ({ id }) => ({ ok: true, resource: `order:${id}`, version: '7', status: 'shipped' }),
}

const tool = (name, execute, options = {}) => ({
  name,
  description: name,
  schema: z.object({}),
  execute,
  ...options,
})
const never = () => new Promise(() => {})
const kindsOf = (agent) => agent.getGraph().nodes.map((node) => node.kind)

describe('a run', () => {
  test.each([
    [{ roles: ['clerk'] }, ['ok', 'error', 'ok']],
    [{ roles: ['admin'], scopes: ['records:read'] }, ['ok', 'ok', 'error']],
    [{ roles: ['admin'], scopes: ['pay'] }, ['ok', 'ok', 'ok']],
  ])('has only the tools that its subject %j may use', async (subject, outcomes) => {
    const tools = [
      tool('a', () => 1),
      tool('b', () => 1, { roles: ['admin'] }),
      tool('c', () => 1, { requiredScope: 'pay' }),
    ]
    const model = scriptedModel([call('a'), call('b'), call('c'), 'Done.'])
    const { steps } = await new Agent({ model, tools, subject: { id: 'ann', ...subject } }).run('Go')
    expect(steps.flatMap(({ calls }) => calls.map(({ outcome }) => outcome))).toEqual(outcomes)
  })

  test.each(['lookupOrder', 'lookup-order', 'get_order'])('takes a tool named %s', async (name) => {
    const model = scriptedModel([call(name, { id: 'a' }), 'Done.'])
    const { steps } = await new Agent({ model, tools: [{ ...lookupOrder, name }] }).run('Look')
    expect(steps[0].calls).toMatchObject([{ tool: name, outcome: 'ok' }])
  })

  test("points from an AI SDK option to the Agent's own", () => {
    expect(() => new Agent({ model: scriptedModel([]), system: 'Be brief.' })).toThrow(
      'Did you mean "instructions"',
    )
  })

  test('refuses a tool name that providers would', () => {
    const tools = [{ ...lookupOrder, name: 'look up' }]
    expect(() => new Agent({ model: scriptedModel([]), tools })).toThrow('Its name must be')
  })

  test('takes a hand-written model that gives only content, with arguments as an object', async () => {
    const parts = [
      { type: 'tool-call', toolName: 'lookup_order', input: { id: 'a' } },
      { type: 'text', text: 'Done.' },
    ]
    const model = { ...scriptedModel([]), doGenerate: async () => ({ content: [parts.shift()] }) }
    expect(await new Agent({ model, tools: [lookupOrder] }).run('Look')).toMatchObject({
      text: 'Done.',
      steps: [{ calls: [{ args: { id: 'a' }, outcome: 'ok' }] }, {}],
    })
  })

  test.each(['v2', 'v3', 'v4'])(
    'calls a tool and answers, with a model of specification %s',
    async (version) => {
      const model = scriptedModel([call('lookup_order', { id: 'ord_123' }), 'It has shipped.'], version)
      const agent = new Agent({ model, tools: [lookupOrder] })
      const result = await agent.run('Where is ord_123?')

      expect(result).toMatchObject({
        status: 'completed',
        text: 'It has shipped.',
        usage: { inputTokens: 20, outputTokens: 10, cachedInputTokens: 4, totalTokens: 30 },
        steps: [{ calls: [{ tool: 'lookup_order', args: { id: 'ord_123' }, outcome: 'ok' }] }, { calls: [] }],
      })
      expect(kindsOf(agent)).toEqual(['goal', 'step', 'call', 'result', 'resource', 'step', 'answer'])
      expect(model.requests[0].tools).toMatchObject([
        { name: 'lookup_order', description: 'Finds an order', inputSchema: { required: ['id'] } },
      ])
      expect(JSON.parse(outputsOf(model.requests[1])[0].value).status).toBe('shipped')
    },
  )

  test('takes a model id for the default provider', async () => {
    const languageModel = vi.fn(() => scriptedModel(['Hello.']))
    vi.stubGlobal('AI_SDK_DEFAULT_PROVIDER', { languageModel })
    onTestFinished(() => void vi.unstubAllGlobals())
    expect((await new Agent({ model: 'acme/one', tools: [] }).run('Hi')).text).toBe('Hello.')
    expect(languageModel).toHaveBeenCalledWith('acme/one')
  })

  test('takes all three spellings, and converts arguments as the engine does', async () => {
    const schema = z.object({ n: z.number() })
    const tools = [
      defineTool({ name: 'a', description: 'a', inputSchema: schema, handler: ({ n }) => n + 1 }),
      {
        name: 'b',
        description: 'b',
        inputSchema: { type: 'object', properties: { n: { type: 'integer' } } },
        handler: (ctx) => ctx.args.n + 2,
      },
      { name: 'c', description: 'c', schema, execute: ({ n }) => n + 3 },
    ]
    const model = scriptedModel([['a', 'b', 'c'].map((name) => call(name, { n: '40' })), 'Done.'])
    await new Agent({ model, tools }).run('Add')
    expect(outputsOf(model.requests[1]).map((output) => output.value)).toEqual(['41', '42', '43'])
  })

  test('has the workspace tools by default, and none for an empty list', async () => {
    const model = scriptedModel(['One.', 'Two.'])
    await new Agent({ model }).run('Hi')
    await new Agent({ model, tools: [] }).run('Hi')
    expect(model.requests[0].tools.map(({ name }) => name)).toEqual([
      'read_file',
      'write_file',
      'edit_file',
      'bash_command',
    ])
    expect(model.requests[1].tools).toBeUndefined()
  })

  test('edits a file, after which its old text is no longer in the prompt', async () => {
    const rootDir = mkdtempSync(join(tmpdir(), 'agent-'))
    onTestFinished(() => rmSync(rootDir, { recursive: true }))
    const model = scriptedModel([
      call('write_file', { file_path: 'a.txt', content: 'one two' }),
      call('read_file', { file_path: 'a.txt' }),
      call('edit_file', { file_path: 'a.txt', old_string: 'two', new_string: '2' }),
      'Done.',
    ])
    await new Agent({ model, tools: createFileSystemTools({ rootDir }) }).run('Edit')
    expect(readFileSync(join(rootDir, 'a.txt'), 'utf8')).toBe('one 2')
    expect(JSON.stringify(outputsOf(model.requests[2]))).toContain('one two')
    expect(JSON.stringify(outputsOf(model.requests[3]))).not.toContain('one two')
  })

  test('gives a tool the subject, whose id replaces a userId', async () => {
    const whoami = { ...tool('whoami', ({ userId }) => userId), schema: z.object({ userId: z.string() }) }
    const model = scriptedModel([call('whoami', { userId: 'mallory' }), 'Done.'])
    const { steps } = await new Agent({ model, tools: [whoami], subject: { id: 'ann', roles: [] } }).run(
      'Who?',
    )
    expect(steps[0].calls[0].output).toContain('ann')
  })

  test('a follow-up goal is a new run that sees the conversation', async () => {
    const model = scriptedModel([call('lookup_order', { id: '1' }), 'Shipped.', 'Yesterday.'])
    const agent = new Agent({ model, tools: [lookupOrder] })
    const first = await agent.run('Where is it?')
    const second = await agent.run('When?')
    expect(second).toMatchObject({
      text: 'Yesterday.',
      usage: { totalTokens: 15 },
      steps: [{ text: 'Yesterday.' }],
    })
    expect(second.runId).not.toBe(first.runId)
    expect(partsOf(model.requests[2], 'text').map((part) => part.text)).toEqual([
      'Where is it?',
      'Shipped.',
      'When?',
    ])
  })

  test('an empty answer is not sent back as an empty message', async () => {
    const model = scriptedModel(['', 'Yes.'])
    const agent = new Agent({ model, tools: [] })
    await agent.run('One')
    await agent.run('Two')
    expect(model.requests[1].prompt.map(({ role }) => role)).toEqual(['system', 'user', 'user'])
  })
})

describe('a call that fails', () => {
  const ran = vi.fn()
  const tools = [
    { ...lookupOrder, execute: ran },
    tool('throws', () => Promise.reject(new Error('The disk is full.'))),
    tool('refuses', () => Promise.reject(new ToolError('Too late.', { code: 'order.closed' }))),
    tool('hangs', never, { timeoutMs: 5 }),
    tool('queries', (_, ctx) => ctx.dataAccess.find('ticket')),
  ]

  test.each([
    [call('lookup_order', { id: 7 }), 'tool.invalidArguments', 'id'],
    [call('lookup_order', { id: '7', extra: 1 }), 'tool.invalidArguments', 'extra'],
    [{ tool: 'lookup_order', input: '{"id": "7' }, 'tool.invalidArguments', 'not a JSON object'],
    [call('lookup_orders'), 'tool.notFound', 'Did you mean'],
    [call('throws'), 'tool.failed', 'The disk is full.'],
    [call('refuses'), 'order.closed', 'Too late.'],
    [call('hangs'), 'tool.timeout', 'may have taken effect'],
    [call('queries'), 'tool.failed', 'needs an engine'],
  ])('%j is recorded as %s, and goes back to the model', async (move, errorCode, words) => {
    const model = scriptedModel([move, 'Sorry.'])
    const agent = new Agent({ model, tools })
    expect((await agent.run('Try')).status).toBe('completed')
    expect(agent.getGraph().nodes[3]).toMatchObject({ kind: 'result', errorCode })
    expect(outputsOf(model.requests[1])).toEqual([
      { type: 'error-text', value: expect.stringContaining(words) },
    ])
    expect(partsOf(model.requests[1], 'tool-call')[0].input).toBeTypeOf('object')
    expect(ran).not.toHaveBeenCalled()
  })
})

describe('parallel calls', () => {
  test('run together, and their results keep the order of the calls', async () => {
    const { open, opened } = gate()
    const tools = [tool('slow', () => opened.then(() => 1)), tool('quick', () => (open(), 2))]
    const model = scriptedModel([[call('slow'), call('quick')], 'Done.'])
    await new Agent({ model, tools }).run('Both')
    expect(outputsOf(model.requests[1]).map((output) => output.value)).toEqual(['1', '2'])
  })

  test('keep to maxParallelCalls, and stay apart when the provider gives them one id', async () => {
    let [running, most] = [0, 0]
    const count = tool('count', async () => {
      most = Math.max(most, ++running)
      await new Promise(setImmediate)
      running--
    })
    const model = scriptedModel([Array(5).fill({ ...call('count'), id: 'same' }), 'Done.'])
    await new Agent({ model, tools: [count], maxParallelCalls: 2 }).run('Count')
    expect(most).toBe(2)
    expect(new Set(partsOf(model.requests[1], 'tool-result').map((part) => part.toolCallId)).size).toBe(5)
  })
})

describe('a run that stops short', () => {
  const endless = () => scriptedModel((step) => call('lookup_order', { id: String(step) }))

  test.each([
    [{ maxSteps: 3 }, 'agent.maxSteps', 3],
    [{ maxTokens: 20 }, 'agent.maxTokens', 2],
  ])('%j ends it with every call answered, and it can be resumed', async (limit, code, steps) => {
    const agent = new Agent({ model: endless(), tools: [lookupOrder], ...limit })
    const result = await agent.run('Go')
    expect(result).toMatchObject({ status: 'limited', text: '', error: { code } })
    expect(result.steps.map((step) => step.calls[0].outcome)).toEqual(Array(steps).fill('ok'))
    expect((await agent.run()).steps).toHaveLength(steps * 2)
  })

  test.each([
    ['a model that never answers', () => scriptedModel(never)],
    ['a model that answers at once for ever', endless],
  ])('timeoutMs ends %s', async (_, model) => {
    const agent = new Agent({ model: model(), tools: [lookupOrder], maxSteps: Infinity })
    expect(await agent.run('Go', { timeoutMs: 30 })).toMatchObject({
      status: 'limited',
      error: { code: 'agent.timeout' },
    })
  })

  test('an abort reaches the running tool, and the next is not started', async () => {
    const controller = new AbortController()
    let seen
    const second = vi.fn()
    const tools = [
      tool('first', (_, ctx) => ((seen = ctx.signal), controller.abort(), never())),
      tool('second', second),
    ]
    const agent = new Agent({
      model: scriptedModel([[call('first'), call('second')]]),
      tools,
      maxParallelCalls: 1,
    })
    const result = await agent.run('Go', { signal: controller.signal })
    expect(result.status).toBe('aborted')
    expect(seen.aborted).toBe(true)
    expect(second).not.toHaveBeenCalled()
    expect(result.steps[0].calls.map((made) => made.output)).toEqual([
      expect.stringContaining('may have taken effect'),
      expect.stringContaining('before this call began'),
    ])
  })

  test('a signal that has already aborted asks the model nothing', async () => {
    const model = scriptedModel([])
    const result = await new Agent({ model, tools: [] }).run('Go', { signal: AbortSignal.abort() })
    expect([result.status, model.requests.length]).toEqual(['aborted', 0])
  })

  test('a failed run keeps its graph, and the same goal resumes it', async () => {
    const model = scriptedModel([call('lookup_order', { id: '1' }), new Error('Overloaded'), 'Shipped.'])
    const agent = new Agent({ model, tools: [lookupOrder] })
    const failed = await agent.run('Where?')
    expect(failed).toMatchObject({ status: 'failed', error: { code: 'agent.modelFailed' } })
    expect(kindsOf(agent)).toEqual(['goal', 'step', 'call', 'result', 'resource'])
    expect(await agent.run('Where?')).toMatchObject({ runId: failed.runId, text: 'Shipped.' })
  })

  test('a reply that was cut off is no answer', async () => {
    const model = scriptedModel([
      { content: [{ type: 'text', text: 'It is' }], finishReason: 'length' },
      'It is late.',
    ])
    const agent = new Agent({ model, tools: [] })
    expect(await agent.run('Well?')).toMatchObject({
      status: 'limited',
      error: { code: 'agent.maxOutputTokens' },
    })
    expect((await agent.run()).text).toBe('It is late.')
    expect(model.requests[1].prompt.at(-1).role).toBe('user')
  })
})

describe('streaming', () => {
  const script = () => [
    {
      content: [
        { type: 'text', text: 'Let me look.' },
        { type: 'tool-call', toolCallId: 'a', toolName: 'work', input: '' },
      ],
    },
    'All done.',
  ]
  const work = tool('work', (_, ctx) => ctx.progress({ progress: 1 }))

  test('stream gives the tokens, with a gap between steps', async () => {
    const stream = new Agent({ model: scriptedModel(script()), tools: [work] }).stream('Go')
    expect(await collect(stream)).toEqual(['Let ', 'me ', 'look.', '\n\nAll ', 'done.'])
    expect((await stream.result).text).toBe('All done.')
  })

  test('streamEvents gives everything in order', async () => {
    const events = await collect(
      new Agent({ model: scriptedModel(script()), tools: [work] }).streamEvents('Go'),
    )
    expect(
      events
        .map((event) => event.type)
        .filter((type) => type !== 'text-delta')
        .join(' '),
    ).toBe('start step-start step-finish tool-call tool-progress tool-result step-start step-finish finish')
    expect(events.at(-1).result.text).toBe('All done.')
  })

  test('leaving a stream aborts the run and frees the Agent', async () => {
    const model = scriptedModel((step) => (step === 0 ? never() : 'Back.'))
    const agent = new Agent({ model, tools: [] })
    const events = agent.streamEvents('Go')
    for await (const event of events) if (event.type === 'step-start') break
    expect((await events.result).status).toBe('aborted')
    expect((await agent.run()).text).toBe('Back.')
  })

  test('a stream that a provider finishes with no reason and no usage is no answer', async () => {
    const finish = {
      type: 'finish',
      finishReason: { unified: 'other' },
      usage: { inputTokens: {}, outputTokens: {} },
    }
    const doStream = () => ({
      stream: ReadableStream.from([{ type: 'text-delta', id: 0, delta: 'Half' }, finish]),
    })
    const agent = new Agent({ model: { ...scriptedModel([]), doStream }, tools: [] })
    await expect(collect(agent.stream('Go'))).rejects.toThrow('ended before the reply was complete')
  })

  test('stream throws when the run fails', async () => {
    const agent = new Agent({ model: scriptedModel([new Error('No credit')]), tools: [] })
    await expect(collect(agent.stream('Go'))).rejects.toThrow('The model failed: No credit')
  })
})

describe('misuse', () => {
  const model = scriptedModel(never)

  test.each([
    [undefined, '"model" must be'],
    [{ model: { specificationVersion: 'v1' } }, 'specification v1'],
    [{ model, maxStep: 1 }, 'Did you mean "maxSteps"?'],
    [{ model, maxSteps: 0 }, '"maxSteps" must be a whole number from 1 up'],
    [{ model, tools: { lookupOrder } }, '"tools" must be an array'],
    [{ model, tools: [[lookupOrder]] }, 'Spread a list'],
    [{ model, tools: [lookupOrder, lookupOrder] }, 'Two tools are named "lookup_order"'],
    [{ model, tools: [{ ...lookupOrder, auth: 'admin' }] }, 'only an engine can check'],
  ])('options %# are refused with the reason', (options, reason) => {
    expect(() => new Agent(options)).toThrow(reason)
  })

  test('a bad goal is refused, and leaves nothing in the graph', async () => {
    const agent = new Agent({ model, tools: [] })
    await expect(agent.run(' ')).rejects.toThrow('not empty')
    await expect(agent.run()).rejects.toThrow('no run to resume')
    await expect(agent.run('x'.repeat(1_000_000))).rejects.toThrow('maxPromptTokens is 48000')
    expect(agent.getGraph().nodes).toEqual([])
  })

  test('one Agent does one thing at a time', async () => {
    const agent = new Agent({ model, tools: [] })
    const controller = new AbortController()
    const first = agent.run('One', { signal: controller.signal })
    await expect(agent.run('Two')).rejects.toMatchObject({ code: 'agent.busy' })
    controller.abort()
    await first
  })
})
