import type { Log } from '../contract/log.ts'
import type { AuditLog } from './append.ts'
import type { NewEvent } from './event.ts'
import { newCallId } from './origin.ts'

const WINDOW_MS = 10_000
const STORED_SINGLY = 5

/**
 * Keeps a flood of refusals from filling the audit. For each actor and error code, the first few refusals in a
 * window get an event each, and the rest share one event that holds their count.
 */
export class FloodCounter {
  readonly #audit: AuditLog
  readonly #log: Log
  readonly #floods = new Map<string, { readonly first: NewEvent; seen: number }>()
  #timer: NodeJS.Timeout | undefined

  constructor(audit: AuditLog, log: Log) {
    this.#audit = audit
    this.#log = log
  }

  async record(event: NewEvent): Promise<void> {
    const { tenantId, actorId } = event.origin
    const key = JSON.stringify([tenantId, actorId, event.errorCode])
    const flood = this.#floods.getOrInsert(key, { first: event, seen: 0 })
    this.#timer ??= setTimeout(() => void this.flush(), WINDOW_MS).unref()
    if (++flood.seen <= STORED_SINGLY) await this.#audit.append([event])
  }

  async flush(): Promise<void> {
    clearTimeout(this.#timer)
    this.#timer = undefined
    const counts = [...this.#floods.values()]
      .filter(({ seen }) => seen > STORED_SINGLY)
      .map(({ first: { origin, errorCode }, seen }) => ({
        origin: { ...origin, callId: newCallId(), runId: undefined },
        action: 'request.refused',
        errorCode,
        meta: { count: seen - STORED_SINGLY },
      }))
    this.#floods.clear()
    await this.#audit
      .append(counts)
      .catch((err: unknown) => this.#log.error({ err }, 'Counts of refusals were not stored'))
  }
}
