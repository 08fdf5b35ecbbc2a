import { randomUUIDv7 } from 'node:crypto'
import type { Caller } from '../contract/identity.ts'
import type { EventOrigin } from './event.ts'

/** A version 7 UUID. It starts with the time, so inserts go to the end of the audit's index on `call_id`. */
export const newCallId = (): string => randomUUIDv7()

export function originOf({ actor, subject }: Pick<Caller, 'actor' | 'subject'>, runId?: string): EventOrigin {
  return {
    callId: newCallId(),
    runId,
    actorType: actor.type,
    actorId: actor.id,
    subjectId: subject.id,
    tenantId: subject.tenantId,
  }
}
