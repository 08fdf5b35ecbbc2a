import type { FastifyReply, FastifyRequest } from 'fastify'
import { type Authenticator, unauthorized } from '../../access/authenticator.ts'
import { EngineError, type ErrorBody, isEngineError } from '../../contract/errors.ts'
import type { Caller } from '../../contract/identity.ts'
import { sendError } from '../http/errors.ts'
import { checkCsrf, sessionTokenOf } from './session-cookie.ts'
import type { Sessions } from './sessions.ts'

export interface Credentials {
  /** The request's `Authorization` header, or the one that its console session stands for. */
  authorizationOf(request: FastifyRequest): Promise<string | undefined>
  /** Counts a failure as a refusal. With no credential it fails too, unless `anonymous` callers are welcome. */
  identify(authorization: string | undefined, onBehalfOf?: string, anonymous?: boolean): Promise<Caller>
  /** Sends an error, with the challenge that tells a client how to get in. */
  refuse(reply: FastifyReply, error: ErrorBody, heldScopes?: readonly string[]): FastifyReply
  /** Makes a route's handler answer the errors that it throws through `refuse`. */
  guard(handler: Handler): Handler
}

type Handler = (request: FastifyRequest, reply: FastifyReply) => Promise<unknown>

export function createCredentials(
  auth: Authenticator,
  sessions: Sessions | undefined,
  refused: (code: string) => void,
): Credentials {
  function refuse(reply: FastifyReply, error: ErrorBody, heldScopes?: readonly string[]): FastifyReply {
    if (error.code === 'auth.unauthorized' || error.code === 'auth.insufficientScope') {
      reply.header(
        'www-authenticate',
        auth.challenge(reply.request.headers.authorization ? error : undefined, heldScopes),
      )
    }
    return sendError(reply, error)
  }

  return {
    refuse,
    async authorizationOf(request) {
      const { authorization } = request.headers
      const token = authorization === undefined && sessions && sessionTokenOf(request)
      if (!token) return authorization
      checkCsrf(request, token)
      const stored = await sessions.read(token)
      if (stored !== undefined) return stored
      throw new EngineError('auth.unauthorized', {
        message: 'The session has ended.',
        hint: 'Sign in again.',
      })
    },
    async identify(authorization, onBehalfOf, anonymous = false) {
      try {
        const caller = await auth.authenticate({ authorization, onBehalfOf })
        if (anonymous || caller.actor.type !== 'anonymous') return caller
        throw unauthorized()
      } catch (error) {
        if (isEngineError(error)) refused(error.code)
        throw error
      }
    },
    guard: (handler) => async (request, reply) => {
      reply.header('cache-control', 'no-store')
      try {
        return await handler(request, reply)
      } catch (error) {
        if (isEngineError(error) && error.code.startsWith('auth.')) return refuse(reply, error.toBody())
        throw error
      }
    },
  }
}
