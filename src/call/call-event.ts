import { forStorage } from './redaction.ts'
import { storedArgs } from './redaction.ts'
import { withStoredReasons } from './redaction.ts'
import type { JsonObject } from '../contract/json.ts'
import { objectIdOf } from '../changes/row-key.ts'
import type { Arrival } from './call.ts'
import { keyOf } from '../data/record-id.ts'
import type { Attempt } from './attempt.ts'
import type { CallMeta, NewEvent } from '../audit/event.ts'

interface Ending {
  readonly errorCode?: string | undefined
  readonly objectId?: string | undefined
  readonly approvalKey?: string | undefined
  readonly repeatOf?: string | undefined
  readonly jobs?: readonly string[]
}

/** The one event that each call leaves. */
export function callEvent(attempt: Attempt, ending: Ending = {}): NewEvent {
  return eventOf(attempt.call, storedArgs(attempt), ending, attempt)
}

export function unadmittedEvent(arrival: Arrival, args: JsonObject | undefined, ending: Ending): NewEvent {
  return eventOf(arrival, args, ending)
}

function eventOf(
  arrival: Arrival,
  args: JsonObject | undefined,
  ending: Ending,
  attempt?: Attempt,
): NewEvent {
  const { subject, actor, apiKeyId, clientId } = arrival.request.caller
  const { roles, teamId, attributes } = subject
  const verdicts = attempt?.judgement.verdicts
  // `tool` must come first: see `CallMeta`.
  const meta: CallMeta = {
    tool: arrival.name,
    args,
    subject: { roles, teamId, attributes },
    actorLabel: actor.label,
    onBehalfOf: actor.onBehalfOf,
    delegated: attempt?.call.delegated || undefined,
    apiKeyId,
    clientId,
    verdicts: attempt && verdicts?.length ? withStoredReasons(attempt, verdicts) : undefined,
    mask: attempt?.tx.mask,
    approvalKey: ending.approvalKey ?? attempt?.approval?.approvalKey,
    approvedBy: attempt?.approval?.decidedBy,
    dryRun: (attempt?.call ?? arrival.request).dryRun === true || undefined,
    repeatOf: ending.repeatOf,
    undoable: arrival.registered?.tool.undoable === false ? false : undefined,
    jobs: ending.jobs?.length ? ending.jobs : undefined,
    notes: attempt?.notes && forStorage(attempt)(attempt.notes),
  }
  const { object, objectId } = placeOf(arrival, attempt?.call.args ?? args, ending.objectId)
  return {
    kind: 'call',
    origin: arrival.origin,
    action: arrival.action,
    object,
    objectId,
    errorCode: ending.errorCode,
    meta,
  }
}

/** The object and the row that a built-in call names, where they are valid. */
function placeOf(
  { registered, services }: Arrival,
  args: JsonObject | undefined,
  objectId: string | undefined,
) {
  const object =
    registered?.kind !== 'handler' && services.runtime.catalog.objects.get(args?.object as string)
  if (!object) return {}
  if (objectId !== undefined || args?.id === undefined) return { object: object.name, objectId }
  try {
    return { object: object.name, objectId: objectIdOf(keyOf(object, args.id)) }
  } catch {
    return { object: object.name }
  }
}
