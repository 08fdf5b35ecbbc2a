import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { createAuthenticator } from '../../src/auth/authenticator.ts'
import { bodyOf } from '../support/engine.ts'
import { bearer, postMcp, serveEngine } from '../support/mcp.ts'

const ADMIN_TOKEN = 'admin-token-77b2'
const person = (id, more = {}) => ({ id, roles: ['agent'], ...more })
const identities = {
  ana: person('u-ana', { tenantId: 'acme' }),
  bo: person('u-bo', { tenantId: 'beta' }),
  reader: person('u-reader', { scopes: ['records:read', 'orders:refund'] }),
}
const warnings: unknown[] = []
let server

beforeAll(async () => {
  vi.stubEnv('MCP_ADMIN_TOKEN', ADMIN_TOKEN)
  const source = { 'sk-root': person('root'), 'sk-acme': person('acme-admin', { tenantId: 'acme' }) }
  // It opens the call's transaction first, which on the embedded database takes the only connection.
  const reads = {
    name: 'reads',
    decide: async ({ dataAccess }) => (await dataAccess.find('note'), { allow: true }),
  }
  server = await serveEngine({
    sql: 'CREATE TABLE note (id text PRIMARY KEY)',
    objects: [
      {
        name: 'note',
        fields: [{ name: 'id', type: 'string', primary: true }],
        permissions: { agent: { read: 'all' } },
      },
    ],
    policies: [reads],
    config: { auth: { source } },
  })
})
afterAll(() => server.close())

/** The authenticator of another server on the same database. */
function node(source?, { db = server.db, directory = identities } = {}) {
  const auth = createAuthenticator({
    db,
    settings: { auth: { source }, identities: directory, server: {} },
    audit: undefined,
    log: { warn: (...line) => warnings.push(line) },
  })
  return { ...auth, as: async (key, onBehalfOf?) => auth.authenticate({ ...bearer(key), onBehalfOf }) }
}

describe('acting for someone', () => {
  const source = {
    plain: person('plain'),
    listed: person('listed', { actsFor: ['ana', 'u-reader'] }),
    any: person('any', { actsFor: '*' }),
    acme: person('acme', { actsFor: '*', tenantId: 'acme' }),
  }

  test.each([
    ['plain', 'ana', undefined],
    ['listed', 'ana', 'u-ana'],
    ['listed', 'reader', 'u-reader'],
    ['listed', 'bo', undefined],
    ['any', 'bo', 'u-bo'],
    ['any', 'nobody', undefined],
    ['any', 'constructor', undefined],
    ['any', '', undefined],
    ['acme', 'ana', 'u-ana'],
    ['acme', 'bo', undefined],
    ['acme', 'reader', undefined],
  ])('%s for %j: %s', async (key, reference, subject) => {
    for (const directory of [identities, async (name) => new Map(Object.entries(identities)).get(name)]) {
      const outcome = await node(source, { directory })
        .as(key, reference)
        .catch((error) => error.toBody())
      expect(outcome).toMatchObject(
        subject
          ? { subject: { id: subject }, actor: { id: key, onBehalfOf: reference } }
          : { code: 'auth.forbidden', message: 'This credential may not act for that identity.' },
      )
    }
  })

  test('a single key may act for all, unless it says otherwise', async () => {
    expect((await node({ only: person('only') }).as('only', 'bo')).subject.id).toBe('u-bo')
    await expect(node({ only: person('only', { actsFor: [] }) }).as('only', 'bo')).rejects.toThrow(
      'may not act',
    )
    await expect(node(() => person('resolved')).as('x', 'bo')).rejects.toThrow('may not act')
    await expect(node(source).as(undefined, 'bo')).rejects.toMatchObject({ code: 'auth.unauthorized' })
  })

  test("an identity's scopes narrow the credential's, and never add", async () => {
    expect((await node(source).as('any', 'ana')).scopes).toEqual([
      'records:read',
      'records:write',
      'approvals:decide',
    ])
    expect((await node(source).as('any', 'reader')).scopes).toEqual(['records:read'])
  })

  test('a key in the config answers at once, with one frozen caller', () => {
    const { authenticate } = node(source)
    const caller = authenticate({ authorization: 'bearer any', onBehalfOf: 'ana' })
    expect(authenticate({ authorization: 'Bearer any', onBehalfOf: 'ana' })).toBe(caller)
    expect([caller, caller.subject, caller.subject.roles, caller.scopes].every(Object.isFrozen)).toBe(true)
  })

  test('a stored caller is judged as things are now', async () => {
    const stored = JSON.parse(JSON.stringify(await node(source).as('listed', 'ana')))
    const demoted = { ana: { ...identities.ana, roles: [] } }
    expect(await node(source, { directory: demoted }).currentCaller(stored)).toHaveProperty(
      'subject',
      demoted.ana,
    )
    expect(await node({ ...source, listed: person('listed') }).currentCaller(stored)).toBeNull()
    expect(await node({ any: source.any }).currentCaller(stored)).toBeNull()
  })
})

