import { createServer } from 'node:http'
import { exportJWK, generateKeyPair, SignJWT } from 'jose'
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { bodyOf } from '../support/engine.ts'
import { bearer, MODERN, postMcp, serveEngine } from '../support/mcp.ts'

const ADMIN_TOKEN = 'admin-token-5f1c9e'
const SCOPES = { none: [], required: ['orders:refund'], admin: ['admin'] }
const KINDS = ['config', 'issued', 'jwt']
const BAD_KINDS = ['wrong', 'revoked', 'expired jwt']

const secrets = new Set([ADMIN_TOKEN])
const seen: unknown[] = []
const credentials = {}

const tool = (name, options) => ({
  name,
  description: name,
  inputSchema: z.object({ userId: z.string() }).transform((input) => input),
  handler(input, ctx) {
    const { args, subject, actor, actorUserId, apiKeyId, scopes, delegated } = ctx
    seen.push({ input, args, subject, actor, actorUserId, apiKeyId, scopes })
    return { userId: input.userId, delegated }
  },
  ...options,
})
const tools = [
  tool('open', { auth: 'public' }),
  tool('own', {}),
  tool('scoped', { requiredScope: 'orders:refund' }),
  tool('delegable', { delegable: true }),
  tool('operate', { auth: 'admin' }),
]
const watch = {
  name: 'watch',
  decide: ({ args, actor, subject }) => (seen.push({ args, actor, subject }), { allow: true }),
}
const record = (...line) => void seen.push(line.map((part) => (part.err ? String(part.err.stack) : part)))
const log = { debug: record, info: record, warn: record, error: record }

let server
let jwks

beforeAll(async () => {
  vi.stubEnv('MCP_ADMIN_TOKEN', ADMIN_TOKEN)
  const { publicKey, privateKey } = await generateKeyPair('ES256')
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] })
  jwks = createServer((_, response) => response.end(keys))
  await new Promise((resolve) => jwks.listen(0, '127.0.0.1', resolve))
  const issuer = `http://127.0.0.1:${jwks.address().port}`
  const sign = (scopes, expires) =>
    new SignJWT({ sub: 'holder', scope: scopes.join(' '), iss: issuer, aud: 'toolweave' })
      .setProtectedHeader({ alg: 'ES256' })
      .setExpirationTime(expires)
      .sign(privateKey)

  const principal = (scopes) => ({ id: 'holder', roles: ['agent'], scopes })
  const source = Object.fromEntries(
    Object.entries(SCOPES).map(([name, scopes]) => [`sk-config-${name}`, principal(scopes)]),
  )
  server = await serveEngine({
    tools,
    policies: [watch],
    config: { auth: { source, jwt: { issuer, audience: 'toolweave', jwksUrl: issuer } }, log },
  })
  const issue = (scopes) => server.engine.keys.issue({ name: 'test', principal: principal(scopes) })
  for (const [name, scopes] of Object.entries(SCOPES)) {
    const revoked = await issue(scopes)
    await server.engine.keys.revoke(revoked.id)
    credentials[name] = {
      config: `sk-config-${name}`,
      issued: (await issue(scopes)).key,
      jwt: await sign(scopes, '1h'),
      wrong: 'sk-wrong-0a7d',
      revoked: revoked.key,
      'expired jwt': await sign(scopes, '-1s'),
    }
    for (const secret of Object.values(credentials[name])) secrets.add(secret)
  }
})
afterAll(async () => {
  await server.close()
  jwks.close()
})

const overMcp = (version, _meta) => async (name, args, headers) => {
  const { status, body, text } = await postMcp(
    server.url,
    'tools/call',
    { name, arguments: args, _meta },
    { version, headers },
  )
  seen.push(text)
  return { status, value: body.error ? { error: body.error.data } : bodyOf(body.result) }
}
const transports = {
  'MCP 2025': overMcp('2025-11-25'),
  'MCP 2026': overMcp(MODERN),
  'MCP 2025, streamed': overMcp('2025-11-25', { progressToken: 1 }),
  'MCP 2026, streamed': overMcp(MODERN, { progressToken: 1 }),
  async REST(name, args, headers) {
    const reply = await server.engine.app.inject({
      method: 'POST',
      url: `/api/tools/${name}`,
      headers,
      body: args,
    })
    seen.push(reply.body)
    return { status: reply.statusCode, value: reply.json().error ? reply.json() : bodyOf(reply.json()) }
  },
}

