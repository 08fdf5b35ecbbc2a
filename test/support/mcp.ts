import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'

export const MODERN = '2026-07-28'
export const VERSIONS = ['2025-06-18', '2025-11-25', MODERN]

export const bearer = (key?: string) => (key ? { authorization: `Bearer ${key}` } : {})

/** The JSON in a result's first block. */
export const jsonOf = (result) => JSON.parse(result.content[0].text)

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
