import type { FastifyReply, FastifyRequest } from 'fastify'
import { type Authenticator, unauthorized } from '../../auth/authenticator.ts'
import { EngineError, type ErrorBody, isEngineError } from '../../contract/errors.ts'
import type { Caller } from '../../contract/identity.ts'
import { sendError } from '../http/errors.ts'
import type { RequestLimiter } from './request-limiter.ts'
import { checkCsrf, sessionTokenOf } from './session-cookie.ts'
import type { Sessions } from './sessions.ts'

interface IdentifyOptions {
  readonly authorization: string | undefined
  readonly onBehalfOf?: string | undefined
  /** Whether to accept a request with no credential. */
  readonly anonymous?: boolean | undefined
  /** True if the route calls a tool. The executor then applies the rate limit instead. */
  readonly callsTool?: boolean
}

interface RestAuthOptions {
  readonly auth: Authenticator
  readonly sessions: Sessions | undefined
  readonly limitRequests: RequestLimiter
  readonly refused: (code: string) => void
}

export interface RestAuth {
  /** The request's `Authorization` header, or the one that its console session stands for. */
  authorizationOf(request: FastifyRequest): Promise<string | undefined>
  /** Returns the caller. If they are unknown or over their rate limit, counts a refusal and throws. */
  identify(options: IdentifyOptions): Promise<Caller>
  /** Sends an error, with a `WWW-Authenticate` challenge if it is about the credential or its scopes. */
  refuse(reply: FastifyReply, error: ErrorBody, heldScopes?: readonly string[]): FastifyReply
  /** Wraps a handler so that its replies are not cached and its `auth.*` errors are sent through `refuse`. */
  guard(handler: Handler): Handler
}

type Handler = (request: FastifyRequest, reply: FastifyReply) => Promise<unknown>

export function createRestAuth({ auth, sessions, limitRequests, refused }: RestAuthOptions): RestAuth {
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
