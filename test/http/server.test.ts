import { once } from 'node:events'
import { connect } from 'node:net'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { createApp } from '../../src/adapters/http/app.ts'
import { createLog } from '../../src/config/log.ts'
import { DEFAULT_LIMITS } from '../../src/contract/limits.ts'

const log = createLog('silent')
const apps = []
afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())))

/** The shared server with a host's own routes: one that echoes, and one that answers only when released. */
function start({ limits = {}, server = {}, db } = {}) {
  const refusals = []
  const waiting = []
  const settings = { limits: { ...DEFAULT_LIMITS, ...limits }, server }
  const app = createApp({ settings, log, db, refused: (code) => refusals.push(code) })
  app.post('/echo', (request) => ({ body: request.body }))
  app.get('/slow', () => new Promise((resolve) => waiting.push(() => resolve({ done: true }))))
  apps.push(app)
  const post = (payload, headers = {}) =>
    app.inject({
      method: 'POST',
      url: '/echo',
      payload,
      headers: { 'content-type': 'application/json', ...headers },
    })
  const listen = () => app.listen({ host: '127.0.0.1', port: 0 })
  const arrived = (count) => vi.waitFor(() => expect(waiting).toHaveLength(count), 20_000)
  return { app, post, listen, refusals, waiting, arrived }
}

describe('Host and Origin', () => {
  const server = {
    publicUrl: 'https://ops.example.com',
    allowedHosts: ['Engine.internal'],
    allowedOrigins: ['https://app.example.com'],
  }
  test.each([
    [{ host: 'localhost:3000' }, 200],
    [{ host: '127.0.0.1:3000' }, 200],
    [{ host: '[::1]:3000' }, 200],
    [{ host: 'ops.example.com' }, 200],
    [{ host: 'ENGINE.internal:8080' }, 200],
    [{ host: 'other.example.com' }, 403],
    [{ host: 'localhost.example.com' }, 403],
    [{ host: '127.0.0.1.example.com' }, 403],
    [{ host: 'example.com@localhost' }, 403],
    [{ origin: 'http://localhost:5173' }, 200],
    [{ origin: 'https://ops.example.com' }, 200],
    [{ origin: 'https://app.example.com' }, 200],
    [{ host: 'engine.internal:8080', origin: 'http://engine.internal:8080' }, 200],
    [{ origin: 'http://app.example.com' }, 403],
    [{ origin: 'https://localhost.example.com' }, 403],
    [{ origin: 'null' }, 403],
  ])('%j gets %i', async (headers, status) => {
    const { post, refusals } = start({ server })
    expect((await post('{}', headers)).statusCode).toBe(status)
    expect(refusals).toEqual(status === 403 ? ['auth.forbidden'] : [])
  })

  test('only a listed origin may read replies, and never with cookies', async () => {
    const { app, post } = start({ server })
    const headers = { origin: 'https://app.example.com', 'access-control-request-headers': 'authorization' }
    const preflight = await app.inject({ method: 'OPTIONS', url: '/echo', headers })
    expect(preflight.statusCode).toBe(204)
    expect(preflight.headers).toMatchObject({
      'access-control-allow-origin': headers.origin,
      'access-control-allow-headers': 'authorization',
    })
    expect(preflight.headers).not.toHaveProperty('access-control-allow-credentials')
    expect((await post('{}', { origin: 'http://localhost:5173' })).headers).not.toHaveProperty(
      'access-control-allow-origin',
    )
  })
})

describe('bodies', () => {
  const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth)

  test('the size limit is exact, and is named', async () => {
    const { post } = start({ limits: { bodyBytes: 100 } })
    expect((await post(`"${'a'.repeat(98)}"`)).statusCode).toBe(200)
    const reply = await post(`"${'a'.repeat(99)}"`)
    expect(reply.statusCode).toBe(413)
    expect(reply.json().error).toMatchObject({
      code: 'limit.exceeded',
      message: expect.stringMatching(/100 bytes.*bodyBytes/),
    })
  })

  test('a body that is declared too large is refused before it is sent', async () => {
    const { port } = new URL(await start().listen())
    const socket = connect(port, '127.0.0.1')
    socket.write(
      'POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 1000000000\r\n\r\n',
    )
    expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 413/)
    socket.destroy()
  })

  test('a client that sends all of a large body before it reads still gets the refusal', async () => {
    const socket = connect(new URL(await start().listen()).port, '127.0.0.1').pause()
    const size = 32 * 2 ** 20
    socket.write(
      `POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ${size}\r\n\r\n`,
    )
    await new Promise((resolve, reject) =>
      socket
        .on('error', reject)
        .write(Buffer.alloc(size), (error) => (error ? reject(error) : resolve(size))),
    )
    expect(String(await once(socket.resume(), 'data'))).toMatch(/^HTTP\/1.1 413/)
    socket.destroy()
  })

  test('the depth limit is exact, and is named', async () => {
    const { post } = start()
    expect((await post(nested(64))).statusCode).toBe(200)
    for (const depth of [65, 1_000_000]) {
      expect((await post(nested(depth))).json().error).toMatchObject({
        code: 'limit.exceeded',
        message: expect.stringMatching(/64.*jsonDepth/),
      })
    }
  })

  test('brackets in strings are not depth, after a BOM and CRLF too', async () => {
    const body = { text: `\\"${'['.repeat(100)}\\`, next: [1] }
    const saved = `\uFEFF${JSON.stringify(body, null, 2).replaceAll('\n', '\r\n')}`
    expect((await start().post(saved)).json()).toEqual({ body })
  })

  test.each([
    [
      'broken JSON, which is not quoted back',
      '{"token": sk-secret}',
      {},
      400,
      /^The body is not valid JSON[^-]*$/,
    ],
    ['bytes that are not UTF-8', Buffer.from('"caf\xe9"', 'latin1'), {}, 400, /UTF-8/],
    ['a form', 'a=1', { 'content-type': 'application/x-www-form-urlencoded' }, 415, /content type/],
    ['plain text, which any page can send', '{}', { 'content-type': 'text/plain' }, 415, /content type/],
  ])('%s is refused', async (_, payload, headers, status, message) => {
    const reply = await start().post(payload, headers)
    expect(reply.statusCode).toBe(status)
    expect(reply.json().error).toMatchObject({
      code: 'request.invalid',
      message: expect.stringMatching(message),
    })
  })
})