const runsAs = (userId, delegated = false) => ({ userId, delegated })
const refused = (code) => ({ error: expect.objectContaining({ code }) })
const asHolder = { none: runsAs('holder'), required: runsAs('holder'), admin: runsAs('holder') }
const always = (outcome) => ({ none: outcome, required: outcome, admin: outcome })

// Every call claims to be the user "other".
const cases = [
  { name: 'open', anonymous: true, want: asHolder },
  { name: 'own', want: asHolder },
  { name: 'scoped', want: { ...asHolder, none: refused('auth.insufficientScope') } },
  { name: 'delegable', want: { ...asHolder, admin: runsAs('other', true) } },
  { name: 'operate', want: always(refused('auth.forbidden')) },
  { name: 'operate', args: { adminToken: 'guess' }, want: always(refused('auth.forbidden')) },
  { name: 'operate', args: { adminToken: ADMIN_TOKEN }, want: always(runsAs('other')) },
  { name: 'operate', headers: { 'x-admin-token': ADMIN_TOKEN }, want: always(runsAs('other')) },
  {
    name: 'operate',
    args: { adminToken: ADMIN_TOKEN, extra: 1 },
    want: always(refused('tool.invalidArguments')),
  },
  { name: 'own', args: { adminToken: ADMIN_TOKEN }, want: always(refused('tool.invalidArguments')) },
].map((row, index) => ({
  ...row,
  title: `${index + 1}. ${row.name}`,
  args: { userId: 'other', ...row.args },
}))

describe.each(Object.entries(transports))('%s', (transport, call) => {
  describe.each(cases)('$title', ({ name, args, headers, anonymous, want }) => {
    test.each(KINDS)('with a valid %s credential', async (kind) => {
      for (const scope of Object.keys(SCOPES)) {
        const { status, value } = await call(name, args, { ...bearer(credentials[scope][kind]), ...headers })
        expect({ scope, value }).toEqual({ scope, value: want[scope] })
        const stepsUp = kind === 'jwt' && value.error?.code === 'auth.insufficientScope'
        expect(status).toBe(
          transport === 'REST' && value.error
            ? value.error.code.startsWith('auth.')
              ? 403
              : 400
            : stepsUp
              ? 403
              : 200,
        )
      }
    })

    test('with a bad credential, or none', async () => {
      const replies = []
      for (const kind of BAD_KINDS)
        replies.push(await call(name, args, { ...bearer(credentials.admin[kind]), ...headers }))
      expect(replies[0]).toEqual({ status: 401, value: refused('auth.unauthorized') })
      expect(replies).toEqual(BAD_KINDS.map(() => replies[0]))
      expect((await call(name, args, { ...headers })).status).toBe(anonymous ? 200 : 401)
    })
  })
})

test.each(cases)(
  'a host states its own scopes, and still needs the admin token: $title',
  async ({ name, args, headers, want }) => {
    for (const [scope, scopes] of Object.entries(SCOPES)) {
      const result = await server.engine.tools.executor.execute(name, args, {
        subject: { id: 'holder', roles: ['agent'], scopes },
        adminToken: headers?.['x-admin-token'],
      })
      seen.push(result)
      expect(bodyOf(result)).toEqual(want[scope])
    }
  },
)

test('an unset admin token refuses everyone', async () => {
  vi.stubEnv('MCP_ADMIN_TOKEN', '')
  for (const adminToken of ['', ADMIN_TOKEN]) {
    const { value } = await transports['MCP 2026'](
      'operate',
      { userId: 'other', adminToken },
      bearer('sk-config-admin'),
    )
    expect(value).toHaveProperty('error')
  }
})

test('no key, token or admin token is in a system table, the log, a reply, a policy or a handler', async () => {
  const everything = JSON.stringify(seen) + (await server.systemTablesText())
  expect(everything).toContain('mcp.tool.operate')
  expect([...secrets].filter((secret) => everything.includes(secret))).toEqual([])
})
