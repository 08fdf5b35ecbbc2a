import type { Approvals } from './approval.ts'
import type { ErrorBody } from './errors.ts'
import type { Caller, HostActor, Principal } from './identity.ts'
import type { JsonObject } from './json.ts'
import type { AnyToolDefinition, Progress, Tool, ToolResult } from './tool.ts'

interface CallOptions {
  readonly runId?: string | undefined
  readonly idempotencyKey?: string | undefined
  /** Run a pure tool, answer with its changes and verdict, and commit nothing. */
  readonly dryRun?: boolean | undefined
  readonly adminToken?: string | undefined
  readonly onProgress?: ((update: Progress) => void) | undefined
}

/** A call as a transport hands it over. */
export interface CallRequest extends CallOptions {
  readonly caller: Caller
  /** Names the audit action, `<transport>.tool.<name>`. Pages stop at `mcpPageBytes` for `mcp` and `agent`. */
  readonly transport: 'mcp' | 'rest' | 'host' | 'agent' | 'cli'
  /** Replaces the transport's audit action. */
  readonly action?: string | undefined
  /** Accessed only when needed, so a transport may use a getter and create the signal lazily. */
  readonly signal?: AbortSignal | undefined
}

export interface CallOutcome {
  readonly callId: string
  /** For a refusal, `isError` with the text `{ "error": … }`. */
  readonly result: ToolResult
  /** Set for every `isError` result. */
  readonly error?: ErrorBody
}

export interface HostCallOptions extends CallOptions {
  readonly subject: Principal
  readonly actor?: HostActor
  /** The audit label; `host.tool.<name>` by default. */
  readonly action?: string
  /** Ignored: the call's arguments are the second parameter. */
  readonly args?: JsonObject
  readonly signal?: AbortSignal
}

/** The one path that every call takes. A refusal is a result, never a throw. */
export interface Executor {
  /** Calls a tool for a host, which states its own subject and actor. */
  execute(
    tool: string | AnyToolDefinition,
    args: unknown,
    options: HostCallOptions,
  ): Promise<ToolResult & { readonly callId: string }>
  /** Calls a tool for a transport. */
  call(name: string, args: unknown, request: CallRequest): Promise<CallOutcome>
  /** The tools that a caller may use. Callers with the same surface get the same array. */
  surface(caller: Caller): readonly Tool[]
  readonly approvals: Approvals
}
