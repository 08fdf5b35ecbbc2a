import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { createEngine, loadToolsDir } from 'toolweave'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { z } from 'zod'
import { createProject, repository } from '../support/cli.ts'
import { createTestDatabase } from '../support/database.ts'

// A host program that embeds the engine, with tool files in each style that the manual allows.
const schemaDir = createProject({
  'objects/loan/schema.json': {
    name: 'loan',
    fields: [
      { name: 'id', type: 'string', primary: true },
      { name: 'reader', type: 'string' },
      { name: 'value', type: 'decimal' },
    ],
    permissions: { clerk: { read: 'all', create: true, update: true, delete: true } },
  },
  'tools/pass_loan.ts': `
    import type { ToolDefinition } from 'toolweave'
    export default {
      name: 'pass_loan',
      description: 'Pass a loan to another reader',
      inputSchema: { type: 'object', properties: { loan: { type: 'string' }, reader: { type: 'string' } }, required: ['loan', 'reader'] },
      roles: ['clerk'],
      async handler({ args, dataAccess, subject }) {
        const { reader } = await dataAccess.update('loan', args.loan as string, { reader: args.reader }, { subject })
        return { content: [{ type: 'text', text: JSON.stringify({ reader }) }] }
      },
    } satisfies ToolDefinition`,
  'tools/renew.cjs': `
    module.exports = {
      name: 'renew',
      description: 'Replace a loan by a new one',
      inputSchema: { type: 'object', properties: { loan: { type: 'string' } } },
      handler: (ctx) => ctx.withTx(async (tx) => {
        await tx.dataAccess.create('loan', { id: ctx.args.loan + '-renewed' }, { subject: tx.subject })
        await tx.dataAccess.delete('loan', ctx.args.loan, { subject: tx.subject })
        return { members: Object.keys(tx) }
      }),
    }`,
  'tools/ping.tool.ts': `
    import { z } from 'zod'
    export const input = z.object({}).strict()
    export const answer = async () => ({ library: 'open' })
    export const tool = { name: 'ping', description: 'Is anyone there?', inputSchema: input, handler: answer, auth: 'public' as const }`,
  'tools/ping.tool.spec.ts': 'throw new Error("a test is no tool")',
})
symlinkSync(join(repository, 'node_modules'), join(schemaDir, 'node_modules'))

const clerk = { id: 'u-kim', roles: ['clerk'] }
const rareBooks = {
  name: 'rare-books',
  async decide({ args, dataAccess, subject }) {
    if (args.reader === 'crash') throw new Error('The policy broke')
    const loan = await dataAccess.findOne('loan', args.loan, { subject })
    return Number(loan?.value) > 500
      ? { allow: false, requireApproval: true, approvalKey: 'rare' }
      : { allow: true }
  },
}

const database = await createTestDatabase()
let engine: Awaited<ReturnType<typeof createEngine>>
let url: string

beforeAll(async () => {
  engine = await createEngine({
    databaseUrl: database.url,
    schemaDir,
    auth: { source: { 'sk-desk': { id: 'desk', roles: ['kiosk'] } } },
    adapters: { mcp: { identities: { kim: clerk } } },
    tools: { toolsDir: 'tools', guardrails: { policies: [rareBooks] } },
    subsystems: { audit: { enabled: true, replay: true } },
    log: 'silent',
  })
  await engine.migrate()
  engine.tools.registerAdditionalTools([
    {
      name: 'my_card',
      description: 'Whose card?',
      inputSchema: z.object({ userId: z.string() }).strict(),
      handler: (input, ctx) => ({ ...input, by: ctx.actorUserId, delegated: ctx.delegated }),
    },
  ])
  for (const [id, value] of Object.entries({ plain: '20', old: '20', rare: '900', rarer: '990' })) {
    await engine.dataAccess.create('loan', { id, value, reader: 'ann' }, { subject: clerk })
  }
  url = await engine.app.listen({ port: 0, host: '127.0.0.1' })
})

const clients: Client[] = []
afterAll(async () => {
  await Promise.all(clients.map((client) => client.close()))
  await engine?.close()
  await database.drop()
})

async function connect(
  headers: Record<string, string> = { authorization: 'Bearer sk-desk', 'x-weavekit-on-behalf-of': 'kim' },
) {
  const client = new Client({ name: 'test', version: '1' })
  clients.push(client)
  await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit: { headers } }))
  return {
    names: async () => (await client.listTools()).tools.map(({ name }) => name),
    call: async (name: string, args = {}) =>
      JSON.parse((await client.callTool({ name, arguments: args })).content[0].text),
  }
}

