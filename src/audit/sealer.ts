import type { Settings } from '../contract/config.ts'
import type { Log } from '../contract/log.ts'
import type { Database } from '../db/database.ts'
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
  let timer: NodeJS.Timeout | undefined
  let round: Promise<void> | undefined
  let failing = false

  async function seal(): Promise<void> {
    try {
      await sealOpenEvents(db, closing.signal)
      failing = false
    } catch (error) {
      if (!failing && !closing.signal.aborted) {
        log.warn({ err: error }, 'Audit events could not be sealed; trying again in the background')
      }
      failing = true
    }
    schedule()
  }

  function schedule(): void {
    if (closing.signal.aborted) return
    timer = setTimeout(() => {
      round = seal()
    }, sealIntervalMs).unref()
  }

  if (enabled && sealIntervalMs > 0) schedule()
  return {
    async close() {
      closing.abort()
      clearTimeout(timer)
      await round
    },
  }
}
