import { Validator } from '@seriousme/openapi-schema-validator'
import { Ajv2020 } from 'ajv/dist/2020.js'
import { afterAll, describe, expect, test } from 'vitest'
import { ADMIN_TOKEN, startShop } from './shop.ts'

const { another, send, close } = await startShop()
afterAll(close)

const ticket = async (id) => (await send('admin', `GET /api/objects/ticket/${id}`)).body

describe('credentials', () => {
  const paths = [
    'objects',
    'objects/ticket',
    'approvals',
    'audit',
    'audit/stats',
    'audit/seal',
    'runs',
    'keys',
    'me',
    'identities',
    'surface',
    'openapi.json',
  ]
  test.each([
    ...paths.map((path) => `GET /api/${path}`),
    'GET /metrics',
    'POST /api/audit/undo',
    'POST /api/approvals/x/approve',
    'POST /api/tools/greet',
  ])('%s needs one', async (request) => {
    for (const key of [undefined, 'wrong']) {
      const reply = await send(key, request)
      expect(reply).toMatchObject({ status: 401, code: 'auth.unauthorized' })
      expect(reply.headers['www-authenticate']).toMatch(/^Bearer /)
    }
  })

  test('probes and public tools need none', async () => {
    expect((await send(undefined, 'GET /ready')).status).toBe(200)
    expect((await send(undefined, 'GET /api/tools')).body.tools.map((tool) => tool.name)).toEqual(['ping'])
    expect((await send(undefined, 'POST /api/tools/ping')).status).toBe(200)
  })

  test('metrics are Prometheus text', async () => {
    expect(await send('bob', 'GET /metrics')).toMatchObject({
      status: 200,
      body: expect.stringContaining('# TYPE'),
    })
  })

  test('on-behalf-of works only within actsFor', async () => {
    const me = (reference) =>
      send('agent', 'GET /api/me', undefined, { 'x-weavekit-on-behalf-of': reference })
    expect((await me('alice')).body).toMatchObject({
      actor: { onBehalfOf: 'alice' },
      subject: { id: 'alice' },
    })
    expect(await me('bob')).toMatchObject({ status: 403, code: 'auth.forbidden' })
  })
})

test('a custom tool answers with its whole result', async () => {
  expect((await send('agent', 'POST /api/tools/greet', { who: 'you' })).body).toEqual({
    content: [{ type: 'text', text: 'Hello, you' }],
  })
  expect(await send('agent', 'POST /api/tools/greet', { whom: 'you' })).toMatchObject({
    status: 400,
    code: 'tool.invalidArguments',
  })
})

describe('approvals', () => {
  test('a held call is a 409, and runs once after an approver decides', async () => {
    const raise = () => send('agent', 'PATCH /api/objects/ticket/1', { amount: '5000' })
    const held = await raise()
    expect(held).toMatchObject({ status: 409, code: 'mcp.approval.pending' })
    const { approvalKey } = held.body.error
    const entry = {
      approvalKey,
      revision: 1,
      status: 'pending',
      preview: [{ before: { amount: '10.50' }, after: { amount: '5000' } }],
    }
    expect((await send('admin', 'GET /api/approvals?status=pending')).body.rows).toMatchObject([entry])
    expect((await send('admin', `GET /api/approvals/${approvalKey}`)).body).toMatchObject(entry)
    expect((await send('bob', `GET /api/approvals/${approvalKey}`)).status).toBe(404)

    const approve = (key, body?) => send(key, `POST /api/approvals/${approvalKey}/approve`, body)
    expect((await approve('agent')).status).toBe(403)
    expect(await approve('admin', { revision: 2 })).toMatchObject({ status: 409, code: 'approval.stale' })
    expect((await approve('admin', { revision: '1' })).status).toBe(400)
    expect((await ticket(1)).amount).toBe('10.50')
    expect((await approve('admin')).body).toMatchObject({ status: 'approved', decidedBy: 'maria' })
    expect(await approve('admin')).toMatchObject({ status: 409, code: 'approval.notPending' })
    expect(await raise()).toMatchObject({ status: 200, body: { amount: '5000' } })
    expect((await raise()).code).toBe('mcp.approval.pending')
  })

  test("a rejection's reason reaches the caller", async () => {
    const raise = () => send('agent', 'PATCH /api/objects/ticket/2', { amount: '6000' })
    await send('admin', `POST /api/approvals/${(await raise()).body.error.approvalKey}/reject`, {
      reason: 'Ask finance.',
    })
    expect(await raise()).toMatchObject({
      status: 403,
      body: { error: { message: expect.stringContaining('Ask finance.') } },
    })
  })
})

