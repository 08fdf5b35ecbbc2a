import { randomUUID } from 'node:crypto'
import type { Caller } from '../contract/identity.ts'
import type { EventOrigin } from './event.ts'

let stampedAt = 0
let stamp = ''

/** A version 7 UUID. It starts with the time, so inserts go to the end of the audit's index on `call_id`. */
export function newCallId(): string {
  const now = Date.now()
  if (now !== stampedAt) {
    const hex = now.toString(16).padStart(12, '0')
    stampedAt = now
    stamp = `${hex.slice(0, 8)}-${hex.slice(8)}-7`
  }
  return stamp + randomUUID().slice(15)
}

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
