import type { CallOutcome, CallRequest } from '../../contract/executor.ts'
import type { JsonObject } from '../../contract/json.ts'
import type { Tool } from '../../contract/tool.ts'
import { VERSION } from '../../contract/version.ts'

export const SERVER_INFO = { name: 'toolweave', version: VERSION }

export function listedTool({ name, description, inputSchema, outputSchema, annotations }: Tool) {
  return { name, title: annotations?.title, description, inputSchema, outputSchema, annotations }
}

export function callResult({ callId, result: { content, structuredContent, isError } }: CallOutcome) {
  return { content, structuredContent, isError, _meta: { 'toolweave/callId': callId } }
}

/** Anything but a plain no counts, since a mistyped dry run must not become a real one. */
export function asksDryRun(meta: JsonObject | undefined): CallRequest['dryRun'] {
  const asked = meta?.['toolweave/dryRun']
  return asked === undefined || asked === false ? undefined : true
}
