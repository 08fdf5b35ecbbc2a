import type { CallMeta, NewEvent } from '../audit/event.ts'
import { objectIdOf } from '../changes/row-key.ts'
import type { Principal } from '../contract/identity.ts'
import type { JsonObject } from '../contract/json.ts'
import { keyOf } from '../data/record-id.ts'
import { isObject, jsonText } from '../util/json.ts'
import type { Call } from './call.ts'

/** The call's arguments as they may be stored. */
export function storedArgs({ args, changes, registered, services }: Call): JsonObject | undefined {
  if (!args) return undefined
  const { omissions } = services
  if (!registered?.builtin?.writes) {
    // A cursor holds the values that its search is sorted by.
    const secretCursor =
      registered?.builtin && args.cursor !== undefined && omissions.namedIn(jsonText(args.sort))
    return omissions.scrub(secretCursor ? { ...args, cursor: '[omitted]' } : args, changes)
  }
  const scrub = (part: unknown) => omissions.scrub(part, [], isObject(part) ? part.object : undefined)
  return Array.isArray(args.operations)
    ? { ...args, operations: args.operations.map(scrub) }
    : (scrub(args) as JsonObject)
}

/** A policy's words may quote an argument. */
export function withStoredReason<Said extends { readonly reason?: string | undefined }>(
  call: Call,
  said: Said,
): Said {
  return { ...said, reason: call.services.omissions.scrubWords(said.reason, call) }
}

function subjectFacts({ roles, teamId, attributes }: Principal): CallMeta['subject'] {
  return { roles, teamId, attributes }
}

/** The object and the row that a built-in call names, where they are valid. */
function placeOf({ args, registered, services }: Call, objectId: string | undefined) {
  const object = registered?.builtin && services.runtime.catalog.objects.get(args?.object as string)
  if (!object) return {}
  if (objectId !== undefined || args?.id === undefined) return { object: object.name, objectId }
  try {
    return { object: object.name, objectId: objectIdOf(keyOf(object, args.id)) }
  } catch {
    return { object: object.name }
  }
}

interface Ending {
  readonly errorCode?: string
  readonly objectId?: string | undefined
  readonly approvalKey?: string | undefined
  readonly repeatOf?: string
  readonly jobs?: readonly string[]
}

/** The one event that each call leaves. */
export function callEvent(
  call: Call,
  { errorCode, objectId, approvalKey, repeatOf, jobs }: Ending = {},
): NewEvent {
  const { caller, approval, judgement } = call
  // `tool` must come first: see `CallMeta`.
  const meta: CallMeta = {
    tool: call.name,
    args: storedArgs(call),
    subject: subjectFacts(caller.subject),
    actorLabel: caller.actor.label,
    onBehalfOf: caller.actor.onBehalfOf,
    delegated: call.delegated || undefined,
    apiKeyId: caller.apiKeyId,
    clientId: caller.clientId,
    verdicts:
      judgement.verdicts.length > 0
        ? judgement.verdicts.map((verdict) => withStoredReason(call, verdict))
        : undefined,
    mask: call.mask,
    approvalKey: approvalKey ?? approval?.approvalKey,
    approvedBy: approval?.decidedBy,
    dryRun: call.dryRun || undefined,
    repeatOf,
    undoable: call.registered?.tool.undoable === false ? false : undefined,
    jobs: jobs?.length ? jobs : undefined,
    notes: call.notes && call.services.omissions.scrubWords(call.notes, call),
  }
  const place = placeOf(call, objectId)
  return {
    kind: 'call',
    origin: call.origin,
    action: call.action,
    object: place.object,
    objectId: place.objectId,
    errorCode,
    meta,
  }
}
