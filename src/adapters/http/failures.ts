import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify'
import { isEngineError } from '../../contract/errors.ts'
import type { Limits } from '../../contract/limits.ts'
import type { Log } from '../../contract/log.ts'
import { sendError } from './errors.ts'

const DISCARD_MS = 5_000

/**
 * Converts any error from a route or from Fastify to the standard error body. The details of an unexpected error go
 * only to the log.
 */
export function createFailureHandler(limits: Limits, log: Log) {
  return (error: FastifyError, request: FastifyRequest, reply: FastifyReply): void => {
    if (isEngineError(error)) {
      if (error.cause) log.warn({ err: error.cause, code: error.code }, 'A request failed')
      sendError(reply, error.toBody())
    } else if (error.code === 'FST_ERR_CTP_BODY_TOO_LARGE') {
      const message = `The body is too large; the body size limit is ${request.routeOptions.bodyLimit ?? limits.bodyBytes} bytes (limits.bodyBytes).`
      const hint = 'Send less in each request.'
      discardBody(reply)
      sendError(reply, { code: 'limit.exceeded', message, hint, limit: 'bodyBytes' }, 413)
    } else if (error.code === 'FST_ERR_CTP_INVALID_MEDIA_TYPE') {
      const hint = 'Send JSON, with the header "Content-Type: application/json".'
      sendError(reply, { code: 'request.invalid', message: 'The content type is not supported.', hint }, 415)
    } else if (error.statusCode !== undefined && error.statusCode >= 400 && error.statusCode < 500) {
      sendError(reply, { code: 'request.invalid', message: error.message }, error.statusCode)
    } else {
      log.error({ err: error, method: request.method, route: request.routeOptions.url }, 'A request failed')
      sendError(reply, {
        code: 'engine.internal',
        message: 'The request failed. The cause is in the server log.',
      })
    }
  }
}

/** Reads and discards the request body. Otherwise a client that is still sending gets a broken pipe, not our error. */
function discardBody(reply: FastifyReply): void {
  const { raw } = reply.request
  reply.removeHeader('connection')
  const patience = setTimeout(() => raw.complete || raw.destroy(), DISCARD_MS).unref()
  raw.once('close', () => clearTimeout(patience)).resume()
}
