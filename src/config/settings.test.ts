import { resolve } from 'node:path'
import { expect, test } from 'vitest'
import type { Problem } from '../contract/problems.ts'
import { resolveSettings } from './settings.ts'

const databaseUrl = 'postgres://localhost/app'
const alice = { id: 'alice', roles: ['support'] }

function check(config: object) {
  const problems: Problem[] = []
  return { settings: resolveSettings({ databaseUrl, ...config }, problems), problems }
}

test('custom tools, policies, replay and hooks are off by default, and the audit is on', () => {
  const { settings, problems } = check({})
  expect(problems).toEqual([])
  expect(settings).toMatchObject({
    toolsDir: undefined,
    policies: [],
    audit: { enabled: true, replay: false, readerRoles: ['admin'] },
    script: { enabled: false },
    rateLimit: { windowMs: 60_000, max: 6_000 },
    approvals: { approverRoles: ['admin'], ttlMs: 72 * 3_600_000 },
    rest: { prefix: '/api' },
    console: true,
    log: 'warn',
  })
})

test('a key set to undefined keeps its default', () => {
  const { settings } = check({
    subsystems: { audit: { enabled: undefined } },
    limits: { bodyBytes: undefined },
  })
  expect([settings.audit.enabled, settings.limits.bodyBytes]).toEqual([true, 4 * 1024 * 1024])
})

test('false turns a transport or the rate limit off', () => {
  const { settings } = check({
    adapters: { mcp: false, rest: false, console: false },
    tools: { guardrails: { rateLimit: false } },
  })
  expect(settings).toMatchObject({ mcp: false, rest: false, console: false, rateLimit: false })
})

test('tools and policies lie under schemaDir, and an embedded folder under the current one', () => {
  const { settings } = check({
    databaseUrl: 'pglite:data',
    schemaDir: 'app',
    tools: { toolsDir: 'tools', guardrails: { policies: 'rules' } },
  })
  expect(settings).toMatchObject({
    databaseUrl: `pglite:${resolve('data')}`,
    toolsDir: resolve('app/tools'),
    policies: resolve('app/rules'),
  })
  expect(check({ databaseUrl: 'pglite:memory' }).settings.databaseUrl).toBe('pglite:memory')
})

test('a small maximum page lowers the default page', () => {
  expect(check({ limits: { maxPageRows: 10 } })).toMatchObject({
    problems: [],
    settings: { limits: { defaultPageRows: 10 } },
  })
})

test.each([
  [{ tools: { guardrails: { polices: [] } } }, 'tools.guardrails.polices', /Did you mean "policies"/],
  [{ databaseURL: 'x' }, 'databaseURL', /Did you mean "databaseUrl"/],
  [{ constructor: 1 }, 'constructor', /Unknown key/],
  [{ databaseUrl: undefined }, 'databaseUrl', /No database is given/],
  [{ databaseUrl: 'pglite://./data' }, 'databaseUrl', /pglite:<folder>/],
  [
    { tools: { approvals: { notify: 'https://a.example' } } },
    'tools.approvals.notify',
    /url, secret, format/,
  ],
  [{ databaseUrl: 'mysql://localhost' }, 'databaseUrl', /postgres:\/\//],
  [{ subsystems: { audit: { replay: 'false' } } }, 'subsystems.audit.replay', /true or false/],
  [
    { subsystems: { audit: { enabled: false, replay: true } } },
    'subsystems.audit.replay',
    /audit, which is off/,
  ],
  [{ limits: { callTimeoutMs: Number.NaN } }, 'limits.callTimeoutMs', /whole number/],
  [{ limits: { callTimeoutMs: 2 ** 31 } }, 'limits.callTimeoutMs', /whole number/],
  [{ limits: { defaultPageRows: 2_000 } }, 'limits.defaultPageRows', /maxPageRows/],
  [{ tools: { guardrails: { policies: { name: 'one' } } } }, 'tools.guardrails.policies', /list of policies/],
  [{ tools: { jobs: { mail: 'send' } } }, 'tools.jobs.mail', /a function/],
  [
    { tools: { approvals: { notify: { url: 'https://example.com' } } } },
    'tools.approvals.notify.secret',
    /secret/,
  ],
  [{ auth: { source: { undefined: alice } } }, 'auth.source[key 1]', /environment variable/],
  [{ auth: { source: { 'sk-1': { ...alice, tenant: 'a' } } } }, 'auth.source[key 1].tenant', /"tenantId"/],
  [{ auth: { jwt: { issuer: 'https://example.com' } } }, 'auth.jwt.audience', /required/],
  [{ auth: { jwt: { issuer: 'example.com', audience: 'api' } } }, 'auth.jwt.issuer', /jwksUrl/],
  [
    { adapters: { mcp: { identities: { bob: { id: 'bob', roles: 'admin' } } } } },
    'adapters.mcp.identities.bob.roles',
    /list/,
  ],
])('%j is a problem at %s', (config, place, text) => {
  const { problems } = check(config)
  expect(problems.map((problem) => problem.place)).toEqual([place])
  expect(`${problems[0].message} ${problems[0].fix}`).toMatch(text)
})

test('all problems are collected, and none quotes a key or a password', () => {
  const { problems, settings } = check({
    databaseUrl: 'postgre://app:hunter2@localhost/app',
    auth: { source: { 'sk-hunter2': 'admin', 'Bearer hunter2': alice }, 'sk-hunter2': alice },
    tools: { guardrails: { rateLimit: { store: 'reddis://:hunter2@localhost' } } },
  })
  expect(problems).toHaveLength(5)
  expect(JSON.stringify(problems)).not.toContain('hunter2')
  expect(settings.auth).toEqual({})
})

test('a wrong value is left out, and its neighbours and defaults stay', () => {
  const { problems, settings } = check({
    schemaDir: 'app',
    auth: { jwt: { issuer: 5 }, source: { 'sk-1': alice } },
    tools: { approvals: { ttlMs: 5, approverRoles: ['lead', 7] } },
  })
  expect(problems.map(({ place }) => place)).toEqual([
    'auth.jwt.issuer',
    'auth.jwt.audience',
    'tools.approvals.approverRoles[1]',
  ])
  expect(settings.schemaDir).toBe(resolve('app'))
  expect(settings.auth).toEqual({ source: { 'sk-1': alice } })
  expect(settings.approvals).toMatchObject({ ttlMs: 5, approverRoles: ['admin'] })
})

test('keys, identities and jobs are not copied, so a host may add to them later', () => {
  const [source, identities, jobs] = [{}, {}, {}]
  const { settings } = check({ auth: { source }, adapters: { mcp: { identities } }, tools: { jobs } })
  expect(settings.auth.source).toBe(source)
  expect(settings.identities).toBe(identities)
  expect(settings.jobs).toBe(jobs)
})

test.each([undefined, null, 'text', []])('a config of %j is one problem', (config) => {
  const problems: Problem[] = []
  resolveSettings(config, problems)
  expect(problems).toHaveLength(1)
})
