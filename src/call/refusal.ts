import { EngineError, type ErrorBody, isEngineError } from '../contract/errors.ts'
import type { CallOutcome } from '../contract/executor.ts'
import type { JsonObject } from '../contract/json.ts'
import type { ToolResult } from '../contract/tool.ts'
import { sqlErrorOf } from '../db/failures.ts'
import { jsonText } from '../util/json.ts'
import { errorOf, errorResult } from '../util/tool-result.ts'
import { maskError } from '../visibility/masks.ts'
import { asObject } from './admit.ts'
import type { Call } from './call.ts'
import { callEvent } from './call-event.ts'
import { settleFailure } from './reservations.ts'

/** A handler's own `isError` result, which rolls back like a throw. */
export class RefusedResult extends Error {
  readonly result: ToolResult

  constructor(result: ToolResult) {
    super(errorOf(result)?.message)
    this.result = result
  }
}

/** Refusals that cost a caller nothing to repeat. */
const FLOODING = /^(auth\.|tool\.notFound|request\.invalid|mcp\.rate\.limited)/
const MAX_REFUSED_ARGS_CHARS = 16_384

/** Only an `EngineError` is worded for the caller. Any other text may hold anything, and goes to the log. */
function toBody(
  { origin: { callId }, name: tool, handlerRan, services: { log } }: Call,
  error: unknown,
): ErrorBody {
  const known = isEngineError(error)
  const cause = known ? error.cause : error
  if (cause !== undefined) {
    const expected = known && sqlErrorOf(cause) !== undefined && !/^engine\.|schemaDrift/.test(error.code)
    log[expected ? 'info' : 'error']({ err: cause, callId, tool }, 'A call failed')
  }
  if (known) return error.toBody()
  return new EngineError(handlerRan ? 'tool.failed' : 'engine.internal', {
    message: `${tool} failed, and its changes to the database were rolled back.`,
    hint: `An operator can find the cause in the log, under the call id ${callId}.`,
  }).toBody()
}

/** Arguments that never passed validation are kept only when they are small, and can hold no secret. */
function unvalidatedArgs({ services }: Call, raw: unknown): JsonObject | undefined {
  try {
    const { adminToken: _adminToken, ...args } = asObject(raw) ?? {}
    const text = jsonText(args)
    return text.length > MAX_REFUSED_ARGS_CHARS || services.omissions.namedIn(text)
      ? undefined
      : (JSON.parse(text) as JsonObject)
  } catch {
    return undefined
  }
}

/** Ends a call that did not succeed: words the refusal, settles its claims, and records it. */
export async function refuse(call: Call, error: unknown, raw: unknown): Promise<CallOutcome> {
  const { runtime, floods, log } = call.services
  const { callId } = call.origin
  const own = error instanceof RefusedResult ? error.result : undefined
  const worded = (own && errorOf(own)) ?? toBody(call, error)
  const body = maskError(worded, call.maskedValues, call.args)
  const result = own && jsonText(body) === jsonText(worded) ? own : errorResult(body)

  // The call may have committed, with an event that this one would contradict.
  if (body.code === 'engine.outcomeUnknown' || call.registered?.builtin?.unaudited)
    return { callId, result, error: body }
  try {
    const admitted = call.args !== undefined
    if (!admitted && call.registered?.tool.auth !== 'admin' && !FLOODING.test(body.code))
      call.args = unvalidatedArgs(call, raw)
    if (body.code === 'mcp.approval.pending') call.approval = undefined
    const event = callEvent(call, {
      errorCode: body.code.toWellFormed().replaceAll('\0', ''),
      approvalKey: body.approvalKey,
    })
    await (!admitted && FLOODING.test(body.code) ? floods.record(event) : runtime.audit.append([event]))
  } catch (err) {
    log.error({ err, callId }, 'A refusal could not be recorded')
  }
  await settleFailure(call, result).catch((err: unknown) =>
    log.error({ err, callId }, 'A claim could not be settled'),
  )
  return { callId, result, error: body }
}
