import type pg from 'pg'
import type { DatabaseOptions } from '../contract/config.ts'
import { EngineError, invalidRequest, messageOf } from '../contract/errors.ts'

const ENCODING_HINT =
  'Percent-encode special characters in the user name and password: # is %23, / is %2F, ? is %3F, @ is %40 and % is %25.'

// No message here repeats the URL: where it is malformed, any part of it may be the password.
function invalidUrl(problem: string, hint: string): EngineError {
  return invalidRequest(`The database URL ${problem} ${hint}`)
}

function parseUrl(text: string): URL {
  if (!/^postgres(?:ql)?:\/\//i.test(text)) {
    throw invalidUrl(
      'is of an unknown kind.',
      'Use postgres://user:password@host:5432/database or pglite:<folder>.',
    )
  }
  if (/^[^/]*\/\/(?:[^@/]*@)?[\w.-]+(?::\d+)?,[^@]*$/.test(text))
    throw invalidUrl('names several hosts.', 'Give one address that leads to the primary.')
  // libpq lets the host be empty, for a socket named by ?host=.
  const withHost = text.replace('@/', '@localhost/')
  const url = URL.canParse(withHost) ? new URL(withHost) : undefined
  // An unescaped #, / or ? ends the authority early, and can leave a valid URL for another host.
  const cutShort = url && (url.pathname.includes('@') || /^\?[^=]*@/.test(url.search))
  if (!url || cutShort || text.includes('#')) throw invalidUrl('cannot be read.', ENCODING_HINT)
  return url
}

/** pg's options for a URL. `database.tls` replaces whatever the URL says of TLS. */
export function clientConfig(databaseUrl: string, { tls }: DatabaseOptions): pg.ClientConfig {
  const text = databaseUrl.trim()
  const { searchParams } = parseUrl(text)
  if (tls === undefined) return { connectionString: text }
  // If `sslnegotiation` stayed in the URL, pg would ignore our `ssl` option and its certificate authority.
  const isDirect = searchParams.get('sslnegotiation') === 'direct'
  for (const name of ['ssl', 'sslmode', 'sslcert', 'sslkey', 'sslrootcert', 'sslnegotiation'])
    searchParams.delete(name)
  return {
    connectionString: `${text.split('?')[0]}?${searchParams.toString()}`,
    ssl: typeof tls === 'object' ? { ...tls } : tls,
    ...(tls && isDirect && { sslnegotiation: 'direct' }),
  }
}

function hintFor(code: string, message: string): string {
  if (code === '28P01') return `Check the password. ${ENCODING_HINT}`
  if (code === '3D000') return 'Create the database, or correct its name in the URL.'
  if (/CERT|SIGNATURE/.test(code)) return "Give the server's certificate authority as database.tls.ca."
  if (/no encryption|SSL (off|required)/.test(message)) return 'The server may demand TLS: set database.tls.'
  if (message.includes('does not support SSL'))
    return 'Turn TLS on there, or write sslmode=disable: unlike in psql, sslmode=prefer does not fall back.'
  return 'Check that the server is running, and that the URL is right.'
}

/** The start-up error. It includes the cause, because only the operator sees it. */
export function cannotConnect(databaseUrl: string, cause: unknown): EngineError {
  if (cause instanceof URIError) return invalidUrl('cannot be read.', ENCODING_HINT)
  const { host, pathname, searchParams } = parseUrl(databaseUrl.trim())
  const code = (cause as NodeJS.ErrnoException).code ?? ''
  const reason = messageOf(cause) || code
  return new EngineError('engine.unavailable', {
    message: `Cannot connect to PostgreSQL at ${searchParams.get('host') ?? host}${pathname}: ${reason}. ${hintFor(code, reason)}`,
    cause,
  })
}
