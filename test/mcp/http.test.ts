import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import * as fastPath from '../../src/adapters/mcp/fast-path.ts'
import { onPostgres } from '../support/database.ts'
import { bodyOf } from '../support/engine.ts'
import { bearer, connectMcp, MODERN, postMcp, serveEngine, VERSIONS } from '../support/mcp.ts'

const readFastRequest = vi.spyOn(fastPath, 'readFastRequest')
const initializeReply = vi.spyOn(fastPath, 'initializeReply')

const none = z.object({})
const blocks = [
  { type: 'image', data: 'AAEC', mimeType: 'image/png' },
  { type: 'resource', resource: { uri: 'note://1', mimeType: 'text/plain', text: 'Hello' } },
  { type: 'resource_link', uri: 'note://2', name: 'second' },
]
const waiting = new Map<string, AbortSignal>()
const release = new Set<string>()

const tools = [
  {
    name: 'contact',
    description: 'Gives an address',
    inputSchema: none,
    outputSchema: z.object({ email: z.email() }),
    handler: () => ({ email: 'ana@example.com' }),
  },
  {
    name: 'halve',
    description: 'Halves a number',
    inputSchema: z.object({ n: z.int() }),
    outputSchema: z.object({ half: z.number() }),
    annotations: { title: 'Halve', readOnlyHint: true },
    handler: ({ n }) => ({ half: n / 2 }),
  },
  { name: 'show', description: 'Shows things', inputSchema: none, handler: () => ({ content: blocks }) },
  {
    name: 'count',
    description: 'Reports progress',
    inputSchema: z.object({ id: z.string() }),
    async handler({ id }, ctx) {
      for (const progress of [1, 1, 2]) ctx.progress({ progress, total: 2, message: `step ${progress}` })
      // The client drops progress that it reads together with the result.
      await eventually(() => expect(release.has(id)).toBe(true))
    },
  },
  {
    name: 'wait',
    description: 'Writes a note, then waits until it is released or cancelled',
    inputSchema: z.object({ id: z.string(), write: z.boolean().default(true) }),
    async handler({ id, write }, ctx) {
      if (write) await ctx.dataAccess.create('note', { id })
      waiting.set(id, ctx.signal)
      await vi.waitUntil(() => ctx.signal.aborted || release.has(id), { timeout: 20_000 })
    },
  },
  {
    name: 'stall',
    description: 'Runs a slow statement',
    inputSchema: none,
    handler: (_, ctx) => ctx.dataAccess.find('slow'),
  },
]

const fields = [{ name: 'id', type: 'string', primary: true }]
const permissions = { agent: { read: 'all', create: true } }
const headers = bearer('sk-agent')
let server

beforeAll(async () => {
  server = await serveEngine({
    sql: `CREATE TABLE note (id text PRIMARY KEY); CREATE VIEW slow AS SELECT pg_sleep(100)::text AS id`,
    objects: [
      { name: 'note', fields, permissions },
      { name: 'slow', fields, permissions: { agent: { read: 'all' } } },
    ],
    tools,
    policies: [
      {
        name: 'hide',
        match: { tools: ['contact'] },
        decide: () => ({ allow: true, mask: { email: '***' } }),
      },
    ],
    config: {
      auth: {
        source: {
          'sk-agent': { id: 'agent', roles: ['agent'] },
          'sk-other': { id: 'other', roles: ['agent'] },
        },
      },
      adapters: { mcp: { instructions: 'Notes are kept in English.' } },
      limits: { statementTimeoutMs: 110_000, callTimeoutMs: 110_000 },
    },
  })
})
afterAll(() => server.close())

const stored = async (id) => (await server.sql('SELECT id FROM note WHERE id = $1', [id])).length
const eventOf = async (query) => (await server.engine.audit.query({ ...query, kind: 'call' })).rows[0]
const eventually = (check) => vi.waitFor(check, { timeout: 20_000 })

