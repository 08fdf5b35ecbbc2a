import type { ToolContext } from '../contract/tool.ts'
import type { Omissions } from '../visibility/omitted.ts'
import type { DataRuntime } from '../data/transaction.ts'
import type { ApprovalGate } from '../approvals/gate.ts'
import type { CallTransaction } from '../data/transaction.ts'
import type { ToolResult } from '../contract/tool.ts'
import { jsonText } from '../util/json.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Principal } from '../contract/identity.ts'
import { andThen } from '../util/and-then.ts'
import type { SubjectAccess } from '../data/data-access.ts'
import type { CallRequest } from '../contract/executor.ts'
import type { RowChange } from '../changes/change.ts'
import type { TrustedArguments } from '../contract/tool.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { Tool } from '../contract/tool.ts'
import type { Row } from '../contract/data.ts'
import type { View } from '../grants/view.ts'
import type { EventOrigin } from '../audit/event.ts'

/** What a tool works with during one attempt at a call. */
export interface Work {
  readonly call: {
    readonly request: CallRequest
    readonly origin: EventOrigin
    readonly deadline: { readonly timeoutMs: number; readonly signal: AbortSignal }
    readonly services: { readonly gate: ApprovalGate }
  }
  readonly tx: CallTransaction
  readonly access: SubjectAccess
  /** The `ctx` for a handler. */
  context(): ToolContext<unknown>
  /** The changes so far, as the caller may see them. `warnings` say what they do not show. */
  shownChanges(warnings: readonly string[]): Promise<object>
}

export interface Arguments {
  /** The request as JSON: what is hashed and recorded. */
  readonly args: JsonObject
  /** What `run` gets. */
  readonly input: unknown
  readonly dryRun?: boolean
  readonly idempotencyKey?: string | undefined
}

/** A call that needs only one statement on one row: a get, or with `changes` an update. */
export interface SingleRow {
  readonly object: string
  readonly id: unknown
  readonly fields?: readonly string[] | undefined
  readonly changes?: Row
}

/** A tool as the executor runs it, whether it is the engine's or a project's. */
export interface RegisteredTool {
  readonly tool: Tool
  /** Where a project's tool was defined. */
  readonly file?: string | undefined
  /** Whether it only reads or writes what its arguments say, or runs a handler, which may do anything. */
  readonly kind: 'read' | 'write' | 'handler'
  readonly scope?: string | undefined
  /** No policy covers it. */
  readonly ungoverned?: true | undefined
  readonly unaudited?: true | undefined
  /** It may do things that no rollback undoes. */
  readonly outsideEffects?: boolean
  /** Its result is shown once, and never kept for a repeat. */
  readonly secretResult?: boolean
  /** Whether it is worth listing for a subject with these grants. */
  listed?(views: readonly View[], hasPolicies: boolean): boolean
  /** For a write that reads only the rows which it locks: the objects that it writes to. */
  objectsOf?(args: JsonObject): readonly string[]
  singleRow?(args: JsonObject): SingleRow | undefined
  /** Checks and converts what was sent. */
  readArguments(
    raw: unknown,
    trusted: TrustedArguments,
    runtime: DataRuntime,
    subject: Principal,
  ): MaybePromise<Arguments>
  /** The arguments without the values of omitted fields. */
  storedArguments(args: JsonObject, omissions: Omissions, changes: readonly RowChange[]): JsonObject
  run(input: unknown, work: Work): Promise<ToolResult>
}

export function fromHandler(tool: Tool, file?: string): RegisteredTool {
  return {
    tool,
    file,
    kind: 'handler',
    scope: tool.requiredScope,
    outsideEffects: !tool.pure && !tool.annotations?.readOnlyHint,
    // A handler may change its input, and what is hashed and recorded must stay what was sent.
    readArguments: (raw, trusted) =>
      andThen(tool.parse(raw, trusted), ({ args, input }) => ({
        args: JSON.parse(jsonText(args)) as JsonObject,
        input,
      })),
    storedArguments: (args, omissions, changes) => omissions.scrub(args, changes),
    async run(input, work) {
      const returned = await tool.run(input, work.context())
      try {
        return await tool.toResult(returned)
      } catch (error) {
        throw work.access.raise(error)
      }
    },
  }
}

/** The handler of a tool that works on the transaction itself. */
export function needsExecutor({ tool }: ToolContext<unknown>): never {
  throw new Error(`${tool} runs only through an engine's executor`)
}