test('a change is found in the audit, seen in history, and undone', async () => {
  const callId = (await send('admin', 'PATCH /api/objects/ticket/3', { title: 'Stool' })).headers['x-call-id']
  const record = 'object=ticket&objectId=3'
  const change = { callId, action: 'update', before: { title: 'Chair' }, after: { title: 'Stool' } }
  expect(
    (await send('admin', `GET /api/audit?${record}&kind=row&from=2020-01-01T00:00:00+02:00`)).body.rows,
  ).toMatchObject([change])
  expect((await send('agent', `GET /api/audit?callId=${callId}`)).body.rows).toEqual([])
  const { rows } = (await send('admin', `GET /api/audit/history?${record}`)).body
  expect(rows).toMatchObject([change])
  expect(
    (await send('admin', 'GET /api/audit/stats?actor=maria&tool=update_record')).body.totals.allowed,
  ).toBe(1)

  expect((await send('admin', 'POST /api/audit/undo', { callId, dry_run: true })).status).toBe(400)
  expect((await send('admin', 'POST /api/audit/undo', { callId, dryRun: true })).body.changes).toHaveLength(1)
  expect((await ticket(3)).title).toBe('Stool')
  expect((await send('admin', 'POST /api/audit/undo', { callId })).status).toBe(200)
  expect((await ticket(3)).title).toBe('Chair')
  expect(await send('admin', 'POST /api/audit/undo', { callId })).toMatchObject({
    status: 409,
    code: 'replay.alreadyUndone',
  })
  expect((await send('admin', `GET /api/audit/as-of?${record}&at=${rows[0].ts}`)).body.row.title).toBe(
    'Stool',
  )
})

test("a composite key's history is found by the id that its events carry", async () => {
  const callId = (await send('admin', 'PATCH /api/objects/label/urgent,1', { weight: 9 })).headers[
    'x-call-id'
  ]
  const [{ objectId }] = (await send('admin', `GET /api/audit?callId=${callId}&kind=row`)).body.rows
  for (const id of [objectId, JSON.stringify({ name: 'urgent', ticket_id: 1 })]) {
    const { rows } = (
      await send('admin', `GET /api/audit/history?object=label&objectId=${encodeURIComponent(id)}`)
    ).body
    expect(rows).toMatchObject([{ after: { weight: 9 } }])
  }
})

test('keys are issued, listed and revoked, only with the admin token', async () => {
  const token = { 'x-admin-token': ADMIN_TOKEN }
  const request = { name: 'ci', principal_id: 'ci', roles: ['support'], scopes: ['records:read'] }
  expect((await send('admin', 'POST /api/keys', request)).status).toBe(403)
  const { status, body: issued } = await send('admin', 'POST /api/keys', request, token)
  expect(status).toBe(201)
  const me = () => send(undefined, 'GET /api/me', undefined, { authorization: `Bearer ${issued.key}` })
  expect((await me()).body.subject.id).toBe('ci')
  const listed = (await send('admin', 'GET /api/keys', undefined, token)).body
  expect(listed.rows).toMatchObject([{ id: issued.id }])
  expect(JSON.stringify(listed)).not.toContain(issued.key)
  await send('admin', `DELETE /api/keys/${issued.id}`, undefined, token)
  expect((await me()).status).toBe(401)
})

test.each([
  ['agent', ['alice'], true],
  ['root', ['alice', 'bob'], false],
  ['admin', [], undefined],
  ['foreign', [], undefined],
])('the key %s may see the surfaces of %j', async (key, references, mayAct) => {
  expect((await send(key, 'GET /api/identities')).body.rows.map((row) => row.reference)).toEqual(references)
  for (const reference of ['alice', 'bob', 'nobody']) {
    const expected = references.includes(reference)
      ? {
          status: 200,
          body: {
            mayAct,
            subject: { id: reference },
            objects: [{ name: 'ticket', grants: [{ role: 'support', read: 'own' }] }],
          },
        }
      : { status: 403 }
    expect(await send(key, `GET /api/surface?as=${reference}`)).toMatchObject(expected)
  }
})

