import type { Settings } from '../contract/config.ts'
import type { Log } from '../contract/log.ts'
import type { Database } from '../db/database.ts'
import { repeat } from '../util/periodic.ts'
import { sealOpenEvents } from './seal.ts'

interface SealerDependencies {
  readonly db: Database
  readonly settings: Pick<Settings, 'audit'>
  readonly log: Log
}

/** Seals events in the background. Any number of engines may do so on one database. */
export function startSealer({ db, settings, log }: SealerDependencies): { close(): Promise<void> } {
  const { enabled, sealIntervalMs } = settings.audit
  const closing = new AbortController()
  let failing = false
  const seal = () => sealOpenEvents(db, closing.signal).then(() => (failing = false))
  function warnOnce(err: unknown): void {
    if (!failing && !closing.signal.aborted)
      log.warn({ err }, 'Audit events could not be sealed; trying again in the background')
    failing = true
  }
  const stop = enabled && sealIntervalMs > 0 ? repeat(sealIntervalMs, seal, warnOnce) : undefined
  return {
    async close() {
      closing.abort()
      await stop?.()
    },
  }
}
