import { timingSafeEqual } from 'node:crypto'
import type { FastifyReply, FastifyRequest } from 'fastify'
import { EngineError } from '../../contract/errors.ts'
import { csrfTokenOf, LIFETIME_SECONDS } from './sessions.ts'

/** The name includes the port. Browsers share cookies across ports, so two local engines would sign each other out. */
function cookieName(request: FastifyRequest): string {
  return request.port ? `weave_session_${request.port}` : 'weave_session'
}

export function sessionTokenOf(request: FastifyRequest): string | undefined {
  const start = `${cookieName(request)}=`
  const cookies = request.headers.cookie?.split(/; */)
  return cookies?.find((cookie) => cookie.startsWith(start))?.slice(start.length)
}

/** Sets the cookie, or clears it when there is no token. */
export function setSessionCookie(
  reply: FastifyReply,
  token: string | undefined,
  publicUrl: string | undefined,
): void {
  const { request } = reply
  // Behind a proxy that terminates TLS, only the Origin header shows whether the browser used HTTPS.
  const secure = (request.headers.origin ?? publicUrl)?.startsWith('https:') ? '; Secure' : ''
  const maxAge = token === undefined ? 0 : LIFETIME_SECONDS.session
  const attributes = `Path=/; Max-Age=${maxAge}; HttpOnly; SameSite=Strict${secure}`
  reply.header('set-cookie', `${cookieName(request)}=${token ?? ''}; ${attributes}`)
}

/** SameSite does not block other ports or sibling domains, so also require a token that only our own page can read. */
export function checkCsrf(request: FastifyRequest, token: string): void {
  const expected = Buffer.from(csrfTokenOf(token))
  const given = Buffer.from(String(request.headers['x-csrf-token']))
  if (given.length === expected.length && timingSafeEqual(given, expected)) return
  throw new EngineError('auth.forbidden', {
    message: 'A request that relies on the console cookie needs its X-CSRF-Token header.',
    hint: 'Reload the console, or send a credential in the Authorization header.',
  })
}
