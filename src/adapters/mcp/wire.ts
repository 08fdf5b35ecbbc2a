import type { ErrorBody } from '../../contract/errors.ts'
import type { CallOutcome, CallRequest } from '../../contract/executor.ts'
import type { JsonObject } from '../../contract/json.ts'
import type { Tool } from '../../contract/tool.ts'
import { isObject } from '../../util/json.ts'
import { VERSION } from '../../util/version.ts'

const PARSE_ERROR = -32700
const INVALID_REQUEST = -32600
const INTERNAL_ERROR = -32603

export const SERVER_INFO = { name: 'toolweave', version: VERSION }

export const CAPABILITIES = { tools: {} }

export function listedTool({ name, description, inputSchema, outputSchema, annotations }: Tool) {
  return { name, title: annotations?.title, description, inputSchema, outputSchema, annotations }
}

export function callResult({ callId, result: { content, structuredContent, isError } }: CallOutcome) {
  return { content, structuredContent, isError, _meta: { 'toolweave/callId': callId } }
}

/** Any value but `false` counts as a dry run, so that a mistyped value never causes a real write. */
export function asksDryRun(meta: JsonObject | undefined): CallRequest['dryRun'] {
  const asked = meta?.['toolweave/dryRun']
  return asked === undefined || asked === false ? undefined : true
}

/** A JSON-RPC error for a request that the transport turned away, with the engine's own error as its data. */
export function refusalReply(request: unknown, data: ErrorBody) {
  const id =
    isObject(request) && (typeof request.id === 'string' || typeof request.id === 'number')
      ? request.id
      : null
  const ours = data.code.startsWith('engine.') ? INTERNAL_ERROR : INVALID_REQUEST
  const code = data.code === 'request.invalid' ? PARSE_ERROR : ours
  return { jsonrpc: '2.0', id, error: { code, message: data.message, data } }
}
