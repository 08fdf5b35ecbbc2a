import type { CallMeta } from '../audit/event.ts'
import { isRowEvent } from '../audit/stored-event.ts'
import type { Catalog } from '../catalog/model.ts'
import { causeOf } from '../changes/decode.ts'
import { recordedCause } from '../changes/events.ts'
import type { AuditEvent } from '../contract/audit.ts'
import type { Change, Operation, RecordId } from '../contract/data.ts'
import type { ErrorBody } from '../contract/errors.ts'
import type { CallRequest } from '../contract/executor.ts'
import type { Caller } from '../contract/identity.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { Engine } from '../engine.ts'
import { parseJson } from '../util/json.ts'
import { eachRow } from '../util/pages.ts'

/** `deny` means that a policy refused the call. `error` is any other failure. */
export type TestVerdict = 'allow' | 'hold' | 'deny' | 'error'

export interface TestCall {
  readonly callId: string
  readonly verdict: TestVerdict
  /** The result's text, parsed if it is JSON. */
  readonly value: unknown
  readonly error: ErrorBody | undefined
  /** What the call changed or, if it is held, would change. */
  readonly changes: readonly Change[]
  readonly result: ToolResult
}

export interface TestCaller {
  call(tool: string, args?: unknown, options?: Omit<CallRequest, 'caller' | 'transport'>): Promise<TestCall>
  /** The names of the tools that this caller sees. */
  tools(): string[]
}

export function createCaller(engine: Engine, catalog: Catalog, caller: Caller): TestCaller {
  const { executor } = engine.tools
  return {
    tools: () => executor.surface(caller).map(({ name }) => name),
    async call(tool, args = {}, options) {
      const { callId, result, error } = await executor.call(tool, args, {
        ...options,
        caller,
        transport: 'mcp',
      })
      const events = (
        await Array.fromAsync(eachRow((cursor) => engine.audit.query({ callId, cursor })))
      ).reverse()
      const approvalKey = error?.code === 'mcp.approval.pending' ? error.approvalKey : undefined
      const held = approvalKey ? (await executor.approvals.query({ approvalKey })).rows[0] : undefined
      const text = result.content.find((block) => block.type === 'text')?.text
      const parsed = text === undefined ? undefined : parseJson(text)
      return {
        callId,
        verdict: held ? 'hold' : verdictOf(error, events),
        value: parsed === undefined ? text : parsed,
        error,
        changes: held?.preview ?? events.filter(isRowEvent).map((event) => changeOf(event, catalog)),
        result,
      }
    },
  }
}

function verdictOf(error: ErrorBody | undefined, events: readonly AuditEvent[]): TestVerdict {
  if (!error) return 'allow'
  // A policy may deny with a custom error code. Only the recorded verdicts distinguish that from a handler's error.
  const verdicts = events.flatMap(({ meta }) => (meta as CallMeta | null)?.verdicts ?? [])
  return error.code === 'mcp.policy.denied' || verdicts.some(({ verdict }) => verdict === 'deny')
    ? 'deny'
    : 'error'
}

function changeOf(
  { action, object, objectId, changes, before, after, meta }: AuditEvent,
  catalog: Catalog,
): Change {
  const stored = action === 'create' ? changes : after
  const row = stored ?? before
  const key = catalog.objects.get(object ?? '')?.key.map(({ name }) => [name, row?.[name]] as const) ?? []
  return {
    operation: action as Operation,
    object: object ?? '',
    id: (key.length > 1 ? Object.fromEntries(key) : (key[0]?.[1] ?? objectId)) as RecordId | null,
    before,
    after: stored,
    ...causeOf({ cause: recordedCause(meta) }),
  }
}
