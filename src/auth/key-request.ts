import type { ApiKeyRequest } from '../contract/api-keys.ts'
import { EngineError, invalidRequest, messageOf } from '../contract/errors.ts'
import type { Principal } from '../contract/identity.ts'
import { SCOPE } from '../util/identity.ts'
import { toPrincipal } from './principals.ts'

const MAX_NAME_LENGTH = 200
const SPAN = /^(\d+)([smhd])$/
const UNIT_MS: Readonly<Record<string, number>> = { s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000 }
/** A time with no zone would mean something else on each machine. */
const TIME = /^\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/

interface CheckedRequest {
  readonly name: string
  readonly principal: Principal
  readonly expiresAt: string | null
}

/** Validates a request for a key. An issuer who belongs to a tenant can issue keys only for that tenant. */
export function checkKeyRequest(request: ApiKeyRequest, issuerTenantId: string | undefined): CheckedRequest {
  const { name } = request
  if (typeof name !== 'string' || !name.trim() || name.length > MAX_NAME_LENGTH || /\p{Cc}/u.test(name)) {
    throw invalidRequest(`A key needs a name: one line of up to ${MAX_NAME_LENGTH} characters.`)
  }
  const principal = principalOf(request, issuerTenantId)
  if (issuerTenantId !== undefined && principal.tenantId !== issuerTenantId) {
    throw new EngineError('auth.forbidden', {
      message: 'A key can be issued only for your own tenant.',
      hint: 'Leave the tenant out.',
    })
  }
  const unusable = principal.scopes?.find((scope) => !SCOPE.test(scope))
  if (unusable !== undefined)
    throw invalidRequest(`${JSON.stringify(unusable)} is not a scope. Give each one separately.`)
  return { name, principal, expiresAt: expiryOf(request.expires) }
}

function principalOf({ principal }: ApiKeyRequest, tenantId: string | undefined): Principal {
  try {
    return toPrincipal({
      ...principal,
      scopes: principal?.scopes ?? [],
      tenantId: principal?.tenantId ?? tenantId,
    })
  } catch (error) {
    throw invalidRequest(messageOf(error))
  }
}

function expiryOf(expires: ApiKeyRequest['expires']): string | null {
  if (expires === undefined) return null
  const time = expires instanceof Date ? expires : timeOf(expires)
  if (!(time.getUTCFullYear() <= 9999)) {
    throw invalidRequest(
      'The expiry must be a span such as 90d, 12h or 30m, a date, or a time with its zone.',
    )
  }
  if (time.getTime() <= Date.now()) throw invalidRequest('The expiry is not in the future.')
  return time.toISOString()
}

function timeOf(text: string): Date {
  const [, count, unit] = SPAN.exec(text) ?? []
  if (unit) return new Date(Date.now() + Number(count) * (UNIT_MS[unit] ?? Number.NaN))
  // `Date` would read February 30 as a day in March.
  const day = TIME.test(text) ? text.slice(0, 10) : ''
  return new Date(new Date(day).toJSON()?.startsWith(day) ? text : Number.NaN)
}
