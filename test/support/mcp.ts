import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { startEngine } from './engine.ts'

export const MODERN = '2026-07-28'
export const VERSIONS = ['2025-06-18', '2025-11-25', MODERN]

export const bearer = (key?: string) => (key ? { authorization: `Bearer ${key}` } : {})

/** An engine that listens on loopback. `url` is its MCP address. */
export async function serveEngine(options, port = 0) {
  const started = await startEngine(options)
  return {
    ...started,
    url: `${await started.engine.app.listen({ host: '127.0.0.1', port })}/mcp`,
    /** Every row of every `weavekit_*` table. */
    async systemTablesText() {
      const tables = await started.sql(`SELECT tablename FROM pg_tables WHERE tablename LIKE 'weavekit%'`)
      const selects = tables.map(({ tablename }) => `SELECT t::text FROM ${tablename} t`)
      return JSON.stringify(await started.sql(selects.join(' UNION ALL ')))
    },
  }
}

export function newClient(version = '2025-11-25'): Client {
  const options = version === MODERN ? { versionNegotiation: { mode: { pin: MODERN } } } : {}
  return new Client({ name: 'toolweave-tests', version: '1.0.0' }, options)
}

/** The official client, connected over HTTP in one era. */
export async function connectMcp(url: string, headers = {}, version?: string): Promise<Client> {
  const client = newClient(version)
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }))
  return client
}

/** One well-formed request, with no handshake. A streamed reply gives its last message as `body`. */
export async function postMcp(
  url: string,
  method: string,
  params = {},
  { version = '2025-06-18', headers = {}, id = 1, signal } = {},
) {
  const modern = version === MODERN
  const envelope = modern && {
    'io.modelcontextprotocol/protocolVersion': MODERN,
    'io.modelcontextprotocol/clientCapabilities': {},
  }
  const meta = modern ? { ...envelope, ...params._meta } : params._meta
  const response = await fetch(url, {
    method: 'POST',
    signal,
    headers: {
      'content-type': 'application/json',
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': version,
      ...(modern && { 'mcp-method': method, ...(params.name && { 'mcp-name': params.name }) }),
      ...headers,
    },
    body: JSON.stringify({ jsonrpc: '2.0', id: id ?? undefined, method, params: { ...params, _meta: meta } }),
  })
  const text = await response.text()
  const json = [...text.matchAll(/^data: (.*)$/gm)].at(-1)?.[1] ?? text
  return {
    status: response.status,
    headers: response.headers,
    text,
    body: json ? JSON.parse(json) : undefined,
  }
}
