/** What the model does in one step: answers with text, makes calls, or gives a raw reply. */
export type Move = string | Call | Call[] | { content: unknown[]; finishReason?: string } | Error

type Call = { tool: string; args?: unknown; input?: string; id?: string }

export const call = (tool: string, args: unknown = {}): Call => ({ tool, args })

let nextCallId = 0

/** A language model that follows a script, and keeps the requests that it was sent. */
export function scriptedModel(
  script: Move[] | ((step: number, request) => Move | Promise<Move>),
  version = 'v3',
) {
  const requests: any[] = []
  async function doGenerate(request) {
    const step = requests.push(request) - 1
    const move = Array.isArray(script) ? script[step] : await script(step, request)
    if (move === undefined) throw new Error(`The script has no step ${step}.`)
    if (move instanceof Error) throw move
    const { content, finishReason = 'stop' } = toReply(move)
    return version === 'v2'
      ? { content, finishReason, usage: { inputTokens: 10, outputTokens: 5, cachedInputTokens: 2 } }
      : {
          content,
          finishReason: { unified: finishReason },
          usage: { inputTokens: { total: 10, cacheRead: 2 }, outputTokens: { total: 5 } },
        }
  }
  async function doStream(request) {
    const { content, ...finish } = await doGenerate(request)
    const parts = content.flatMap((part, id) =>
      part.type === 'text'
        ? [
            { type: 'text-start', id },
            ...part.text.split(/(?<= )/).map((delta) => ({ type: 'text-delta', id, delta })),
            { type: 'text-end', id },
          ]
        : [part],
    )
    return { stream: ReadableStream.from([...parts, { type: 'finish', ...finish }]) }
  }
  return {
    specificationVersion: version,
    provider: 'script',
    modelId: 'test',
    doGenerate,
    doStream,
    requests,
  }
}

function toReply(move: Exclude<Move, Error>) {
  if (typeof move === 'string') return { content: [{ type: 'text', text: move }] }
  if ('content' in move) return move
  const content = [move]
    .flat()
    .map(({ tool, args, input = JSON.stringify(args), id = `call_${nextCallId++}` }) => ({
      type: 'tool-call',
      toolCallId: id,
      toolName: tool,
      input,
    }))
  return { content, finishReason: 'tool-calls' }
}

export function partsOf(request, type: string) {
  return request.prompt
    .flatMap(({ content }) => (Array.isArray(content) ? content : []))
    .filter((part) => part.type === type)
}

/** The outputs of the tools, as a request shows them to the model. */
export const outputsOf = (request): { type: string; value: string }[] =>
  partsOf(request, 'tool-result').map((part) => part.output)

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = []
  for await (const item of items) all.push(item)
  return all
}

/** A promise with its `resolve`, for holding a tool or a model at a known point. */
export function gate() {
  let open
  const opened = new Promise<void>((resolve) => (open = resolve))
  return { open, opened }
}
