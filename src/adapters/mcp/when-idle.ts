import { setTimeout as sleep } from 'node:timers/promises'

const POLL_MS = 20

/**
 * Waits at shutdown until nothing has been busy for a moment. One check is not enough, because the SDK does not
 * report when it has accepted a request or sent a reply.
 */
export async function whenIdle(isBusy: () => boolean): Promise<void> {
  for (let quiet = 0; quiet < 2; quiet = isBusy() ? 0 : quiet + 1) await sleep(POLL_MS)
}