test('custom tools join the built-in ones, for the roles that they list', async () => {
  expect(await (await connect()).names()).toEqual(
    expect.arrayContaining(['pass_loan', 'renew', 'my_card', 'search_records']),
  )
  const names = await (await connect({ authorization: 'Bearer sk-desk' })).names()
  expect([names.includes('renew'), names.includes('pass_loan')]).toEqual([true, false])
})

test("a project's public ping replaces ours, and refuses unknown keys", async () => {
  const anonymous = await connect({})
  expect(await anonymous.names()).toEqual(['ping'])
  expect(await anonymous.call('ping')).toEqual({ library: 'open' })
  expect((await anonymous.call('ping', { extra: 1 })).error.code).toBe('tool.invalidArguments')
})

test('a registered tool gets the verified user, and none can be added once the server runs', async () => {
  expect(
    await (await connect({ authorization: 'Bearer sk-desk' })).call('my_card', { userId: 'forged' }),
  ).toEqual({ userId: 'desk', by: 'desk', delegated: false })
  expect(() =>
    engine.tools.registerAdditionalTools([
      { name: 'late', description: 'Late', inputSchema: z.object({}), handler() {} },
    ]),
  ).toThrow()
})

test('a call leaves an event for itself and one for its write, with the row before and after', async () => {
  expect(await (await connect()).call('pass_loan', { loan: 'plain', reader: 'bo' })).toEqual({ reader: 'bo' })
  const [write] = (await engine.audit.query({ object: 'loan', objectId: 'plain' })).rows
  expect(write).toMatchObject({
    action: 'update',
    before: { reader: 'ann' },
    after: { reader: 'bo', value: '20' },
  })
  expect(
    (await engine.audit.query({ callId: write.callId })).rows.map(({ action }) => action).sort(),
  ).toEqual(['mcp.tool.pass_loan', 'update'])
})

test('withTx commits all or nothing, and hands out no connection', async () => {
  const { call } = await connect()
  expect((await call('renew', { loan: 'absent' })).error.code).toBe('data.notFound')
  expect(await engine.dataAccess.findOne('loan', 'absent-renewed', { subject: clerk })).toBeNull()
  expect((await call('renew', { loan: 'old' })).members.join()).not.toMatch(/pool|sql|\bdb\b/i)
  expect((await engine.audit.query({ object: 'loan', objectId: 'old' })).rows[0]).toMatchObject({
    action: 'delete',
    before: { reader: 'ann' },
  })
  expect((await engine.audit.query({ object: 'loan', objectId: 'old-renewed' })).rows[0]).toMatchObject({
    action: 'create',
    changes: { id: 'old-renewed' },
  })
})

test('a held call keeps one key until it is approved or rejected', async () => {
  const { call } = await connect()
  const { approvals } = engine.tools.executor
  const pass = (loan: string) => call('pass_loan', { loan, reader: 'bo' })
  const { error } = await pass('rare')
  expect([error.code, (await pass('rare')).error.approvalKey]).toEqual([
    'mcp.approval.pending',
    error.approvalKey,
  ])
  await approvals.approve(error.approvalKey, 'librarian')
  expect(await pass('rare')).toEqual({ reader: 'bo' })

  await approvals.reject((await pass('rarer')).error.approvalKey, 'librarian', 'It stays')
  expect((await pass('rarer')).error.code).toBe('mcp.policy.denied')
})

test('a policy that throws denies', async () => {
  expect((await (await connect()).call('pass_loan', { loan: 'plain', reader: 'crash' })).error.code).toBe(
    'mcp.policy.denied',
  )
})

test('a host calls a loaded definition under the same checks, with its own audit label', async () => {
  const [{ definition }] = await loadToolsDir(join(schemaDir, 'tools'))
  expect(engine.tools.defs.map((entry) => entry.definition)).toContain(definition)
  const execute = (args: object) =>
    engine.tools.executor.execute(definition, args, {
      subject: clerk,
      actor: { key: 'night-job', label: 'Nightly', onBehalfOf: 'kim' },
      action: 'batch.pass_loan',
      args,
    })
  const { callId, isError } = await execute({ loan: 'plain', reader: 'cy' })
  expect(isError).toBeFalsy()
  expect((await engine.audit.query({ callId, kind: 'call' })).rows).toMatchObject([
    { action: 'batch.pass_loan', actorId: 'night-job', subjectId: 'u-kim' },
  ])
  expect((await execute({ loan: 'rare', reader: 'cy' })).content[0].text).toContain('mcp.approval.pending')
  expect((await execute({ loan: 'plain' })).content[0].text).toContain('tool.invalidArguments')
})