describe.each(VERSIONS)('%s', (version) => {
  const post = (method, params, more = {}) =>
    postMcp(server.url, method, params, { version, ...more, headers: { ...headers, ...more.headers } })

  test.each([
    ['tools/list', {}],
    ['tools/call', { name: 'halve', arguments: { n: '3' } }],
    ['tools/call', { name: 'halve', arguments: { n: 'Grüße' } }],
    ['tools/call', { name: 'show', _meta: { 'host/traceId': 'a' } }],
    ['tools/call', { name: 'absent' }],
    [
      'tools/call',
      {
        name: 'create_record',
        arguments: { object: 'note', data: { id: 'x' }, dry_run: true },
      },
    ],
  ])('the fast path and the SDK give the same reply to %s %j', async (method, params) => {
    const comparable = ({ status, body }) => ({
      status,
      body: JSON.parse(JSON.stringify(body).replace(/[\da-f-]{36}/g, 'id')),
    })
    const byFastPath = await post(method, params, { id: 'a"b' })
    expect(readFastRequest.mock.results.at(-1).value).toBeDefined()
    readFastRequest.mockReturnValueOnce(undefined)
    expect(comparable(byFastPath)).toEqual(comparable(await post(method, params, { id: 'a"b' })))
    expect(byFastPath.body).toMatchObject({ id: 'a"b', result: {} })
  })

  test.each([
    ['a list as arguments', { name: 'show', arguments: [] }, {}],
    ['no name', { arguments: {} }, {}],
    ['a fractional id', { name: 'show' }, { id: 1.5 }],
    ['an unknown version', { name: 'show' }, { headers: { 'mcp-protocol-version': '2020-01-01' } }],
    version === MODERN
      ? ['a header that names another tool', { name: 'show' }, { headers: { 'mcp-name': 'halve' } }]
      : ['no stream in Accept', { name: 'show' }, { headers: { accept: 'application/json' } }],
    [
      'malformed capabilities',
      {
        name: 'show',
        _meta: {
          'io.modelcontextprotocol/protocolVersion': MODERN,
          'io.modelcontextprotocol/clientCapabilities': { roots: 1 },
        },
      },
      {},
    ],
  ])('a call with %s is a protocol error', async (_, params, more) => {
    const { body } = await post('tools/call', params, more)
    expect(body.error.code).toBeLessThan(0)
  })

  test('headers name the run and make a repeat safe, and the result names its audit event', async () => {
    const params = { name: 'create_record', arguments: { object: 'note', data: { id: `once-${version}` } } }
    const more = { headers: { 'x-run-id': `run-${version}`, 'idempotency-key': version } }
    const first = (await post('tools/call', params, more)).body.result
    expect((await post('tools/call', params, more)).body.result.content).toEqual(first.content)
    expect(await eventOf({ callId: first._meta['toolweave/callId'] })).toMatchObject({
      action: 'mcp.tool.create_record',
      runId: `run-${version}`,
      isError: false,
    })
  })

  test.each([true, 'true'])('a dry run asked for with %j writes nothing', async (asked) => {
    const params = {
      name: 'create_record',
      arguments: { object: 'note', data: { id: 'dry' } },
      _meta: { 'toolweave/dryRun': asked },
    }
    expect(bodyOf((await post('tools/call', params)).body.result)).toMatchObject({ dryRun: true })
    expect(await stored('dry')).toBe(0)
  })

  test('a caller who hangs up cancels the call', async () => {
    const id = `gone-${version}`
    const abort = new AbortController()
    const call = post('tools/call', { name: 'wait', arguments: { id } }, { signal: abort.signal })
    await eventually(() => expect(waiting.has(id)).toBe(true))
    abort.abort()
    await expect(call).rejects.toThrow('abort')
    await eventually(() => expect(waiting.get(id).aborted).toBe(true))
    expect(await stored(id)).toBe(0)
  })
})

