import type { IncomingHttpHeaders } from 'node:http'
import type { ServerConfig } from '../../contract/config.ts'
import type { ErrorBody } from '../../contract/errors.ts'

const LOOPBACK = /^(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])$/
const HOST_AND_PORT = /^([\w.-]+|\[[\da-f:.]+\])(?::\d{1,5})?$/

const FOREIGN_HOST: ErrorBody = {
  code: 'auth.forbidden',
  message: 'This server does not answer to the name in the Host header.',
  hint: 'Its operator can add the name to server.allowedHosts, or set server.publicUrl.',
}

const FOREIGN_ORIGIN: ErrorBody = {
  code: 'auth.forbidden',
  message: 'This server does not accept requests from the page in the Origin header.',
  hint: 'Its operator can add the origin to server.allowedOrigins.',
}

export interface OriginCheck {
  /** The error for a request whose Host or Origin is not allowed. This check stops DNS rebinding. */
  refusal(headers: IncomingHttpHeaders): ErrorBody | undefined
  /** Whether the operator named this origin, so that its pages may read replies. */
  isListed(origin: string): boolean
}

export function createOriginCheck({
  publicUrl,
  allowedHosts = [],
  allowedOrigins = [],
}: ServerConfig): OriginCheck {
  const hosts = new Set(allowedHosts.map((host) => host.toLowerCase()))
  const listed = new Set(allowedOrigins.map((origin) => origin.toLowerCase().replace(/\/$/, '')))
  const own = publicUrl === undefined ? undefined : new URL(publicUrl)
  if (own) hosts.add(own.hostname)
  // Nearly every request names the same host as the one before it.
  let lastAllowed = 'localhost'

  function allowsHost(header: string | undefined): header is string {
    if (header === lastAllowed) return true
    const [host, name] = HOST_AND_PORT.exec(header?.toLowerCase() ?? '') ?? []
    if (!host || !name || !(LOOPBACK.test(name) || hosts.has(name) || hosts.has(host))) return false
    lastAllowed = host
    return true
  }

  function allowsOrigin(origin: string, host: string): boolean {
    if (listed.has(origin) || origin === own?.origin) return true
    if (!URL.canParse(origin)) return false
    const url = new URL(origin)
    return LOOPBACK.test(url.hostname) || url.host === host.toLowerCase()
  }

  return {
    refusal({ host, origin }) {
      if (!allowsHost(host)) return FOREIGN_HOST
      return origin === undefined || allowsOrigin(origin, host) ? undefined : FOREIGN_ORIGIN
    },
    isListed: (origin) => listed.has(origin),
  }
}
