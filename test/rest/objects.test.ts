import { afterAll, describe, expect, test } from 'vitest'
import { startShop } from './shop.ts'

const { engine, send, close } = await startShop()
afterAll(close)

const json = (value) => encodeURIComponent(JSON.stringify(value))
const titles = async (query) =>
  (await send('admin', `GET /api/objects/ticket?${query}`)).body.rows.map((row) => row.title)
const create = async (title) => (await send('admin', 'POST /api/objects/ticket', { title })).body.id
const seeded = `filter=${json({ id: { lte: 3 } })}`

describe('reads', () => {
  test('a caller sees only their rows and fields, with every digit', async () => {
    expect((await send('agent', 'GET /api/objects/ticket')).body.rows).toEqual([
      { id: 1, title: 'Lamp', amount: '10.50', owner_id: 'alice' },
      { id: 2, title: 'Desk', amount: '1234567890123456789012.5', owner_id: 'alice' },
    ])
    expect(await send('agent', 'GET /api/objects/ticket/3')).toMatchObject({
      status: 404,
      code: 'data.notFound',
    })
    expect(await send('agent', 'GET /api/objects/label')).toMatchObject({
      status: 404,
      code: 'data.unknownObject',
    })
    expect(await send('agent', 'GET /api/objects/ticket?sort=note')).toMatchObject({
      status: 400,
      code: 'data.unknownField',
    })
  })

  test('sort takes names or JSON, and a cursor continues', async () => {
    expect(await titles(`${seeded}&sort=owner_id,-amount`)).toEqual(['Desk', 'Lamp', 'Chair'])
    expect(await titles(`${seeded}&sort=${json([{ field: 'title', dir: 'asc' }])}&offset=1`)).toEqual([
      'Desk',
      'Lamp',
    ])
    const { body } = await send('admin', `GET /api/objects/ticket?${seeded}&limit=2&total=true`)
    expect(body.total).toBe(3)
    expect(await titles(`${seeded}&limit=2&cursor=${encodeURIComponent(body.nextCursor)}`)).toEqual(['Chair'])
  })

  test('fields and include shape a record', async () => {
    const { body } = await send('admin', 'GET /api/objects/ticket/1?fields=id,title&include=label')
    expect(Object.keys(body)).toEqual(['id', 'title', 'label'])
    expect(body.label).toHaveLength(2)
  })

  test('aggregates', async () => {
    const body = {
      filter: { id: { lte: 3 } },
      group_by: ['owner_id'],
      measures: [{ op: 'count' }],
      sort: [{ field: 'owner_id' }],
    }
    const { rows } = (await send('admin', 'POST /api/objects/ticket/aggregate', body)).body
    expect(rows.map((row) => [row.owner_id, Number(row.count)])).toEqual([
      ['alice', 2],
      ['bob', 1],
    ])
  })
})

describe('ids in the path', () => {
  test('a key of several fields is a list in key order, or JSON', async () => {
    expect((await send('admin', 'GET /api/objects/label/urgent,1')).body.weight).toBe(1)
    expect(
      (await send('admin', `GET /api/objects/label/${json({ ticket_id: 1, name: 'a,b' })}`)).body.weight,
    ).toBe(2)
    expect((await send('admin', 'GET /api/objects/label/urgent')).body.error.message).toContain(
      'name, ticket_id',
    )
  })

  test.each(['/a b/ü?#%', '{"not":"json"}', '007', 'aggregate', 'x'.repeat(500)])(
    'the text key %.20s works',
    async (path) => {
      await send('admin', 'POST /api/objects/page', { path, views: '9007199254740993' })
      expect((await send('admin', `GET /api/objects/page/${encodeURIComponent(path)}`)).body).toEqual({
        path,
        views: '9007199254740993',
      })
    },
  )

  test.each(['1', '01', '0000000000000000001'])(
    'a policy sees the integer key %s as a number',
    async (id) => {
      expect(await send('admin', `DELETE /api/objects/ticket/${id}`)).toMatchObject({
        status: 403,
        code: 'mcp.policy.denied',
      })
    },
  )
})

