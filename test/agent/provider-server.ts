import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'

export interface Reply {
  thinking?: string
  text?: string
  calls?: { name: string; args: unknown }[]
  /** Answers with this HTTP error. */
  status?: number
  /** What becomes of a stream after its first words. */
  breaks?: 'error' | 'reset' | 'end' | 'hang'
}

/** A loopback server that speaks Anthropic's Messages API and OpenAI's Chat Completions from a script. */
export async function startProviderServer(script: Reply[] | ((body) => Reply | Promise<Reply>)) {
  const requests: any[] = []
  const closed: Promise<unknown>[] = []
  const server = createServer(async (request, response) => {
    const body = await json(request)
    const step = requests.push(body) - 1
    closed.push(once(response, 'close'))
    const reply = Array.isArray(script) ? script[step] : await script(body)
    const format = request.url.endsWith('/messages') ? anthropic : openAi
    const error = { type: 'error', error: { type: 'api_error', message: 'Scripted failure' } }
    if (reply.status || !body.stream) {
      response.writeHead(reply.status ?? 200, { 'content-type': 'application/json', 'retry-after': '0' })
      return response.end(JSON.stringify(reply.status ? error : format.whole(reply, step)))
    }
    const frame = (event) => `data: ${JSON.stringify(event)}\n\n`
    const frames = format.events(reply, step).map(frame)
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    if (!reply.breaks) return response.end(frames.join(''))
    response.write(frames.slice(0, 3).join(''), () => {
      if (reply.breaks === 'reset') response.destroy()
      else if (reply.breaks !== 'hang') response.end(reply.breaks === 'error' ? frame(error) : '')
    })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    server.closeAllConnections()
    server.close()
  })
  return { baseURL: `http://127.0.0.1:${server.address().port}/v1`, requests, closed }
}

const words = (text = '') => text.match(/\S+ ?/g) ?? []
const halves = (args) =>
  JSON.stringify(args)
    .match(/^(.?)(.*)$/)
    .slice(1)

const anthropic = {
  whole: ({ thinking, text, calls = [] }: Reply, step) => ({
    type: 'message',
    id: `msg_${step}`,
    role: 'assistant',
    content: [
      ...(thinking ? [{ type: 'thinking', thinking, signature: `signed:${thinking}` }] : []),
      ...(text ? [{ type: 'text', text }] : []),
      ...calls.map(({ name, args }, place) => ({
        type: 'tool_use',
        id: `id_${step}_${place}`,
        name,
        input: args,
      })),
    ],
    stop_reason: calls.length > 0 ? 'tool_use' : 'end_turn',
    usage: { input_tokens: 70, cache_read_input_tokens: 30, output_tokens: 10 },
  }),
  events(reply: Reply, step) {
    const { content, stop_reason, ...message } = anthropic.whole(reply, step)
    const deltasOf = ({ type, text, thinking, signature, input }) => {
      if (type === 'text') return words(text).map((word) => ({ type: 'text_delta', text: word }))
      if (type === 'tool_use')
        return halves(input).map((half) => ({ type: 'input_json_delta', partial_json: half }))
      return [
        { type: 'thinking_delta', thinking },
        { type: 'signature_delta', signature },
      ]
    }
    const empty = { text: { text: '' }, thinking: { thinking: '', signature: '' }, tool_use: { input: {} } }
    return [
      { type: 'message_start', message },
      ...content.flatMap((block, index) => [
        { type: 'content_block_start', index, content_block: { ...block, ...empty[block.type] } },
        ...deltasOf(block).map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ]),
      { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 10 } },
      { type: 'message_stop' },
    ]
  },
}

const openAi = {
  whole: ({ thinking, text, calls = [] }: Reply, step) => ({
    choices: [
      {
        message: {
          role: 'assistant',
          content: text,
          reasoning_content: thinking,
          tool_calls: calls.map(({ name, args }, place) => ({
            id: `id_${step}_${place}`,
            type: 'function',
            function: { name, arguments: JSON.stringify(args) },
          })),
        },
        finish_reason: calls.length > 0 ? 'tool_calls' : 'stop',
      },
    ],
    usage: { prompt_tokens: 100, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 30 } },
  }),
  events(reply: Reply, step) {
    const { choices, usage } = openAi.whole(reply, step)
    const [{ message, finish_reason }] = choices
    const deltas = [
      { role: 'assistant' },
      { reasoning_content: reply.thinking },
      ...words(reply.text).map((content) => ({ content })),
      ...message.tool_calls.flatMap(({ id, function: { name, arguments: text } }, index) => [
        { tool_calls: [{ index, id, function: { name, arguments: text.slice(0, 1) } }] },
        { tool_calls: [{ index, function: { arguments: text.slice(1) } }] },
      ]),
    ]
    return [
      ...deltas.map((delta) => ({ choices: [{ delta }] })),
      { choices: [{ delta: {}, finish_reason }], usage },
    ]
  },
}
