import type { FastifyReply, FastifyRequest } from 'fastify'
import { type Authenticator, unauthorized } from '../../auth/authenticator.ts'
import { EngineError, type ErrorBody, isEngineError } from '../../contract/errors.ts'
import type { Caller } from '../../contract/identity.ts'
import { sendError } from '../http/errors.ts'
import type { RequestLimiter } from './request-limiter.ts'
import { checkCsrf, sessionTokenOf } from './session-cookie.ts'
import type { Sessions } from './sessions.ts'

interface Arrival {
  readonly authorization: string | undefined
  readonly onBehalfOf?: string | undefined
  /** Whether a caller with no credential is welcome. */
  readonly anonymous?: boolean | undefined
  /** Then the executor applies the rate limit. */
  readonly callsTool?: boolean
}

interface CredentialOptions {
  readonly auth: Authenticator
  readonly sessions: Sessions | undefined
  readonly limitRequests: RequestLimiter
  readonly refused: (code: string) => void
}

export interface Credentials {
  /** The request's `Authorization` header, or the one that its console session stands for. */
  authorizationOf(request: FastifyRequest): Promise<string | undefined>
  /** Who is calling, unless they are unknown or over their rate limit. Counts a failure as a refusal. */
  identify(arrival: Arrival): Promise<Caller>
  /** Sends an error, with the challenge that tells a client how to get in. */
  refuse(reply: FastifyReply, error: ErrorBody, heldScopes?: readonly string[]): FastifyReply
  /** Makes a route's handler answer the errors that it throws through `refuse`. */
  guard(handler: Handler): Handler
}

type Handler = (request: FastifyRequest, reply: FastifyReply) => Promise<unknown>

export function createCredentials({
  auth,
  sessions,
  limitRequests,
  refused,
}: CredentialOptions): Credentials {
  function refuse(reply: FastifyReply, error: ErrorBody, heldScopes?: readonly string[]): FastifyReply {
    if (error.code === 'auth.unauthorized' || error.code === 'auth.insufficientScope') {
      reply.header(
        'www-authenticate',
        auth.challenge(reply.request, reply.request.headers.authorization ? error : undefined, heldScopes),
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
    async identify({ authorization, onBehalfOf, anonymous, callsTool }) {
      try {
        const caller = await auth.authenticate({ authorization, onBehalfOf })
        if (!anonymous && caller.actor.type === 'anonymous') throw unauthorized()
        if (!callsTool) await limitRequests(caller)
        return caller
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
