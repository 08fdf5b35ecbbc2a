import type { FastifyInstance } from 'fastify'
import { EngineError, invalidRequest } from '../../../contract/errors.ts'
import type { RestAuth } from '../credentials.ts'
import { readBody } from '../parameters.ts'
import { checkCsrf, sessionTokenOf, setSessionCookie } from '../session-cookie.ts'
import { csrfTokenOf, type Sessions } from '../sessions.ts'

interface SessionOptions {
  readonly sessions: Sessions
  readonly credentials: RestAuth
  readonly apiPrefix: string
  readonly publicUrl: string | undefined
}

const PATH = '/console/session'

/** Signing in and out. All else that the console does goes through the public API. */
export function registerSessionRoutes(
  app: FastifyInstance,
  { sessions, credentials, apiPrefix, publicUrl }: SessionOptions,
): void {
  const { guard, identify } = credentials
  const describe = (token: string) => ({ apiPrefix, csrfToken: csrfTokenOf(token) })

  async function open(kind: 'session' | 'link', authorization = ''): Promise<string> {
    await identify({ authorization })
    return sessions.open(kind, authorization)
  }

  async function authorizationFrom(body: unknown): Promise<string> {
    const { credential, link } = readBody(body, ['credential', 'link'])
    if (typeof credential === 'string') return `Bearer ${credential.trim().replace(/^Bearer\s+/i, '')}`
    if (typeof link !== 'string') throw invalidRequest('The body must have a "credential" or a "link".')
    const stored = await sessions.take('link', link)
    if (stored !== undefined) return stored
    throw new EngineError('auth.unauthorized', {
      message: 'This sign-in link has been used, or has expired.',
      hint: 'Sign in with your key, or start "weave dev" again for a new link.',
    })
  }

  // Another site cannot send this JSON body without a CORS preflight, so it cannot sign a visitor in as someone else.
  app.post(
    PATH,
    guard(async (request, reply) => {
      const token = await open('session', await authorizationFrom(request.body))
      const replaced = sessionTokenOf(request)
      if (replaced) await sessions.take('session', replaced)
      setSessionCookie(reply, token, publicUrl)
      return describe(token)
    }),
  )
  app.get(
    PATH,
    guard(async (request) => {
      const token = sessionTokenOf(request)
      if (token && (await sessions.read(token))) return describe(token)
      throw new EngineError('auth.unauthorized', { message: 'No one is signed in.' })
    }),
  )
  app.delete(
    PATH,
    guard(async (request, reply) => {
      const token = sessionTokenOf(request)
      if (token) {
        checkCsrf(request, token)
        await sessions.take('session', token)
      }
      setSessionCookie(reply, undefined, publicUrl)
      return { signedOut: true }
    }),
  )
  // Creating a link needs the credential itself. If a cookie were enough, a session could renew itself forever.
  app.post(
    `${PATH}/links`,
    guard(async (request) => ({ token: await open('link', request.headers.authorization) })),
  )
}
