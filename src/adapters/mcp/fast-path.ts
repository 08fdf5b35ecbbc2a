import type { IncomingHttpHeaders } from 'node:http'
import type { CallOutcome } from '../../contract/executor.ts'
import type { JsonObject } from '../../contract/json.ts'
import type { Tool } from '../../contract/tool.ts'
import { isObject, jsonText } from '../../util/json.ts'
import type { RequestId } from './http-call.ts'
import { CAPABILITIES, callResult, listedTool, SERVER_INFO } from './wire.ts'

// The SDK's protocol handling costs ten times as much as the call itself. So well-formed `tools/call` and
// `tools/list` requests are answered here, and anything unusual or invalid goes to the SDK.

const MODERN_VERSION = '2026-07-28'
const LEGACY_VERSIONS = new Set<unknown>([undefined, '2025-03-26', '2025-06-18', '2025-11-25'])
const RESERVED = 'io.modelcontextprotocol/'
const VERSION_KEY = `${RESERVED}protocolVersion`
const CAPABILITIES_KEY = `${RESERVED}clientCapabilities`
const CLIENT_KEY = `${RESERVED}clientInfo`
const SERVER_KEY = `${RESERVED}serverInfo`
const NOTHING: JsonObject = {}

export interface FastRequest {
  readonly id: RequestId
  readonly modern: boolean
  /** The tool to call; none for `tools/list`. */
  readonly name: string | undefined
  readonly args: unknown
}

export function readFastRequest(body: unknown, headers: IncomingHttpHeaders): FastRequest | undefined {
  if (!isRequest(body)) return undefined
  const { id, method, params = NOTHING } = body
  const { name, arguments: args, _meta: meta } = params
  if (method === 'tools/call') {
    if (typeof name !== 'string' || (args !== undefined && !isObject(args))) return undefined
  } else if (method !== 'tools/list' || name !== undefined || args !== undefined) return undefined
  for (const key in params) if (key !== 'name' && key !== 'arguments' && key !== '_meta') return undefined
  if (meta !== undefined && !isObject(meta)) return undefined

  const modern = headers['mcp-protocol-version'] === MODERN_VERSION
  const plain = modern
    ? headers['mcp-method'] === method && headers['mcp-name'] === name && isEnvelope(meta)
    : hasLegacyHeaders(headers)
  return plain && hasOnlyPlainMeta(meta, modern) ? { id, modern, name, args } : undefined
}

/** Answers a plain 2025 handshake, so that a server's first reply need not wait for the SDK to load. */
export function initializeReply(
  body: unknown,
  headers: IncomingHttpHeaders,
  instructions: string,
): string | undefined {
  if (!isRequest(body) || body.method !== 'initialize' || !hasLegacyHeaders(headers)) return undefined
  const { protocolVersion, capabilities, clientInfo, _meta: meta } = body.params ?? NOTHING
  const known = protocolVersion !== undefined && LEGACY_VERSIONS.has(protocolVersion)
  if (!known || meta !== undefined || !isCapability(capabilities) || !isClientInfo(clientInfo))
    return undefined
  return reply(
    body.id,
    JSON.stringify({ protocolVersion, capabilities: CAPABILITIES, serverInfo: SERVER_INFO, instructions }),
  )
}

function isRequest(body: unknown): body is { id: RequestId; method: unknown; params?: JsonObject } {
  if (!isObject(body) || body.jsonrpc !== '2.0') return false
  const { id, params } = body
  return (
    (typeof id === 'string' || Number.isSafeInteger(id)) &&
    (params === undefined || isObject(params)) &&
    Object.keys(body).length === (params === undefined ? 3 : 4)
  )
}

function hasLegacyHeaders({ accept = '', 'mcp-protocol-version': version }: IncomingHttpHeaders): boolean {
  return (
    LEGACY_VERSIONS.has(version) &&
    accept.includes('application/json') &&
    accept.includes('text/event-stream')
  )
}

function hasOnlyPlainMeta(meta: JsonObject | undefined, modern: boolean): boolean {
  for (const key in meta) {
    const ofEnvelope = modern && (key === VERSION_KEY || key === CAPABILITIES_KEY || key === CLIENT_KEY)
    if (!ofEnvelope && (key === 'progressToken' || key === 'toolweave/dryRun' || key.startsWith(RESERVED)))
      return false
  }
  return true
}

function isEnvelope(meta: JsonObject = NOTHING): boolean {
  const client = meta[CLIENT_KEY]
  return (
    meta[VERSION_KEY] === MODERN_VERSION &&
    isCapability(meta[CAPABILITIES_KEY]) &&
    (client === undefined || isClientInfo(client))
  )
}

/** Capabilities are nested objects, except for the boolean flags under `roots`. */
function isCapability(value: unknown, name?: string): boolean {
  if (!isObject(value)) return false
  return Object.entries(value).every(([key, part]) =>
    name === 'roots' ? typeof part === 'boolean' : isCapability(part, name === undefined ? key : ''),
  )
}

function isClientInfo(client: unknown): boolean {
  if (!isObject(client) || !('name' in client && 'version' in client) || 'icons' in client) return false
  return Object.values(client).every((value) => typeof value === 'string')
}

export function callReply({ id, modern }: FastRequest, outcome: CallOutcome): string {
  const result = callResult(outcome)
  return reply(
    id,
    jsonText(
      modern
        ? { ...result, resultType: 'complete', _meta: { ...result._meta, [SERVER_KEY]: SERVER_INFO } }
        : result,
    ),
  )
}

const listTexts = new WeakMap<readonly Tool[], string>()
const MODERN_LIST_MEMBERS = `,"resultType":"complete","ttlMs":0,"cacheScope":"private","_meta":${JSON.stringify({ [SERVER_KEY]: SERVER_INFO })}`

export function listReply({ id, modern }: FastRequest, surface: readonly Tool[]): string {
  const tools = listTexts.getOrInsertComputed(surface, () => JSON.stringify(surface.map(listedTool)))
  return reply(id, `{"tools":${tools}${modern ? MODERN_LIST_MEMBERS : ''}}`)
}

function reply(id: RequestId, result: string): string {
  return `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${result}}`
}