describe('a resolver', () => {
  test('gets the whole header, and only the fields of a principal are kept', async () => {
    const auth = node((header) => (header === 'Bearer good' ? { id: 7, roles: ['agent'], header } : null))
    expect((await auth.as('good')).subject).toEqual({ id: '7', roles: ['agent'] })
    expect(await auth.as('good')).toBe(await auth.as('good'))
    await expect(auth.as('bad')).rejects.toMatchObject({ code: 'auth.unauthorized' })
  })

  test.each([
    (header) => Promise.reject(new Error(`No such ${header}`)),
    () => ({ id: 'a', roles: 'admin' }),
    () => true,
  ])('that fails refuses, and the log does not get the credential (%#)', async (source) => {
    warnings.length = 0
    await expect(node(source).as('s3cret')).rejects.toMatchObject({ code: 'auth.unauthorized' })
    expect(warnings).toHaveLength(1)
    expect(JSON.stringify(warnings)).not.toContain('s3cret')
  })
})

describe('issued keys', () => {
  const issue = (more = {}) => server.engine.keys.issue({ name: 'bot', principal: person('bot'), ...more })

  /** The database, with its queries counted and a switch that cuts it off. */
  function watchedDatabase() {
    const query = vi.fn((...args) => server.db.query(...args))
    return { query, db: { table: (name) => server.db.table(name), query } }
  }

  test('hold only the scopes that they list, and are not covered by the single-key default', async () => {
    const { key, id } = await issue()
    const auth = node({ only: person('only') })
    expect(await auth.as(key)).toMatchObject({ scopes: [], apiKeyId: id, actor: { id: 'bot', label: 'bot' } })
    await expect(auth.as(key, 'ana')).rejects.toThrow('may not act')
  })

  test('share lookups, and cost no query while they are fresh', async () => {
    const keys = [await issue(), await issue()]
    const { db, query } = watchedDatabase()
    const auth = node(undefined, { db })
    const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now())
    for (let round = 0; round < 50; round++) await Promise.all(keys.map(({ key }) => auth.as(key)))
    clock.mockRestore()
    expect(query).toHaveBeenCalledTimes(1)
  })

  test('are refused by another server a second after revocation, and at expiry', async () => {
    const [revoked, expiring] = [await issue(), await issue({ expires: '1h' })]
    const auth = node()
    const stored = await auth.as(revoked.key)
    await auth.as(expiring.key)
    await server.engine.keys.revoke(revoked.id)
    await server.sql(`UPDATE weavekit_api_keys SET expires_at = now() WHERE id = $1`, [expiring.id])
    await sleep(1_000)
    for (const { key } of [revoked, expiring])
      await expect(auth.as(key)).rejects.toMatchObject({ code: 'auth.unauthorized' })
    expect(await auth.currentCaller(stored)).toBeNull()
    const { rows } = await server.engine.keys.list({ all: true, limit: 2 })
    expect(rows.map(({ status }) => status)).toEqual(['expired', 'revoked'])
  })

  test('are refused while they cannot be refreshed, and work again after', async () => {
    const { key } = await issue()
    const { db, query } = watchedDatabase()
    const auth = node(undefined, { db })
    await auth.as(key)
    query.mockRejectedValueOnce(new Error('The database is away'))
    await sleep(1_000)
    await expect(auth.as(key)).rejects.toThrow('away')
    expect((await auth.as(key)).subject.id).toBe('bot')
  })

  test.each([
    [{ name: '' }, 'needs a name'],
    [{ expires: 'soon' }, 'must be a span'],
    [{ expires: '2999-02-30' }, 'must be a span'],
    [{ expires: '2999-01-01T10:00' }, 'its zone'],
    [{ expires: '99999999999d' }, 'must be a span'],
    [{ expires: '2001-01-01' }, 'not in the future'],
    [{ principal: { id: 'a', roles: 'admin' } }, '"roles" must be a list'],
    [{ principal: person('a', { scopes: ['a b'] }) }, 'is not a scope'],
  ])('are not issued for %j', async (request, reason) => {
    await expect(issue(request)).rejects.toThrow(reason)
  })
})

