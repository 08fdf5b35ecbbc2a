import type { FastifyInstance } from 'fastify'
import type { Log } from '../../contract/log.ts'
import type { Queryable } from '../../db/database.ts'
import { sendError } from './errors.ts'
import type { Traffic } from './traffic.ts'

const READY_TIMEOUT_MS = 2_000

/** Health probes use an IP address as the host, carry no credential, and must be answered when the server is busy. */
export function isProbe(url: string): boolean {
  return /^\/(?:health|ready)(?:\?|$)/.test(url)
}

/** `/health` reports that the process is alive. `/ready` reports that it can take requests. */
export function registerProbes(app: FastifyInstance, db: Queryable, traffic: Traffic, log: Log): void {
  // Concurrent probes share one query, so that a flood of them cannot take the pool.
  let check: Promise<boolean> | undefined

  async function databaseAnswers(): Promise<boolean> {
    try {
      await db.query('SELECT 1', [], { signal: AbortSignal.timeout(READY_TIMEOUT_MS) })
      return true
    } catch (error) {
      log.warn({ err: error }, 'The readiness check could not reach the database')
      return false
    }
  }

  app.get('/health', () => ({ status: 'ok' }))
  app.get('/ready', async (_request, reply) => {
    const unready = (message: string) => sendError(reply, { code: 'engine.unavailable', message })
    if (traffic.draining) return unready('This server is shutting down.')
    check ??= databaseAnswers().finally(() => {
      check = undefined
    })
    return (await check) ? { status: 'ready' } : unready('The database does not answer.')
  })
}