describe('writes', () => {
  test('create, update and delete each leave their events under X-Call-Id and X-Run-Id', async () => {
    const run = { 'x-run-id': 'crud' }
    const created = await send('admin', 'POST /api/objects/ticket', { title: 'New' }, run)
    expect(created).toMatchObject({ status: 201, body: { title: 'New' } })
    const url = `/api/objects/ticket/${created.body.id}`
    expect(await send('admin', `PATCH ${url}`, { title: 'Newer' }, run)).toMatchObject({
      status: 200,
      body: { title: 'Newer' },
    })
    const deleted = await send('admin', `DELETE ${url}`, undefined, {
      ...run,
      'content-type': 'application/json',
    })
    expect(deleted).toMatchObject({ status: 200, body: { deleted: true } })
    expect((await send('admin', `GET ${url}`)).status).toBe(404)

    const rows = (await engine.audit.query({ runId: 'crud', kind: 'row' })).rows
    expect(rows.map((event) => event.action)).toEqual(['delete', 'update', 'create'])
    const calls = (await engine.audit.query({ callId: created.headers['x-call-id'], kind: 'call' })).rows
    expect(calls).toMatchObject([{ action: 'rest.tool.create_record', actorId: 'maria' }])
  })

  test.each(['dry_run=true', 'dry_run'])('?%s commits nothing, and is no 201', async (flag) => {
    const reply = await send('admin', `POST /api/objects/ticket?${flag}`, { title: 'Rehearsed' })
    expect(reply).toMatchObject({
      status: 200,
      body: { dryRun: true, verdict: 'allow', changes: [{ operation: 'create' }] },
    })
    expect(await titles(`filter=${json({ title: 'Rehearsed' })}`)).toEqual([])
  })

  test('an Idempotency-Key makes a repeat give the first result', async () => {
    const post = (title) => send('admin', 'POST /api/objects/ticket', { title }, { 'idempotency-key': 'k1' })
    expect((await post('Once')).body).toEqual((await post('Once')).body)
    expect(await post('Other')).toMatchObject({ status: 422, code: 'idempotency.mismatch' })
    expect(await titles(`filter=${json({ title: { in: ['Once', 'Other'] } })}`)).toEqual(['Once'])
  })

  test('if_match guards an update', async () => {
    const url = `PATCH /api/objects/ticket/${await create('Before')}?if_match=${json({ title: 'Before' })}`
    expect((await send('admin', url, { title: 'After' })).status).toBe(200)
    expect(await send('admin', url, { title: 'Again' })).toMatchObject({ status: 409, code: 'data.conflict' })
  })

  test('a batch is all or none', async () => {
    const add = (data) => ({ op: 'create', object: 'ticket', data })
    const batched = () => titles(`filter=${json({ title: 'Batched' })}`)
    expect(
      (await send('admin', 'POST /api/batch', { operations: [add({ title: 'Batched' }), add({})] })).code,
    ).toBe('data.required')
    expect(await batched()).toEqual([])
    expect((await send('admin', 'POST /api/batch', { operations: [add({ title: 'Batched' })] })).status).toBe(
      200,
    )
    expect(await batched()).toEqual(['Batched'])
  })
})

describe('bad requests', () => {
  test.each([
    ['GET /api/objects/ticket?fitler={}', undefined, /fitler.*filter/],
    ['GET /api/objects/ticket?constructor=1', undefined, /constructor/],
    ['GET /api/objects/ticket?filter={status', undefined, /filter.*not valid JSON/],
    ['GET /api/objects/ticket?limit=ten', undefined, /limit.*whole number/],
    ['GET /api/objects/ticket?limit=1&limit=2', undefined, /more than once/],
    ['DELETE /api/objects/ticket/3?dryRun=true', undefined, /dryRun.*dry_run/],
    ['DELETE /api/objects/ticket/3?dry_run=yes', undefined, /true or false/],
    ['DELETE /api/objects/ticket/3', { dry_run: true }, /dry_run/],
    ['POST /api/objects/ticket', [{ title: 'x' }], /JSON object/],
  ])('%s', async (request, body, words) => {
    const reply = await send('admin', request, body)
    expect(reply).toMatchObject({ status: 400, code: 'request.invalid' })
    expect(JSON.stringify(reply.body)).toMatch(words)
  })

  const many = (count, item) => Array.from({ length: count }, () => item)
  test.each([
    ['a deep filter', `GET /api/objects/ticket?filter=${'['.repeat(65)}`, undefined, /\b64\b/],
    ['a large page', 'GET /api/objects/ticket?limit=1001', undefined, /\b1,?000\b/],
    [
      'many conditions',
      `GET /api/objects/ticket?filter=${json({ $or: many(201, { id: 1 }) })}`,
      undefined,
      /\b200\b/,
    ],
    [
      'a large batch',
      'POST /api/batch',
      { operations: many(1001, { op: 'delete', object: 'page', id: 'x' }) },
      /\b1,?000\b/,
    ],
  ])('%s is refused with its limit', async (_, request, body, limit) => {
    const reply = await send('admin', request, body)
    expect(reply.status).toBe(400)
    expect(reply.body.error.message).toMatch(limit)
  })
})