describe('OpenAPI', () => {
  const documentOf = async (key) => (await send(key, 'GET /api/openapi.json')).body

  test.each(['admin', 'agent', 'root'])('is valid 3.1 for %s', async (key) => {
    const validator = new Validator()
    expect(await validator.validate(await documentOf(key))).toEqual({ valid: true })
    expect(validator.version).toBe('3.1')
  })

  test('names only what the caller may use', async () => {
    const methods = (document, path) => Object.keys(document.paths[path] ?? {})
    const [admin, agent, reader] = await Promise.all(['admin', 'agent', 'bob'].map(documentOf))
    expect([admin, agent, reader].map((each) => methods(each, '/api/objects/ticket/{id}'))).toEqual([
      ['get', 'patch', 'delete'],
      ['get', 'patch'],
      ['get'],
    ])
    expect(JSON.stringify(admin)).toMatch(/"note"/)
    expect(JSON.stringify(agent)).not.toMatch(/"note"|objects\/label/)
    const { schema } = agent.paths['/api/objects/ticket/{id}'].patch.requestBody.content['application/json']
    expect(Object.keys(schema.properties)).toEqual(['title', 'amount'])
  })

  test("describes a tool's dry run as it is sent", async () => {
    const { paths, components } = await documentOf('admin')
    const { schema } = paths['/api/tools/update_record'].post.responses[200].content['application/json']
    const valid = new Ajv2020({ strict: false }).compile({ ...schema, components })
    const args = { object: 'ticket', id: 1, changes: { title: 'x' } }
    const { body } = await send('admin', 'POST /api/tools/update_record?dry_run=true', args)
    expect([valid(body), valid(JSON.parse(body.content[0].text))]).toEqual([true, false])
  })

  test('describes the rows that are really sent', async () => {
    const valid = new Ajv2020({ strict: false, validateFormats: false }).compile(
      (await documentOf('admin')).components.schemas.ticket,
    )
    const { rows } = (await send('admin', 'GET /api/objects/ticket')).body
    expect(rows.map((row) => valid(row))).toEqual([true, true, true])
    expect(valid({ id: 'one' })).toBe(false)
  })
})

test.each([
  [{ rest: { prefix: '/v1' }, console: false }, [200, 404, 404, 200]],
  [{ rest: false, console: false }, [404, 404, 404, 200]],
])('the adapters %j move or close routes', async (adapters, statuses) => {
  const { app } = await another({
    adapters,
    auth: { source: { 'sk-admin': { id: 'maria', roles: ['admin'] } } },
  })
  const statusOf = async (url) =>
    (await app.inject({ url, headers: { authorization: 'Bearer sk-admin' } })).statusCode
  expect(
    await Promise.all(
      ['/v1/objects/ticket', '/api/objects/ticket', '/console/session', '/metrics'].map(statusOf),
    ),
  ).toEqual(statuses)
})

test('a blank parameter of a read is left out, and of a write is refused', async () => {
  for (const path of [
    'approvals?status=',
    'audit?object=&callId=&from=&to=',
    'objects/ticket?filter=&cursor=',
  ])
    expect((await send('admin', `GET /api/${path}`)).status).toBe(200)
  expect((await send('admin', 'PATCH /api/objects/ticket/1?if_match=', { title: 'x' })).status).toBe(400)
})

test('requests that call no tool have a rate limit of their own', async () => {
  const { app } = await another({ tools: { guardrails: { rateLimit: { windowMs: 60_000, max: 2 } } } })
  const get = (url, key = 'sk-admin') => app.inject({ url, headers: { authorization: `Bearer ${key}` } })
  for (let sent = 0; sent < 600; sent++) expect((await get('/api/me')).statusCode).toBe(200)

  const signIn = app.inject({ method: 'POST', url: '/console/session', payload: { credential: 'sk-admin' } })
  for (const reply of await Promise.all([
    signIn,
    ...['/api/approvals', '/api/audit', '/api/runs'].map((url) => get(url)),
  ])) {
    expect([reply.statusCode, reply.json().error.code]).toEqual([429, 'mcp.rate.limited'])
    expect(Number(reply.headers['retry-after'])).toBeGreaterThan(0)
  }
  expect((await get('/api/objects/ticket')).statusCode).toBe(200)
  expect((await get('/api/me', 'sk-bob')).statusCode).toBe(200)
})
