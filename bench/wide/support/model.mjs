/** A model that answers at once with the one part that `next(request)` gives: text, or a tool call. */
export function mockModel(next) {
  async function doGenerate(request) {
    const { part, inputTokens = 1 } = next(request)
    return {
      content: [part],
      finishReason: { unified: part.type === 'text' ? 'stop' : 'tool-calls' },
      usage: { inputTokens: { total: inputTokens }, outputTokens: { total: 20 } },
      warnings: [],
    }
  }
  return { specificationVersion: 'v3', provider: 'script', modelId: 'bench', supportedUrls: {}, doGenerate }
}
