import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { describe, expect, test, vi } from 'vitest'
import { createProject, startWeave, weave } from '../support/cli.ts'
import { bodyOf } from '../support/engine.ts'
import { bearer, MODERN, newClient, postMcp } from '../support/mcp.ts'

const cwd = createProject({
  '.env': 'WEAVE_AGENT_KEY=sk-agent\n',
  'weavekit.config.ts': `export default {
    auth: {
      source: { [process.env.WEAVE_AGENT_KEY]: { id: 'agent', roles: ['agent'] } },
      jwt: { issuer: 'http://127.0.0.1:1', audience: 'toolweave' },
    },
    adapters: { mcp: { identities: { ana: { id: 'u-ana', roles: ['agent'] } } } },
    tools: { toolsDir: 'tools' },
  }`,
  'tools/who.mjs': `let cancelled = 0
  export default {
    name: 'who',
    description: 'Says who is calling',
    inputSchema: { type: 'object', properties: { wait: { type: 'boolean' }, ms: { type: 'integer' } } },
    async handler({ args, subject, signal, progress }) {
      console.log('a stray line')
      if (args.ms) await new Promise((resolve) => setTimeout(resolve, args.ms))
      if (args.wait) {
        progress({ progress: 1 })
        await new Promise((resolve) => signal.addEventListener('abort', () => resolve(cancelled++)))
      }
      return { id: subject.id, cancelled }
    },
  }`,
})

const json = async (...args) => JSON.parse((await weave([...args, '--json'], { cwd })).stdout)

/** Starts `weave mcp` from the very settings that `weave mcp:config` prints. */
async function connectStdio(flags: string[], { version, env } = {}) {
  const { command, args } = (await json('mcp:config', 'claude-desktop', ...flags)).mcpServers.toolweave
  const client = newClient(version)
  await client.connect(new StdioClientTransport({ command, args, env, stderr: 'ignore' }))
  return { client, who: async () => bodyOf(await client.callTool({ name: 'who' })) }
}

test('weave mcp answers piped requests, slow ones too, with only the protocol on standard output, and ends with its input', async () => {
  const clientInfo = { name: 'pipe', version: '1' }
  const input = [
    { id: 1, method: 'initialize', params: { protocolVersion: '2025-06-18', capabilities: {}, clientInfo } },
    { method: 'notifications/initialized' },
    { id: 2, method: 'tools/call', params: { name: 'who', arguments: { ms: 2_500 } } },
  ].map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\r\n`)
  const { code, stdout } = await weave(['mcp'], { cwd, input: input.join('') })
  const replies = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  expect(code).toBe(0)
  expect(replies[0].result.protocolVersion).toBe('2025-06-18')
  expect(bodyOf(replies[1].result).id).toBe('agent')
})

describe('while weave dev holds the embedded database', () => {
  let url: string

  test('the server starts', async () => {
    ;[url] = await startWeave(['dev', '--port', '0'], { cwd }).waitFor(/http:\S+\/mcp/)
    expect((await postMcp(url, 'tools/list')).status).toBe(200)
  })

  test.each(['2025-11-25', MODERN])(
    'stdio on %s acts for an identity, reports progress and cancels',
    async (version) => {
      const { client, who } = await connectStdio(['--on-behalf-of', 'ana'], { version })
      const { id, cancelled } = await who()
      expect(id).toBe('u-ana')
      const abort = new AbortController()
      const options = { signal: abort.signal, onprogress: () => abort.abort() }
      await expect(client.callTool({ name: 'who', arguments: { wait: true } }, options)).rejects.toThrow()
      await vi.waitFor(async () => expect((await who()).cancelled).toBe(cancelled + 1), { timeout: 20_000 })
      await client.close()
    },
  )

  test('a key is issued, listed and revoked, also under an open session', async () => {
    const issued = await weave(['keys', 'issue', 'bot', '--roles', 'agent', '--expires', '1d'], { cwd })
    const key = issued.stdout.trim()
    const listed = await json('keys', 'list')
    expect(listed).toMatchObject([{ status: 'active', principal: { id: 'bot', scopes: ['records:read'] } }])
    expect(JSON.stringify(listed) + issued.stderr).not.toContain(key)

    const { client, who } = await connectStdio(['--key-env', 'BOT_KEY'], { env: { BOT_KEY: key } })
    expect((await who()).id).toBe('bot')
    expect(await json('keys', 'revoke', listed[0].id)).toMatchObject({ status: 'revoked' })
    await expect(who()).rejects.toThrow('A valid credential is required')
    expect((await postMcp(url, 'tools/list', {}, { headers: bearer(key) })).status).toBe(401)
    await client.close()

    const refused = await weave(['mcp'], { cwd, env: { WEAVE_AGENT_KEY: key } })
    expect(refused).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('does not hold a valid credential'),
    })
  })
})

describe('weave mcp:config', () => {
  const url = 'http://127.0.0.1:4000/mcp'

  test.each([
    [['claude-code'], 'mcpServers', { url, headers: { Authorization: 'Bearer ${WEAVE_AGENT_KEY}' } }],
    [['cursor', '--show-key'], 'mcpServers', { url, headers: { Authorization: 'Bearer sk-agent' } }],
    [['vscode'], 'servers', { url, headers: { Authorization: 'Bearer ${env:WEAVE_AGENT_KEY}' } }],
    [['--oauth'], 'mcpServers', { url: `${url}?auth=required`, headers: {} }],
  ])('%j', async (args, section, server) => {
    expect(await json('mcp:config', ...args, '--port', '4000')).toEqual({
      [section]: { toolweave: { type: 'http', ...server } },
    })
  })

  test('names the hosts that it knows', async () => {
    expect(await weave(['mcp:config', 'emacs'], { cwd })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('claude-desktop'),
    })
  })
})
