import { afterAll, expect, test } from 'vitest'
import { createSignInLink } from '../../src/adapters/rest/sign-in-link.ts'
import { startShop } from './shop.ts'

const { engine, another, send, sql, close } = await startShop()
afterAll(close)

const request = (line, headers, body?) => send(undefined, line, body, headers)

async function signIn(proof, extraHeaders = {}) {
  const reply = await request('POST /console/session', extraHeaders, proof)
  const setCookie = reply.headers['set-cookie']
  return {
    ...reply,
    setCookie,
    browser: { cookie: setCookie?.split(';')[0], 'x-csrf-token': reply.body.csrfToken },
  }
}

test('a credential is exchanged for a cookie with the same powers, and neither is stored readably', async () => {
  const { setCookie, browser } = await signIn({ credential: ' Bearer sk-bob\n' })
  expect(setCookie).toMatch(/; HttpOnly; SameSite=Strict$/)
  expect((await request('GET /api/objects/ticket', browser)).body.rows.map((row) => row.title)).toEqual([
    'Chair',
  ])
  expect((await request('PATCH /api/objects/ticket/3', browser, { title: 'Mine' })).status).toBe(403)

  const [{ token_hash, sealed_credential }] = await sql('SELECT * FROM weavekit_sessions')
  expect(browser.cookie).not.toContain(token_hash)
  expect(sealed_credential + Buffer.from(sealed_credential, 'base64').toString()).not.toContain('sk-bob')
})

test('the cookie is Secure for a page on https', async () => {
  expect((await signIn({ credential: 'sk-bob' }, { origin: 'https://localhost' })).setCookie).toMatch(
    /; Secure$/,
  )
})

test.each([{ credential: 'sk-wrong' }, { credential: '' }, { link: 'guess' }])(
  '%j gets no cookie',
  async (proof) => {
    expect(await signIn(proof)).toMatchObject({ status: 401, setCookie: undefined })
  },
)

test('the cookie does nothing without its own CSRF token, and nothing at /mcp', async () => {
  const { browser } = await signIn({ credential: 'sk-admin' })
  const other = await signIn({ credential: 'sk-bob' })
  for (const headers of [{ cookie: browser.cookie }, { ...other.browser, cookie: browser.cookie }]) {
    expect((await request('DELETE /api/objects/ticket/3', headers)).status).toBe(403)
    expect((await request('DELETE /console/session', headers)).status).toBe(403)
  }
  expect((await request('GET /api/objects/ticket/3', browser)).status).toBe(200)
  const call = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'list_objects' } }
  expect((await request('POST /mcp', browser, call)).status).toBe(401)
})

test('a session works on another node, unless its key was removed there', async () => {
  const [kept, removed] = await Promise.all(
    ['sk-admin', 'sk-bob'].map((credential) => signIn({ credential })),
  )
  const { app } = await another({ auth: { source: { 'sk-admin': { id: 'maria', roles: ['admin'] } } } })
  const me = ({ browser }) => app.inject({ url: '/api/me', headers: browser })
  expect((await me(kept)).json().subject.id).toBe('maria')
  expect((await me(removed)).statusCode).toBe(401)
})

test('a session ends with its key, on signing out, and on expiry', async () => {
  const { id, key } = await engine.keys.issue({ name: 'n', principal: { id: 'noor', roles: [], scopes: [] } })
  const endings = [
    [key, () => engine.keys.revoke(id)],
    ['sk-admin', (browser) => request('DELETE /console/session', browser)],
    ['sk-admin', () => sql('UPDATE weavekit_sessions SET expires_at = now()')],
  ]
  for (const [credential, end] of endings) {
    const { browser } = await signIn({ credential })
    expect((await request('GET /api/me', browser)).status).toBe(200)
    await end(browser)
    expect((await request('GET /api/me', browser)).status).toBe(401)
  }
  await signIn({ credential: 'sk-admin' })
  expect(await sql('SELECT 1 FROM weavekit_sessions')).toHaveLength(1)
})

test('a sign-in link lets in one of many, and a session cannot make one', async () => {
  const url = await createSignInLink(engine.app, { baseUrl: 'http://localhost:3000', credential: 'sk-admin' })
  const link = url.replace('http://localhost:3000/console/#/sign-in/', '')
  const attempts = await Promise.all(Array.from({ length: 8 }, () => signIn({ link })))
  const winners = attempts.filter(({ status }) => status === 200)
  expect(winners).toHaveLength(1)
  expect((await request('POST /console/session/links', winners[0].browser)).status).toBe(401)
  await expect(
    createSignInLink(engine.app, { baseUrl: 'http://localhost', credential: 'sk-wrong' }),
  ).rejects.toThrow(/credential/)
})
