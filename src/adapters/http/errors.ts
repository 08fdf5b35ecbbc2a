import type { FastifyReply } from 'fastify'
import type { ErrorBody, ErrorCode } from '../../contract/errors.ts'

const STATUS: Readonly<Record<ErrorCode, number>> = {
  'auth.unauthorized': 401,
  'auth.forbidden': 403,
  'auth.insufficientScope': 403,
  'request.invalid': 400,
  'request.notFound': 404,
  'limit.exceeded': 400,
  'tool.notFound': 404,
  'tool.invalidArguments': 400,
  'tool.refused': 422,
  'tool.notPure': 400,
  'tool.timeout': 504,
  'tool.cancelled': 408,
  'tool.failed': 500,
  'mcp.rate.limited': 429,
  'mcp.policy.denied': 403,
  // Not 202: a client that only checks for success would take a held call for a finished one.
  'mcp.approval.pending': 409,
  'approval.notFound': 404,
  'approval.notPending': 409,
  'approval.stale': 409,
  'idempotency.mismatch': 422,
  'idempotency.unfinished': 409,
  'data.unknownObject': 404,
  'data.unknownField': 400,
  'data.invalidValue': 400,
  'data.invalidQuery': 400,
  'data.notFound': 404,
  'data.forbidden': 403,
  'data.readOnly': 400,
  'data.required': 400,
  'data.duplicate': 409,
  'data.reference': 409,
  'data.constraint': 422,
  'data.conflict': 409,
  'data.locked': 409,
  'data.timeout': 504,
  'data.tooManyRows': 400,
  'data.schemaDrift': 500,
  'hook.refused': 422,
  'hook.failed': 500,
  'replay.disabled': 409,
  'replay.notFound': 404,
  'replay.alreadyUndone': 409,
  'replay.notUndoable': 422,
  'replay.conflict': 409,
  'engine.overloaded': 503,
  'engine.unavailable': 503,
  'engine.outcomeUnknown': 500,
  'engine.internal': 500,
}

const statusByCode: ReadonlyMap<string, number> = new Map(Object.entries(STATUS))

export const JSON_TYPE = 'application/json; charset=utf-8'

/** The HTTP status for an error code. A custom code from a policy or a tool is treated as a refusal. */
export function httpStatusOf(code: string): number {
  return statusByCode.get(code) ?? STATUS['tool.refused']
}

/** Sends `{ "error": … }` with the code's status. A 429 or 503 gets a Retry-After header, if a repeat is safe. */
export function sendError(
  reply: FastifyReply,
  error: ErrorBody,
  status = httpStatusOf(error.code),
): FastifyReply {
  if ((status === 429 || status === 503) && !error.outsideEffects) {
    reply.header('retry-after', Math.max(1, Math.ceil((error.retryAfterMs ?? 0) / 1000)))
  }
  return reply.code(status).type(JSON_TYPE).send(JSON.stringify({ error }))
}
