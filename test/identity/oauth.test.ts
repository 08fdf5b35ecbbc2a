import { createServer } from 'node:http'
import { StreamableHTTPClientTransport, UnauthorizedError } from '@modelcontextprotocol/client'
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose'
import Provider from 'oidc-provider'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { z } from 'zod'
import { createJwtVerifier } from '../../src/auth/jwt.ts'
import { bodyOf } from '../support/engine.ts'
import { bearer, MODERN, newClient, postMcp, serveEngine } from '../support/mcp.ts'
import { freePort } from '../support/servers.mjs'

const SCOPES = ['records:read', 'records:write', 'orders:refund']
const REDIRECT = 'http://127.0.0.1/callback'

const who = (name, more) => ({
  name,
  description: name,
  inputSchema: z.object({}),
  handler: (_, ctx) => ctx.subject,
  ...more,
})
const login = createServer()
let issuer: string
let audience: string
let signingKey
let server

/** A provider at which "ana" is signed in, and consents to whatever is asked. */
async function startProvider() {
  await new Promise((resolve) => login.listen(0, '127.0.0.1', resolve))
  issuer = `http://127.0.0.1:${login.address().port}`
  signingKey = (await generateKeyPair('RS256', { extractable: true })).privateKey
  const provider = new Provider(issuer, {
    jwks: { keys: [{ ...(await exportJWK(signingKey)), kid: 'one' }] },
    scopes: SCOPES.slice(0, 2),
    cookies: { keys: ['only-for-this-test'] },
    ttl: { AccessToken: 600, Grant: 600, Interaction: 600, Session: 600 },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    extraTokenClaims: () => ({ realm: { roles: ['agent'] }, 'https://example.com/org': 'acme' }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, resource) => ({
          audience: resource,
          scope: SCOPES.join(' '),
          accessTokenFormat: 'jwt',
        }),
      },
    },
  })
  const serve = provider.callback()
  login.on('request', async (request, response) => {
    if (!request.url.startsWith('/interaction/')) return serve(request, response)
    const { params } = await provider.interactionDetails(request, response)
    const grant = new provider.Grant({ accountId: 'ana', clientId: params.client_id })
    grant.addOIDCScope(params.scope)
    grant.addResourceScope(params.resource, params.scope)
    await provider.interactionFinished(request, response, {
      login: { accountId: 'ana' },
      consent: { grantId: await grant.save() },
    })
  })
}

beforeAll(async () => {
  await startProvider()
  const port = await freePort()
  audience = `http://127.0.0.1:${port}/mcp`
  const claims = { roles: 'realm.roles', tenantId: 'https://example.com/org' }
  server = await serveEngine(
    {
      tools: [who('who'), who('refund', { requiredScope: 'orders:refund' })],
      config: { auth: { jwt: { issuer, audience, claims } } },
    },
    port,
  )
})
afterAll(async () => {
  await server.close()
  login.close()
})

/** An MCP host: it keeps what the flow gives it, and follows the sign-in's redirects as a browser would. */
function createHost(url: string, version: string) {
  const kept = {}
  const keeper = (name) => (value) => void (kept[name] = value)
  const authProvider = {
    redirectUrl: REDIRECT,
    clientMetadata: {
      redirect_uris: [REDIRECT],
      token_endpoint_auth_method: 'none',
      grant_types: ['authorization_code'],
    },
    clientInformation: () => kept.client,
    saveClientInformation: keeper('client'),
    tokens: () => kept.tokens,
    saveTokens: keeper('tokens'),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keeper('verifier'),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: keeper('discovery'),
    redirectToAuthorization: keeper('signInUrl'),
  }
  const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider })
  return {
    kept,
    async connect() {
      const client = newClient(version)
      await client.connect(transport())
      return client
    },
    async signIn() {
      const cookies = new Map()
      let location = kept.signInUrl
      while (location.origin === issuer) {
        const response = await fetch(location, {
          redirect: 'manual',
          headers: { cookie: [...cookies.values()].join('; ') },
        })
        for (const [pair] of response.headers.getSetCookie().map((cookie) => cookie.split(';')))
          cookies.set(pair.split('=')[0], pair)
        if (!response.headers.has('location')) throw new Error(await response.text())
        location = new URL(response.headers.get('location'), issuer)
      }
      await transport().finishAuth(location.searchParams)
    },
  }
}

