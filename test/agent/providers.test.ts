import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { Agent } from 'toolweave/agent'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { type Reply, startProviderServer } from './provider-server.ts'
import { collect } from './scripted-model.ts'

const providers = {
  anthropic: (baseURL) => createAnthropic({ baseURL, apiKey: 'dummy' })('claude-sonnet-4-5'),
  'openai-compatible': (baseURL) =>
    createOpenAICompatible({ name: 'local', baseURL, apiKey: 'dummy' })('local-model'),
}

const stock = {
  name: 'stock',
  description: 'Counts an item',
  schema: z.object({ item: z.string() }),
  execute: ({ item }) => (item === 'lamp' ? { left: 3 } : Promise.reject(new Error('No such item.'))),
}

const twoSteps: Reply[] = [
  {
    thinking: 'Count both.',
    text: 'One moment.',
    calls: [
      { name: 'stock', args: { item: 'lamp' } },
      { name: 'stock', args: { item: 'yeti' } },
    ],
  },
  { text: 'Three lamps are left.' },
]

async function start(provider: string, script: Reply[], options = {}) {
  const server = await startProviderServer(script)
  const model = providers[provider](server.baseURL)
  return { ...server, model, agent: new Agent({ model, tools: [stock], ...options }) }
}

const modes = { run: (agent) => agent.run('Count'), stream: (agent) => agent.streamEvents('Count').result }

describe.each(Object.keys(providers))('%s', (provider) => {
  describe.each(Object.entries(modes))('%s', (_, run) => {
    test('makes parallel calls and answers', async () => {
      const { agent, requests } = await start(provider, twoSteps, { modelSettings: { maxOutputTokens: 77 } })
      expect(await run(agent)).toMatchObject({
        status: 'completed',
        text: 'Three lamps are left.',
        usage: { inputTokens: 200, cachedInputTokens: 60, outputTokens: 20 },
        steps: [{ text: 'One moment.', calls: [{ outcome: 'ok' }, { outcome: 'error' }] }, {}],
      })
      expect(requests[0].max_tokens).toBe(77)
      expect(JSON.stringify(requests[0].tools)).toContain('Counts an item')
      expect(JSON.stringify(requests[1].messages)).toMatch(
        /id_0_0.*id_0_1.*id_0_0.*left.*id_0_1.*No such item/,
      )
    })

    test('tries again after a 429, up to maxRetries', async () => {
      const { agent, requests } = await start(provider, [
        { status: 429 },
        { status: 503 },
        { status: 429 },
        { status: 429 },
        { text: 'Yes.' },
      ])
      expect((await run(agent)).error.message).toBe('The model failed (HTTP 429): Scripted failure')
      expect(requests).toHaveLength(3)
      expect((await run(agent)).text).toBe('Yes.')
    })

    test('fails at once on a 401, and keeps what was done', async () => {
      const { agent, requests } = await start(provider, [twoSteps[0], { status: 401 }])
      const result = await run(agent)
      expect(result).toMatchObject({ status: 'failed', steps: [{ calls: [{ outcome: 'ok' }, {}] }] })
      expect(requests).toHaveLength(2)
      expect(JSON.stringify(result.error)).toBe(
        '{"code":"agent.modelFailed","message":"The model failed (HTTP 401): Scripted failure"}',
      )
    })
  })

  test('streams words and reasoning as they come', async () => {
    const { agent } = await start(provider, twoSteps)
    const events = await collect(agent.streamEvents('Count'))
    const texts = (type) => events.filter((event) => event.type === type).map((event) => event.text)
    expect(texts('text-delta')).toEqual(['One ', 'moment.', 'Three ', 'lamps ', 'are ', 'left.'])
    expect(texts('reasoning-delta')).toEqual(['Count both.'])
  })

  test.each(['error', 'reset', 'end'] as const)(
    'a stream that breaks (%s) gives no answer',
    async (breaks) => {
      const { agent } = await start(provider, [{ text: 'Half of it', breaks }], { maxRetries: 0 })
      const result = await modes.stream(agent)
      expect(result).toMatchObject({
        status: 'failed',
        text: '',
        steps: [],
        error: { code: 'agent.modelFailed' },
      })
      if (breaks === 'error') expect(result.error.message).toContain('Scripted failure')
    },
  )

  test('leaving a stream closes the connection', async () => {
    const { agent, closed } = await start(provider, [{ text: 'Half of it', breaks: 'hang' }])
    const stream = agent.stream('Count')
    for await (const _ of stream) break
    await closed[0]
    expect((await stream.result).status).toBe('aborted')
  })
})

describe.each(Object.entries(modes))('anthropic %s', (_, run) => {
  test('gets its signed reasoning back from a restored state, with cache marks', async () => {
    const { agent, model, requests } = await start('anthropic', twoSteps, { maxSteps: 1 })
    const state = JSON.stringify((await run(agent)).state)
    await run(new Agent({ model, tools: [stock], state }))

    const { system, messages } = requests[1]
    const cached = { cache_control: { type: 'ephemeral' } }
    expect(messages[1].content[0]).toEqual({
      type: 'thinking',
      thinking: 'Count both.',
      signature: 'signed:Count both.',
    })
    expect(system).toMatchObject([cached])
    expect(messages[0].content).toMatchObject([cached])
    expect(messages[2].content).toMatchObject([{ type: 'tool_result' }, { is_error: true, ...cached }])
  })
})
