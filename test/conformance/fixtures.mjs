import { setTimeout as sleep } from 'node:timers/promises'

// The suite sends no credential, so the tools that it calls by name are public.
const fixture = (name, description, handler) => ({
  name,
  description,
  auth: 'public',
  inputSchema: { type: 'object', properties: {} },
  handler,
})

const text = (words) => ({ type: 'text', text: words })
const image = {
  type: 'image',
  mimeType: 'image/png',
  data: 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==',
}
const audio = {
  type: 'audio',
  mimeType: 'audio/wav',
  data: 'UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=',
}
const resource = {
  type: 'resource',
  resource: { uri: 'test://note', mimeType: 'text/plain', text: 'A note.' },
}

export const fixtures = [
  fixture('test_simple_text', 'Answers with text', () => ({ content: [text('Some text.')] })),
  fixture('test_image_content', 'Answers with an image', () => ({ content: [image] })),
  fixture('test_audio_content', 'Answers with audio', () => ({ content: [audio] })),
  fixture('test_embedded_resource', 'Answers with a resource', () => ({ content: [resource] })),
  fixture('test_multiple_content_types', 'Answers with several kinds', () => ({
    content: [text('Several:'), image, resource],
  })),
  fixture('test_error_handling', 'Always fails', () => {
    throw new Error('This tool always fails.')
  }),
  fixture('test_tool_with_progress', 'Reports progress', async (ctx) => {
    for (const progress of [0, 50, 100]) {
      ctx.progress({ progress, total: 100 })
      await sleep(50)
    }
    return 'done'
  }),
  fixture('test_logging_tool', 'Logs nothing to a client that did not ask for it', () => 'done'),
  fixture('test_streaming_elicitation', 'Streams progress, and never a request of its own', (ctx) => {
    ctx.progress({ progress: 1 })
    return 'done'
  }),
]