describe.each(['2025-11-25', MODERN])('the official client on %s', (version) => {
  let client
  beforeAll(async () => {
    client = await connectMcp(server.url, headers, version)
  })
  afterAll(() => client.close())

  test('gets instructions, annotations, structured content and other kinds of content', async () => {
    expect(client.getInstructions()).toMatch(/list_objects[^]*check_approval[^]*Notes are kept in English\.$/)
    const { tools: listed } = await client.listTools()
    expect(listed.find(({ name }) => name === 'halve')).toMatchObject({
      title: 'Halve',
      annotations: { readOnlyHint: true },
      outputSchema: { required: ['half'] },
    })
    expect(JSON.stringify(listed)).not.toMatch(/"\$ref"|"\$schema"|"type":\[/)
    expect((await client.callTool({ name: 'halve', arguments: { n: 3 } })).structuredContent).toEqual({
      half: 1.5,
    })
    expect((await client.callTool({ name: 'show' })).content).toEqual(blocks)
  })

  test('accepts masked structured content', async () => {
    await client.listTools()
    expect((await client.callTool({ name: 'contact' })).structuredContent).toEqual({ email: '***' })
  })

  test('gets rising progress', async () => {
    const updates = []
    const onprogress = (update) => updates.push(update) === 2 && release.add(version)
    await client.callTool({ name: 'count', arguments: { id: version } }, { onprogress })
    expect(updates).toEqual([1, 2].map((progress) => ({ progress, total: 2, message: `step ${progress}` })))
  })

  test('cancels a call, which rolls back', async () => {
    const id = `cancelled-${version}`
    const abort = new AbortController()
    const call = client.callTool({ name: 'wait', arguments: { id } }, { signal: abort.signal })
    await eventually(() => expect(waiting.has(id)).toBe(true))
    abort.abort()
    await expect(call).rejects.toThrow()
    await eventually(async () =>
      expect(await eventOf({ tool: 'wait' })).toMatchObject({
        errorCode: 'tool.cancelled',
        meta: { args: { id } },
      }),
    )
    expect(await stored(id)).toBe(0)
  })

  test.runIf(onPostgres).each([
    ['stall', {}],
    ['search_records', { object: 'slow' }],
  ])('cancels the running statement of %s', async (name, args) => {
    const sleepers = () =>
      server.sql(
        `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`,
      )
    const abort = new AbortController()
    const call = client.callTool({ name, arguments: args }, { signal: abort.signal })
    await eventually(async () => expect(await sleepers()).toHaveLength(1))
    abort.abort()
    await expect(call).rejects.toThrow()
    await eventually(async () => expect(await sleepers()).toHaveLength(0))
  })
})

test('a cancellation stops neither another credential, nor either of two calls that share its id', async () => {
  const start = async (id) => {
    const call = postMcp(
      server.url,
      'tools/call',
      { name: 'wait', arguments: { id, write: false } },
      { headers, id: 7 },
    )
    await eventually(() => expect(waiting.has(id)).toBe(true))
    return { call }
  }
  const cancel = (key) =>
    postMcp(server.url, 'notifications/cancelled', { requestId: 7 }, { headers: bearer(key), id: null })
  const first = await start('first')
  await cancel('sk-other')
  const second = await start('second')
  await cancel('sk-agent')
  release.add('first').add('second')
  for (const { call } of [first, second]) expect((await call).body.result.isError).toBeUndefined()
})

test.each(['2025-06-18', '2025-11-25'])(
  'the fast path and the SDK give the same handshake for %s',
  async (protocolVersion) => {
    const params = {
      protocolVersion,
      capabilities: { roots: { listChanged: true } },
      clientInfo: { name: 'a', version: '1' },
    }
    const byFastPath = await postMcp(server.url, 'initialize', params, { headers })
    expect(initializeReply).toHaveLastReturnedWith(byFastPath.text)
    initializeReply.mockReturnValueOnce(undefined)
    expect(byFastPath.body).toEqual((await postMcp(server.url, 'initialize', params, { headers })).body)
    expect(byFastPath.headers.has('mcp-session-id')).toBe(false)
  },
)

test('the 2026 tool list may be cached only privately', async () => {
  const { body } = await postMcp(server.url, 'tools/list', {}, { version: MODERN, headers })
  expect(body.result.cacheScope).toBe('private')
})

test('a body that is not JSON is a parse error, and there is no stream to GET', async () => {
  const broken = await fetch(server.url, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: '{',
  })
  expect([broken.status, (await broken.json()).error.code]).toEqual([400, -32700])
  expect((await fetch(server.url, { headers })).status).toBe(405)
})

describe('a caller with no credential', () => {
  test.each(['2025-11-25', MODERN])('lists and calls only public tools on %s', async (version) => {
    const client = await connectMcp(server.url, {}, version)
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['ping'])
    expect(client.getInstructions()).not.toContain('English')
    expect(bodyOf(await client.callTool({ name: 'ping' })).status).toBe('pong')
    await client.close()
  })

  test('gets one 401 for private and absent tools, in a batch, and where the address asks for it', async () => {
    const [known, unknown] = await Promise.all(
      ['show', 'absent'].map((name) => postMcp(server.url, 'tools/call', { name })),
    )
    expect([known.status, known.headers.get('www-authenticate')]).toEqual([401, 'Bearer realm="toolweave"'])
    expect(unknown.body).toEqual(known.body)
    const batch = await fetch(server.url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify([{ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'show' } }]),
    })
    expect(batch.status).toBe(401)
    expect((await postMcp(`${server.url}?auth=required`, 'tools/list')).status).toBe(401)
  })
})

test('closing lets a running call finish', async () => {
  const params = { name: 'wait', arguments: { id: 'last' }, _meta: { progressToken: 1 } }
  const call = postMcp(server.url, 'tools/call', params, { version: MODERN, headers })
  await eventually(() => expect(waiting.has('last')).toBe(true))
  const closed = server.engine.app.close()
  await eventually(() => expect(server.engine.app.server.listening).toBe(false))
  release.add('last')
  expect((await call).body.result).toMatchObject({ content: [{ text: 'null' }] })
  await closed
})
