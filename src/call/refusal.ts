import { isDeepStrictEqual } from 'node:util'
import { callEvent } from './call-event.ts'
import { sqlErrorOf } from '../db/failures.ts'
import { errorResult } from '../util/tool-result.ts'
import { forCaller } from './redaction.ts'
import type { ToolResult } from '../contract/tool.ts'
import { asObject } from '../util/json.ts'
import { isEngineError } from '../contract/errors.ts'
import type { ErrorBody } from '../contract/errors.ts'
import { unadmittedEvent } from './call-event.ts'
import type { JsonObject } from '../contract/json.ts'
import type { Denied } from './outcome.ts'
import type { Arrival } from './call.ts'
import type { Attempt } from './attempt.ts'
import { forStorage } from './redaction.ts'
import { storedResult } from './redaction.ts'
import { errorOf } from '../util/tool-result.ts'
import { jsonText } from '../util/json.ts'
import type { CallOutcome } from '../contract/executor.ts'
import type { Redactor } from '../visibility/redactor.ts'

/** Refusals that cost a caller nothing to repeat. */
const FLOODING = /^(auth\.|tool\.notFound|request\.invalid|mcp\.rate\.limited)/
/** Failures that say nothing about the call itself, so that the same call may succeed later. */
export const PASSING_FAULT = /^(engine\.|data\.(conflict|locked)$)/
const MAX_REFUSED_ARGS_CHARS = 16_384
const OUTSIDE_EFFECTS =
  'The tool had already started, so outside effects, such as a payment or an email, may have happened. Do not repeat the call until someone has checked.'

/** Ends an admitted call that did not succeed: words the refusal, records it, and settles what the call had reserved. */
export async function refuse(attempt: Attempt, denial: Denied): Promise<CallOutcome> {
  const { call, reservations, toolRan } = attempt
  const { author, result: own } = denial
  const body = (own && errorOf(own)) ?? toBody(call, denial.error, toolRan)
  const masked = redacted(body, author, forCaller(attempt))
  const warned =
    toolRan && call.registered.outsideEffects && author !== 'handler'
      ? withWarning
      : (same: ErrorBody) => same
  const error = warned(masked)
  const result = own && isDeepStrictEqual(masked, body) ? own : errorResult(error)

  const stored = () =>
    result === own
      ? storedResult(attempt, own)
      : errorResult(warned(redacted(masked, author, forStorage(attempt))))
  await record(call, error, stored, () =>
    call.services.runtime.audit.append([callEvent(attempt, endingOf(error))]),
  )
  // If the call may have committed, its reservations stay as the commit left them.
  if (error.code !== 'engine.outcomeUnknown')
    await logFailure(call, () => (toolRan ? reservations.markFailed(stored()) : reservations.giveBack()))
  return { callId: call.origin.callId, result, error }
}

export async function refuseUnadmitted(arrival: Arrival, cause: unknown, raw: unknown): Promise<CallOutcome> {
  const { runtime, floods } = arrival.services
  const error = toBody(arrival, cause, false)
  const result = errorResult(error)
  const flooding = FLOODING.test(error.code)
  const event = unadmittedEvent(
    arrival,
    flooding ? undefined : unvalidatedArgs(arrival, raw),
    endingOf(error),
  )
  await record(
    arrival,
    error,
    () => result,
    () => (flooding ? floods.record(event) : runtime.audit.append([event])),
  )
  return { callId: arrival.origin.callId, result, error }
}

/** Only an `EngineError` is worded for the caller. Any other text may hold anything, and goes to the log. */
function toBody(
  { origin: { callId }, name: tool, services: { log } }: Arrival,
  error: unknown,
  toolRan: boolean,
): ErrorBody {
  const known = isEngineError(error)
  const cause = known ? error.cause : error
  if (cause !== undefined) {
    const expected = known && sqlErrorOf(cause) !== undefined && !/^engine\.|schemaDrift/.test(error.code)
    log[expected ? 'info' : 'error']({ err: cause, callId, tool }, 'A call failed')
  }
  // This throws for details that are not JSON, and the call then ends with that failure.
  if (known) return JSON.parse(jsonText(error.toBody())) as ErrorBody
  return {
    code: toolRan ? 'tool.failed' : 'engine.internal',
    message: `${tool} failed, and its changes to the database were rolled back.`,
    hint: `An operator can find the cause in the log, under the call id ${callId}.`,
  }
}

/** Redacts what a project's own code worded, and leaves the engine's text alone. */
function redacted(body: ErrorBody, author: Denied['author'], redact: Redactor): ErrorBody {
  if (author === 'handler' || body.code === 'hook.refused') return { ...redact(body), code: body.code }
  return author === 'policy' ? { ...body, message: redact(body.message) } : body
}

function withWarning({ hint, ...body }: ErrorBody): ErrorBody {
  // The hints of these errors tell the caller to repeat the call.
  const invitesRepeat =
    /timeout$/.test(body.code) || (PASSING_FAULT.test(body.code) && body.code !== 'engine.internal')
  return {
    ...body,
    hint: hint && !invitesRepeat ? `${OUTSIDE_EFFECTS} ${hint}` : OUTSIDE_EFFECTS,
    outsideEffects: true,
  }
}

function endingOf({ code, approvalKey }: ErrorBody) {
  return { errorCode: code.toWellFormed().replaceAll('\0', ''), approvalKey }
}

/** Appends the call's event. For a run on approval, it also leaves the failure for the caller's retry. */
async function record(
  arrival: Arrival,
  { code }: ErrorBody,
  stored: () => ToolResult,
  append: () => unknown,
) {
  const { registered, onApproval: entry, services } = arrival
  // The call may have committed, with an event that this one would contradict.
  if (code !== 'engine.outcomeUnknown' && !registered?.unaudited) await logFailure(arrival, append)
  // After a passing fault the approval stands.
  if (entry && !PASSING_FAULT.test(code))
    await logFailure(arrival, () =>
      services.gate.backend().swap(entry, { ...entry, status: 'failed', result: stored() }),
    )
}

async function logFailure({ origin, services }: Arrival, work: () => unknown): Promise<void> {
  try {
    await work()
  } catch (err) {
    services.log.error({ err, callId: origin.callId }, 'A refusal could not be recorded')
  }
}

/** Arguments that never passed validation are kept only when they are small, and can hold no secret. */
function unvalidatedArgs({ registered, services }: Arrival, raw: unknown): JsonObject | undefined {
  if (registered?.tool.auth === 'admin') return undefined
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