describe('the key tools', () => {
  const request = { name: 'Reports', principal_id: 'reports', roles: ['agent'], scopes: ['records:read'] }
  async function call(key, name, args, more = {}) {
    const headers = { ...bearer(key), 'x-admin-token': ADMIN_TOKEN, ...more }
    return bodyOf(
      (await postMcp(server.url, 'tools/call', { name, arguments: args }, { headers })).body.result,
    )
  }
  const statusWith = async (key) =>
    (await postMcp(server.url, 'tools/list', {}, { headers: bearer(key) })).status

  test('issue, list and revoke, audited, and store the secret nowhere', async () => {
    const { key, id } = await call('sk-root', 'issue_api_key', request, { 'idempotency-key': 'once' })
    const repeat = await call('sk-root', 'issue_api_key', request, { 'idempotency-key': 'once' })
    expect(repeat).not.toHaveProperty('key')
    expect(await statusWith(key)).toBe(200)

    const page = await call('sk-root', 'list_api_keys', { limit: 1 })
    expect(page.rows).toMatchObject([{ id, createdBy: 'root' }])
    expect(
      (await call('sk-root', 'list_api_keys', { cursor: page.nextCursor })).rows.map((it) => it.id),
    ).not.toContain(id)

    for (let round = 0; round < 2; round++)
      expect((await call('sk-root', 'revoke_api_key', { id })).status).toBe('revoked')
    await sleep(1_000)
    expect(await statusWith(key)).toBe(401)
    for (const action of ['key.issue', 'key.revoke']) {
      expect((await server.engine.audit.query({ action, actor: 'root' })).rows).toMatchObject([
        { meta: { keyId: id } },
      ])
    }
    const everything = await server.systemTablesText()
    expect([key, ADMIN_TOKEN].filter((secret) => everything.includes(secret))).toEqual([])
  })

  test('a secret pasted in place of an id is not recorded', async () => {
    const { key } = await server.engine.keys.issue({ name: 'bot', principal: person('bot') })
    expect(JSON.stringify(await call('sk-root', 'revoke_api_key', { id: key }))).toContain(
      'tool.invalidArguments',
    )
    expect(await server.systemTablesText()).not.toContain(key)
  })

  test('keep an issuer within its tenant', async () => {
    const foreign = await call('sk-root', 'issue_api_key', { ...request, tenant_id: 'beta' })
    expect((await call('sk-acme', 'issue_api_key', { ...request, tenant_id: 'beta' })).error.code).toBe(
      'auth.forbidden',
    )
    const own = await call('sk-acme', 'issue_api_key', request)
    expect(own.principal.tenantId).toBe('acme')
    expect((await call('sk-acme', 'list_api_keys', { all: true })).rows.map(({ id }) => id)).toEqual([own.id])
    expect((await call('sk-acme', 'revoke_api_key', { id: foreign.id })).error.code).toBe('request.notFound')
    expect(await statusWith(foreign.key)).toBe(200)
  })

  test('need the admin token', async () => {
    expect((await call('sk-root', 'issue_api_key', request, { 'x-admin-token': 'guess' })).error.code).toBe(
      'auth.forbidden',
    )
  })
})
