import type { ErrorBody } from '../../src/contract/errors.ts'

class ApiError extends Error {
  readonly body: ErrorBody

  constructor(body: ErrorBody) {
    super(body.message)
    this.body = body
  }
}

type QueryValues = Readonly<Record<string, string | number | boolean | undefined>>

interface RequestOptions {
  readonly query?: QueryValues
  readonly body?: unknown
  readonly headers?: Readonly<Record<string, string>>
}

export interface SessionInfo {
  readonly apiPrefix: string
  readonly csrfToken: string
}

export interface Api {
  get<T>(path: string, query?: QueryValues, headers?: RequestOptions['headers']): Promise<T>
  send<T>(method: 'POST' | 'DELETE', path: string, options?: RequestOptions): Promise<T>
}

/** The public REST API, with the session in place of a credential. */
export function createApi({ apiPrefix, csrfToken }: SessionInfo, onUnauthorized: () => void): Api {
  async function send<T>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
    try {
      const headers = { ...options.headers, 'x-csrf-token': csrfToken }
      return await request<T>(method, apiPrefix + path, { ...options, headers })
    } catch (error) {
      if (errorBodyOf(error).code === 'auth.unauthorized') onUnauthorized()
      throw error
    }
  }
  return { send, get: (path, query, headers) => send('GET', path, { query, headers }) }
}

export async function request<T>(
  method: string,
  path: string,
  { query, body, headers }: RequestOptions = {},
): Promise<T> {
  // Built first, so that a header that cannot be sent is not taken for a network failure.
  const prepared = new Request(path + queryString(query), {
    method,
    headers: { ...headers, ...(body !== undefined && { 'content-type': 'application/json' }) },
    body: body === undefined ? undefined : JSON.stringify(body),
  })
  let answer: T & { error: ErrorBody }
  let response: Response
  try {
    response = await fetch(prepared)
    answer = await response.json()
    if (response.ok) return answer
    // A gateway that cannot reach the server answers in a shape of its own.
    if (!answer.error.code) throw new Error('Not an answer of the engine')
  } catch {
    const hint =
      method === 'GET'
        ? 'Check your connection, then try again.'
        : 'It may still have gone through. Check before you repeat it.'
    throw new ApiError({ code: 'network', message: 'The server did not answer.', hint })
  }
  throw new ApiError(answer.error)
}

export function queryString(query: QueryValues = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '')
  return given.length > 0
    ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`
    : ''
}

/** A path with each value escaped: path`/approvals/${key}`. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent))
}

export function errorBodyOf(error: unknown): ErrorBody {
  if (error instanceof ApiError) return error.body
  return { code: 'console', message: error instanceof Error ? error.message : String(error) }
}
