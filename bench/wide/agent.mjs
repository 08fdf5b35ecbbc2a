// One scripted task of 1,000 steps, run by the Agent with its defaults and by the AI SDK's own loop.
import { generateText, stepCountIs, tool } from 'ai'
import { z } from 'zod'
import { Agent } from '../../dist/agent/index.js'
import { mockModel } from './support/model.mjs'

const BUDGET_TOKENS = 48_000
const GOAL = 'Check every order, and report those that are late.'
const description = 'Finds an order with its lines'
const schema = z.object({ id: z.number() })

/** About 1 kB. Every tenth step reads an earlier order again, which has changed. */
function lookUpOrder({ id }) {
  const order = id % 10 === 9 ? id - 5 : id
  const lines = Array.from({ length: 12 }, (_, line) => ({
    sku: `SKU-${(order * 31 + line * 7) % 5_000}`,
    name: 'Replacement part, standard size',
    quantity: line + 1,
    price: '19.90',
  }))
  return { resource: `order:${order}`, version: String(id), status: 'shipped', lines }
}

/** Both loops' prompts are counted alike, as the Agent estimates them: their JSON, at three bytes a token. */
const tokensOf = ({ prompt, tools }) => Math.ceil(Buffer.byteLength(JSON.stringify([prompt, tools])) / 3)

/** Answers at once, so the time between its reply and the next request is the loop's own. */
function scriptedModel(steps) {
  const promptTokens = []
  const overheadsMs = []
  const cachedTokens = []
  let previous = ''
  let repliedAt
  const model = mockModel((request) => {
    if (repliedAt) overheadsMs.push(performance.now() - repliedAt)
    const id = promptTokens.push(tokensOf(request))
    const text = JSON.stringify(request.prompt)
    cachedTokens.push(id > 1 && text.startsWith(previous) ? promptTokens.at(-2) : 0)
    previous = text.slice(0, -1)
    const call = {
      type: 'tool-call',
      toolCallId: `call_${id}`,
      toolName: 'order',
      input: JSON.stringify({ id }),
    }
    repliedAt = performance.now()
    const part = id < steps ? call : { type: 'text', text: 'None is late.' }
    return { part, inputTokens: promptTokens.at(-1) }
  })
  return { model, promptTokens, overheadsMs, cachedTokens }
}

async function measure(steps, loop) {
  const { model, ...measured } = scriptedModel(steps)
  const { text } = await loop(model, steps)
  if (text !== 'None is late.' || measured.promptTokens.length !== steps)
    throw new Error('The run did not finish.')
  return measured
}

const ours = (model, maxSteps) =>
  new Agent({
    model,
    maxSteps,
    maxPromptTokens: BUDGET_TOKENS,
    tools: [{ name: 'order', description, schema, execute: lookUpOrder }],
  }).run(GOAL)

const theirs = (model, steps) =>
  generateText({
    model,
    prompt: GOAL,
    stopWhen: stepCountIs(steps),
    tools: { order: tool({ description, inputSchema: schema, execute: lookUpOrder }) },
  })

const sum = (values) => values.reduce((total, value) => total + value, 0)
const mean = (values) => sum(values) / values.length

export default async function ({ quick }) {
  const steps = quick ? 200 : 1_000
  for (const loop of [ours, theirs]) await measure(100, loop)
  const [agent, sdk] = [await measure(steps, ours), await measure(steps, theirs)]
  // The first fifth is left out of the comparison, since the prompt is still growing to its budget.
  const fifth = ({ overheadsMs }, place) =>
    mean(overheadsMs.slice((steps * place) / 5, (steps * (place + 1)) / 5))
  const [ourTokens, theirTokens] = [sum(agent.promptTokens), sum(sdk.promptTokens)]
  return [
    {
      name: 'Agent: largest prompt',
      value: Math.max(...agent.promptTokens),
      unit: 'tokens',
      target: BUDGET_TOKENS,
    },
    { name: 'Agent: all prompts', value: ourTokens, unit: 'tokens' },
    { name: 'AI SDK loop: all prompts', value: theirTokens, unit: 'tokens' },
    {
      name: 'Agent: prompt tokens against the AI SDK loop',
      value: ourTokens / theirTokens,
      unit: '×',
      target: 0.2,
    },
    {
      name: 'Agent: tokens that repeat the whole prompt before',
      value: (100 * sum(agent.cachedTokens)) / ourTokens,
      unit: '%',
    },
    { name: 'Agent: overhead a step', value: mean(agent.overheadsMs), unit: 'ms', target: 2 },
    {
      name: 'Agent: overhead a step, second fifth of the run',
      value: fifth(agent, 1),
      unit: 'ms',
      target: 2,
    },
    { name: 'Agent: overhead a step, last fifth of the run', value: fifth(agent, 4), unit: 'ms', target: 2 },
    { name: 'AI SDK loop: overhead a step, last fifth of the run', value: fifth(sdk, 4), unit: 'ms' },
  ]
}
