import {
  type CallToolResult,
  type ListToolsResult,
  Server,
  type ServerContext,
} from '@modelcontextprotocol/server'
import type { CallOutcome, CallRequest } from '../../contract/executor.ts'
import type { MaybePromise } from '../../contract/json.ts'
import type { Progress, Tool } from '../../contract/tool.ts'
import { jsonText } from '../../util/json.ts'
import type { RequestId } from './http-call.ts'
import { asksDryRun, CAPABILITIES, callResult, listedTool, SERVER_INFO } from './wire.ts'

interface SdkCall extends Pick<CallRequest, 'dryRun' | 'onProgress' | 'signal'> {
  readonly requestId: RequestId
}

/** The tools of the caller on one connection or request. */
export interface ToolProvider {
  readonly instructions: string
  list(): MaybePromise<readonly Tool[]>
  call(name: string, args: unknown, call: SdkCall): Promise<CallOutcome>
}

/** The official SDK's server. It handles the 2025 and 2026 protocol versions, over HTTP and stdio. */
export function createSdkServer(source: ToolProvider): Server {
  const server = new Server(SERVER_INFO, { capabilities: CAPABILITIES, instructions: source.instructions })
  server.setRequestHandler('tools/list', async () =>
    asSent<ListToolsResult>({ tools: (await source.list()).map(listedTool) }),
  )
  server.setRequestHandler('tools/call', async ({ params }, { mcpReq }) => {
    const dryRun = asksDryRun(mcpReq._meta)
    const outcome = await source.call(params.name, params.arguments, {
      requestId: mcpReq.id,
      signal: mcpReq.signal,
      dryRun,
      onProgress: progressSender(mcpReq),
    })
    // A dry run's report does not match the tool's output schema, and MCP allows that only in an error result.
    const lacksOutput =
      dryRun && (await source.list()).some(({ name, outputSchema }) => name === params.name && outputSchema)
    return asSent<CallToolResult>({ ...callResult(outcome), ...(lacksOutput && { isError: true }) })
  })
  return server
}

/** The SDK validates a result before serializing it, so convert it to the plain JSON that the fast path sends. */
function asSent<Result>(result: object): Result {
  return JSON.parse(jsonText(result))
}

function progressSender(request: ServerContext['mcpReq']): ((update: Progress) => void) | undefined {
  const progressToken = request._meta?.progressToken
  if (progressToken === undefined) return undefined
  let reached = Number.NEGATIVE_INFINITY
  return ({ progress, total, message }) => {
    // MCP requires progress to increase, even when a pure handler runs again after a conflict.
    if (!(progress > reached)) return
    reached = progress
    const params = { progressToken, progress, total, message }
    // Sending fails if the client has disconnected. The call learns of that through its abort signal.
    request.notify({ method: 'notifications/progress', params }).catch(() => {})
  }
}
