import { setTimeout as sleep } from 'node:timers/promises'

export const MAX_ATTEMPTS = 20

/** Spreads rivals apart, so that those who lost a race do not all meet again. */
export function backOff(attempt: number): Promise<void> {
  return sleep(Math.random() * Math.min(2 ** attempt, 200))
}