test.each(['2025-11-25', MODERN])(
  'the official client on %s discovers the provider, signs in, and steps up its scope',
  async (version) => {
    const host = createHost(`${server.url}?auth=required`, version)
    await expect(host.connect()).rejects.toThrow(UnauthorizedError)
    await host.signIn()
    const client = await host.connect()
    const result = await client.callTool({ name: 'who' })
    expect(bodyOf(result)).toEqual({
      id: 'ana',
      roles: ['agent'],
      tenantId: 'acme',
      scopes: SCOPES.slice(0, 2),
    })
    expect(
      (await server.engine.audit.query({ callId: result._meta['toolweave/callId'] })).rows,
    ).toMatchObject([{ actorType: 'oauth', actorId: 'ana', meta: { clientId: host.kept.client.client_id } }])

    expect((await client.listTools()).tools.map(({ name }) => name)).toContain('refund')
    await expect(client.callTool({ name: 'refund' })).rejects.toThrow(UnauthorizedError)
    await host.signIn()
    expect(bodyOf(await client.callTool({ name: 'refund' })).scopes).toEqual(SCOPES)
    await client.close()
  },
)

test('at the plain address, the first private call starts the sign-in', async () => {
  const host = createHost(server.url, '2025-11-25')
  const client = await host.connect()
  await expect(client.callTool({ name: 'who' })).rejects.toThrow(UnauthorizedError)
  await host.signIn()
  expect(bodyOf(await client.callTool({ name: 'who' })).id).toBe('ana')
  await client.close()
})

describe('tokens', () => {
  const claims = (more) => ({
    sub: 'ana',
    iss: issuer,
    aud: audience,
    exp: Math.floor(Date.now() / 1000) + 600,
    ...more,
  })
  const sign = (more = {}, key = signingKey, alg = 'RS256') =>
    new SignJWT(claims(more)).setProtectedHeader({ alg, kid: 'one' }).sign(key)
  const call = (token, name = 'who') =>
    postMcp(server.url, 'tools/call', { name }, { headers: bearer(token) })
  const metadataUrl = () => new URL('/.well-known/oauth-protected-resource/mcp', audience).href

  test.each([
    ['expired', () => sign({ exp: 1 })],
    ['endless', () => sign({ exp: undefined })],
    ['not valid yet', () => sign({ nbf: 2 ** 32 })],
    ['for another server', () => sign({ aud: 'https://other.example/mcp' })],
    ['from another issuer', () => sign({ iss: 'https://other.example' })],
    ['for nobody', () => sign({ sub: undefined })],
    ['signed by another key', async () => sign({}, (await generateKeyPair('RS256')).privateKey)],
    ['signed with a shared secret', () => sign({}, new Uint8Array(32), 'HS256')],
    ['unsigned', () => new UnsecuredJWT(claims()).encode()],
    ['no JWT at all', () => 'a.b.c'],
  ])('%s: 401, with a pointer to the metadata', async (_, token) => {
    const { status, headers } = await call(await token())
    expect([status, headers.get('www-authenticate')]).toEqual([
      401,
      `Bearer realm="toolweave", error="invalid_token", scope="records:read records:write", resource_metadata="${metadataUrl()}"`,
    ])
  })

  test('a missing scope is 403, which names it beside those that are held, less offline_access', async () => {
    const { status, headers } = await call(await sign({ scp: ['records:read', 'offline_access'] }), 'refund')
    expect(status).toBe(403)
    expect(headers.get('www-authenticate')).toContain(
      'error="insufficient_scope", scope="records:read orders:refund"',
    )
  })

  test('the metadata names this server and its provider', async () => {
    expect(await (await fetch(metadataUrl())).json()).toMatchObject({
      resource: audience,
      authorization_servers: [issuer],
    })
  })

  test('where the audience is no address, the pointer is to the one that was asked', async () => {
    const { app } = await server.another({ auth: { jwt: { issuer, audience: 'toolweave' } } })
    const headers = { host: 'localhost:4000', ...bearer('wrong') }
    for (const url of ['/mcp', '/api/audit']) {
      expect((await app.inject({ url, headers })).headers['www-authenticate']).toContain(
        'resource_metadata="http://localhost:4000/.well-known/oauth-protected-resource/mcp"',
      )
    }
  })

  test('a function may map claims, or refuse', async () => {
    const verify = createJwtVerifier(
      { issuer, audience, claims: ({ email }) => (email ? { id: email, roles: [] } : null) },
      console,
    )
    expect(await verify(await sign({ email: 'a@example.com', scope: 'x' }))).toMatchObject({
      subject: { id: 'a@example.com' },
      scopes: ['x'],
    })
    expect(await verify(await sign())).toBeUndefined()
  })

  test('signing keys out of reach are our failure, not a bad token', async () => {
    const verify = createJwtVerifier({ issuer, audience, jwksUrl: `${issuer}/absent` }, console)
    await expect(verify(await sign())).rejects.toMatchObject({ code: 'engine.unavailable' })
  })
})
