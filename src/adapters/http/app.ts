import { createRequire } from 'node:module'
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify'
import type { Settings } from '../../contract/config.ts'
import type { Log } from '../../contract/log.ts'
import type { Queryable } from '../../db/database.ts'
import { sendError } from './errors.ts'
import { createFailureHandler } from './failures.ts'
import { parseJsonBody } from './json.ts'
import { createOriginCheck } from './origins.ts'
import { isProbe, registerProbes } from './probes.ts'
import { createTraffic } from './traffic.ts'

const RECEIVE_TIMEOUT_MS = 60_000
/** Extra time at shutdown, so that a call which reaches its time limit can still send its reply. */
const DRAIN_MARGIN_MS = 1_000
/** Ids travel in the path, and Fastify's default of 100 characters is short for a text key. */
const MAX_ID_LENGTH = 8_192

interface AppOptions {
  readonly settings: Pick<Settings, 'limits' | 'server'>
  readonly log: Log
  readonly db: Queryable
  /** Counts a request that was turned away before it reached a transport. */
  readonly refused?: (code: string) => void
}

/** The HTTP server that every transport shares. A transport ends its open-ended streams in a `preClose` hook. */
export function createApp({ settings: { limits, server }, log, db, refused }: AppOptions): FastifyInstance {
  const origins = createOriginCheck(server)
  const traffic = createTraffic(limits.concurrentRequests)
  const handleFailure = createFailureHandler(limits, log)
  const app = Fastify({
    bodyLimit: limits.bodyBytes,
    requestTimeout: RECEIVE_TIMEOUT_MS,
    return503OnClosing: false,
    genReqId: () => '',
    frameworkErrors: handleFailure,
    routerOptions: { maxParamLength: MAX_ID_LENGTH },
    schemaController: { compilersFactory: lazyCompilers() },
  })

  app.addHook('onRequest', (request, reply, done) => {
    const { headers } = request
    const refusal = origins.refusal(headers) ?? traffic.admit(reply.raw)
    if (refusal && !isProbe(request.url)) {
      refused?.(refusal.code)
      sendError(reply, refusal)
    } else if (headers.origin !== undefined && origins.isListed(headers.origin)) {
      shareWithOrigin(headers.origin, request, reply, done)
    } else done()
  })

  app.removeContentTypeParser('text/plain')
  app.addContentTypeParser<Buffer>('application/json', { parseAs: 'buffer' }, (_request, body, done) => {
    let parsed: unknown
    try {
      parsed = parseJsonBody(body, limits.jsonDepth)
    } catch (error) {
      return done(error as Error)
    }
    done(null, parsed)
  })

  app.setErrorHandler(handleFailure)
  app.setNotFoundHandler((request, reply) => {
    const path = request.url.split('?', 1)[0]?.slice(0, 200)
    const isLost = path === '/' && app.hasRoute({ method: 'GET', url: '/console' })
    const hint = isLost ? 'The console is at /console.' : undefined
    sendError(reply, {
      code: 'request.notFound',
      message: `There is no route ${request.method} ${path}.`,
      hint,
    })
  })
  registerProbes(app, db, traffic, log)

  // Not awaited in `preClose`: draining waits for open streams, which the transports' later hooks must end first.
  let drained: Promise<void> | undefined
  app.addHook('preClose', (done) => {
    drained = traffic
      .drain(limits.callTimeoutMs + DRAIN_MARGIN_MS)
      .then(() => app.server.closeAllConnections())
    done()
  })
  app.addHook('onClose', async () => drained)
  return app
}

/** Sets CORS headers. Cookies are never allowed, so a page on another origin must send its own credential. */
function shareWithOrigin(
  origin: string,
  request: FastifyRequest,
  reply: FastifyReply,
  next: () => void,
): void {
  reply.raw.setHeader('access-control-allow-origin', origin)
  reply.raw.setHeader('access-control-expose-headers', 'retry-after, www-authenticate, x-call-id')
  reply.raw.setHeader('vary', 'origin')
  if (request.method !== 'OPTIONS') return next()
  reply
    .code(204)
    .header('access-control-allow-methods', 'GET, POST, PATCH, DELETE')
    .header('access-control-allow-headers', request.headers['access-control-request-headers'] ?? '')
    .header('access-control-max-age', 600)
    .send()
}

/** Our routes have no Fastify schemas, so the schema compilers load only if a host adds a route that has one. */
function lazyCompilers() {
  const require = createRequire(import.meta.url)
  const load =
    (name: string) =>
    (...args: unknown[]) =>
      require(name)()(...args)
  return {
    buildValidator: load('@fastify/ajv-compiler'),
    buildSerializer: load('@fastify/fast-json-stringify-compiler'),
  }
}