test('every failure has the one error body, and hides its cause', async () => {
  const { app } = start()
  app.get('/broken/:id', () => {
    throw new Error('password=hunter2')
  })
  const codeOf = async (url) => (await app.inject(url)).json().error.code
  expect(await codeOf('/nowhere')).toBe('request.notFound')
  expect(await codeOf('/broken/%E0%A4')).toBe('request.invalid')
  expect(await codeOf('/broken/1')).toBe('engine.internal')
  expect((await app.inject('/broken/1')).body).not.toContain('hunter2')
})

test("a host's route may have Fastify schemas", async () => {
  const { app } = start()
  const shape = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] }
  app.get('/typed', { schema: { querystring: shape, response: { 200: shape } } }, ({ query }) => ({
    ...query,
    extra: 1,
  }))
  expect((await app.inject('/typed?n=3')).json()).toEqual({ n: 3 })
  expect((await app.inject('/typed?n=x')).statusCode).toBe(400)
})

test('with no database the process is healthy but not ready, under any Host', async () => {
  const { app } = start({ db: { query: () => Promise.reject(new Error('down')) } })
  const probe = async (url) => (await app.inject({ url, headers: { host: '10.1.2.3:3000' } })).statusCode
  expect([await probe('/health'), await probe('/ready')]).toEqual([200, 503])
})

describe('shedding', () => {
  test('past the limit it answers 503 with Retry-After, spares probes, and recovers', async () => {
    const { app, post, waiting, arrived } = start({ limits: { concurrentRequests: 2 } })
    const slow = Promise.all([app.inject('/slow'), app.inject('/slow')])
    await arrived(2)
    const shed = await post('{}')
    expect([shed.statusCode, shed.headers['retry-after']]).toEqual([503, '1'])
    expect(shed.json().error).toMatchObject({
      code: 'engine.overloaded',
      message: expect.stringContaining('concurrentRequests'),
    })
    expect((await app.inject('/health')).statusCode).toBe(200)
    for (const release of waiting) release()
    await slow
    await vi.waitFor(async () => expect((await post('{}')).statusCode).toBe(200), 20_000)
  })

  test('pipelined requests give their places back when the client hangs up', async () => {
    const { app, listen, arrived } = start({ limits: { concurrentRequests: 3 } })
    const socket = connect(new URL(await listen()).port, '127.0.0.1')
    const [served] = await once(app.server, 'connection')
    socket.write('GET /slow HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(3))
    await arrived(3)
    socket.destroy()
    await once(served, 'close')
    const again = connect(app.server.address().port, '127.0.0.1')
    again.write('GET /slow HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(3))
    await arrived(6)
    again.destroy()
  })
})

describe('closing', () => {
  test('a request in progress is answered, and an idle connection does not hold it up', async () => {
    const { app, listen, waiting, arrived } = start({ limits: { callTimeoutMs: 600_000 } })
    const url = await listen()
    const idle = connect(new URL(url).port, '127.0.0.1').on('error', () => {})
    const slow = fetch(`${url}/slow`)
    await arrived(1)
    const closed = app.close()
    await vi.waitFor(() => expect(app.server.listening).toBe(false), 20_000)
    waiting[0]()
    expect(await (await slow).json()).toEqual({ done: true })
    await closed
    idle.destroy()
  })

  test('a stream that never ends is cut when the time is up', async () => {
    const { app, listen } = start({ limits: { callTimeoutMs: 1 } })
    app.get('/stream', (_, reply) => void reply.hijack().raw.write('data: 1\n\n'))
    const response = await fetch(`${await listen()}/stream`)
    await Promise.all([expect(response.text()).rejects.toThrow('terminated'), app.close()])
  })
})
