import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { AuditPage, AuditQuery } from './audit.ts'
import type { DataAccess } from './data.ts'
import type { Actor, Principal } from './identity.ts'
import type { JsonObject, JsonSchema, MaybePromise } from './json.ts'

export type ToolAuthMode = 'identity' | 'admin' | 'public'

export type ContentBlock =
  | { readonly type: 'text'; readonly text: string }
  | { readonly type: 'image' | 'audio'; readonly data: string; readonly mimeType: string }
  | {
      readonly type: 'resource_link'
      readonly uri: string
      readonly name: string
      readonly mimeType?: string
    }
  | {
      readonly type: 'resource'
      readonly resource: {
        readonly uri: string
        readonly mimeType?: string
        readonly text?: string
        readonly blob?: string
      }
    }

export interface ToolResult {
  readonly content: readonly ContentBlock[]
  readonly structuredContent?: JsonObject
  readonly _meta?: JsonObject | undefined
  readonly isError?: boolean
}

export interface ToolAnnotations {
  readonly title?: string
  readonly readOnlyHint?: boolean
  readonly destructiveHint?: boolean
  readonly idempotentHint?: boolean
  readonly openWorldHint?: boolean
}

/** Who is calling, taken from the verified credential and never from the arguments. */
export interface ToolCallContext {
  readonly actorUserId: string
  readonly apiKeyId: string | undefined
  readonly scopes: readonly string[]
  readonly delegated: boolean
}

export interface Progress {
  readonly progress: number
  readonly total?: number
  readonly message?: string
}

export interface ToolContext<Args = JsonObject> extends ToolCallContext {
  readonly args: Args
  readonly subject: Principal
  readonly actor: Actor
  /** The audit label, which differs by transport. Match on `tool`. */
  readonly action: string
  readonly tool: string
  readonly callId: string
  readonly now: Date
  readonly signal: AbortSignal
  readonly dataAccess: DataAccess
  /** Runs `work` in a nested transaction: if it throws, its writes are undone and the call may go on. */
  withTx<T>(work: (tx: ToolContext<Args>) => MaybePromise<T>): Promise<T>
  /** Puts a job of `tools.jobs` in the outbox. It commits with the call, then runs at least once. */
  enqueue(job: string, payload?: unknown): Promise<void>
  /** A random UUID for this request. The approved retry of a held call gets the same ones, in the same order. */
  newId(): string
  progress(update: Progress): void
  readonly audit: {
    /** Adds facts to this call's audit event, under `meta.notes`. */
    note(facts: JsonObject): void
    /** Past events, as the subject may read them. */
    query(query?: AuditQuery): Promise<AuditPage>
  }
  /** What the policies said of this call before it ran. */
  readonly guardrails: { readonly verdicts: readonly RecordedVerdict[] }
  readonly approvals: {
    /** The approval that this call is spending, if any. */
    readonly current:
      | {
          readonly approvalKey: string
          readonly decidedBy?: string | undefined
          readonly decidedAt?: string | undefined
        }
      | undefined
  }
}

export interface RecordedVerdict {
  readonly policy: string
  readonly verdict: 'allow' | 'mask' | 'deny' | 'hold'
  readonly reason?: string
}

export interface ToolOptions {
  readonly name: string
  readonly description: string
  /** Who sees the tool. Left out, everyone does. */
  readonly roles?: readonly string[]
  readonly auth?: ToolAuthMode
  readonly requiredScope?: string
  readonly delegable?: boolean
  readonly outputSchema?: StandardSchemaV1 | JsonSchema
  readonly annotations?: ToolAnnotations
  readonly timeoutMs?: number
  /** All effects go through `ctx`, so the engine may preview and retry the handler. */
  readonly pure?: boolean
  readonly undoable?: boolean
}

/** `inputSchema` is Zod, or any Standard Schema. */
export interface SchemaTool<Schema extends StandardSchemaV1 = StandardSchemaV1> extends ToolOptions {
  readonly inputSchema: Schema
  handler(
    input: StandardSchemaV1.InferOutput<Schema>,
    ctx: ToolContext<StandardSchemaV1.InferOutput<Schema>>,
  ): unknown
}

/** `inputSchema` is plain JSON Schema, and the input is `ctx.args`. */
export interface ToolDefinition extends ToolOptions {
  readonly inputSchema: JsonSchema
  handler(ctx: ToolContext): unknown
}

/** `schema` is Zod. Under an Agent with no engine, `ctx` has only what the Agent can give. */
export interface ExecuteTool<Schema extends StandardSchemaV1 = StandardSchemaV1> extends ToolOptions {
  readonly schema: Schema
  execute(
    args: StandardSchemaV1.InferOutput<Schema>,
    ctx: ToolContext<StandardSchemaV1.InferOutput<Schema>>,
  ): unknown
}

export type AnyToolDefinition = SchemaTool | ToolDefinition | ExecuteTool

/** Gives a tool's handler the types of its schema. */
export function defineTool<Schema extends StandardSchemaV1>(tool: SchemaTool<Schema>): SchemaTool<Schema> {
  return tool
}

/** Values that come from the credential, and replace whatever the caller sent under these names. */
export interface TrustedArguments {
  readonly userId?: string
  readonly adminToken?: string
}

export interface ParsedArguments {
  /** What the handler gets: validated, with defaults and transforms applied. */
  readonly input: unknown
  /** The request as JSON, converted and with `userId` set, never with `adminToken`: hashed and recorded. */
  readonly args: JsonObject
}

/** The internal form of a tool, whichever of the three ways it was defined in. */
export interface Tool extends Omit<ToolOptions, 'outputSchema'> {
  readonly auth: ToolAuthMode
  readonly pure: boolean
  readonly undoable: boolean
  readonly definition: AnyToolDefinition
  /** As advertised: in the subset of JSON Schema that hosts accept. */
  readonly inputSchema: JsonSchema
  readonly outputSchema?: JsonSchema
  /** Throws `tool.invalidArguments`. Synchronous if the schema's validation is. */
  parse(args: unknown, trusted?: TrustedArguments): MaybePromise<ParsedArguments>
  /** Calls the handler with the parameters that its kind of definition takes. */
  run(input: unknown, ctx: ToolContext<unknown>): unknown
  /** Wraps a handler's return value, with structured content where there is an output schema. */
  toResult(returned: unknown): MaybePromise<ToolResult>
}
