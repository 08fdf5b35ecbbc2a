import { unauthorized } from '../auth/authenticator.ts'
import { originOf } from '../audit/origin.ts'
import { asObject } from '../util/json.ts'
import { andThen } from '../util/and-then.ts'
import type { TrustedArguments } from '../contract/tool.ts'
import { hasScope } from '../util/identity.ts'
import type { ApprovalRecord } from '../contract/approval.ts'
import type { Services } from './services.ts'
import { Deadline } from './deadline.ts'
import type { Tool } from '../contract/tool.ts'
import { requestHash } from '../approvals/entry.ts'
import { EngineError, missingScope } from '../contract/errors.ts'
import type { Arrival } from './call.ts'
import type { MaybePromise } from '../contract/json.ts'
import type { Arguments } from '../tools/registered-tool.ts'
import { invalidRequest } from '../contract/errors.ts'
import { hasAnyRole } from '../util/identity.ts'
import { CallTrace } from './telemetry.ts'
import { suggestName } from '../util/suggest-name.ts'
import type { CallRequest } from '../contract/executor.ts'
import type { Call } from './call.ts'
import type { Registry } from '../tools/registry.ts'
import type { RegisteredTool } from '../tools/registered-tool.ts'
import { isAdminToken } from '../auth/admin-token.ts'

const RESERVED_ACTION = /^(create|update|delete)$|^(audit|approval|job)\./

function isLabel(value: unknown): value is string {
  return typeof value === 'string' && /^[^\p{Cc}\p{Cs}]{1,255}$/u.test(value)
}

function checkLabel(name: string, value: unknown): void {
  if (value !== undefined && !isLabel(value))
    throw invalidRequest(`The ${name} must be 1 to 255 characters of plain text.`)
}

/** Never fails. It leaves out a label that is not valid, which `admit` then refuses. */
export function arrive(
  services: Services,
  askedName: string,
  registered: RegisteredTool | undefined,
  request: CallRequest,
  onApproval?: ApprovalRecord,
): Arrival {
  const { caller, transport, runId, action } = request
  const name = registered
    ? askedName
    : String(askedName)
        .slice(0, 128)
        .replace(/[^\w.-]/g, '_')
  const origin = isLabel(runId) ? { ...originOf(caller), runId } : originOf(caller)
  return {
    services,
    request,
    registered,
    name,
    origin,
    action: isLabel(action) && !RESERVED_ACTION.test(action) ? action : `${transport}.tool.${name}`,
    startedAtMs: Date.now(),
    deadline: new Deadline(
      registered?.tool.timeoutMs ?? services.runtime.settings.limits.callTimeoutMs,
      request,
    ),
    trace: CallTrace.start(origin.callId, transport),
    onApproval,
  }
}

/** Lets a call in: its tool must exist for this caller, the rate limit allow it, and its arguments be valid. */
export function admit(arrival: Arrival, raw: unknown, registry: Registry): MaybePromise<Call> {
  const { services, request, trace, onApproval } = arrival
  const { actor, subject } = request.caller
  trace?.enter('admit')
  checkLabel('run id', request.runId)
  checkLabel('action', request.action)
  if (request.action !== undefined && RESERVED_ACTION.test(request.action))
    throw invalidRequest(`The action "${request.action}" is the engine's own.`)
  const registered = authorize(arrival, registry)
  const trusted = trustedArguments(request, registered.tool, raw)
  const limiting = onApproval ? undefined : services.limiter.take(`${subject.tenantId ?? ''} ${actor.id}`)
  return andThen(limiting, () => {
    trace?.enter('validate')
    const reading = registered.readArguments(raw ?? {}, trusted, services.runtime, subject)
    return andThen(reading, (read) => toCall(arrival, registered, trusted, read))
  })
}

function authorize(
  { services, request: { caller }, registered, name }: Arrival,
  registry: Registry,
): RegisteredTool {
  if (caller.actor.type === 'anonymous' && registered?.tool.auth !== 'public') throw unauthorized()
  if (!registered || (registered.tool.roles && !hasAnyRole(caller.subject, registered.tool.roles))) {
    throw new EngineError('tool.notFound', {
      message: `There is no tool "${name}" for this identity.`,
      hint: suggestName(
        name,
        registry.surface(services, caller).map((tool) => tool.name),
      ),
    })
  }
  if (registered.scope && !hasScope(caller, registered.scope)) throw missingScope(registered.scope)
  return registered
}

/** The arguments that the engine checks and sets itself. */
function trustedArguments(request: CallRequest, tool: Tool, raw: unknown): TrustedArguments {
  if (tool.auth === 'admin') {
    const adminToken = request.adminToken ?? asObject(raw)?.adminToken
    if (typeof adminToken === 'string' && isAdminToken(adminToken)) return { adminToken }
    throw new EngineError('auth.forbidden', {
      message: 'This tool needs the admin token.',
      hint: 'Send it in the header X-Admin-Token, or as the argument adminToken.',
    })
  }
  const { credential, scopes, subject } = request.caller
  const named = tool.delegable ? asObject(raw)?.userId : undefined
  // A host's own trust does not count: it may be passing on a model's arguments.
  const delegates = typeof named === 'string' && (credential ? scopes : subject.scopes)?.includes('admin')
  return { userId: delegates ? named : subject.id }
}

function toCall(
  arrival: Arrival,
  registered: RegisteredTool,
  trusted: TrustedArguments,
  read: Arguments,
): Call {
  const { request, name, origin, deadline } = arrival
  const { args, input } = read
  const { userId = origin.subjectId } = trusted
  const delegated = userId !== origin.subjectId
  if (delegated) checkLabel('userId', userId)
  const dryRun = request.dryRun === true || read.dryRun === true
  if (dryRun && !registered.tool.pure) {
    throw new EngineError('tool.notPure', {
      message: `${name} is not declared pure, so it cannot be dry-run.`,
      hint: 'Call it for real, or not at all.',
    })
  }
  const key =
    dryRun || registered.kind === 'read' ? undefined : (read.idempotencyKey ?? request.idempotencyKey)
  checkLabel('idempotency key', key)
  deadline.refuseIfCancelled()

  let hash: string | undefined
  const approvalKey = () => (hash ??= requestHash(request.caller, name, args))
  return Object.freeze({
    services: arrival.services,
    request,
    registered,
    name,
    origin: delegated ? { ...origin, subjectId: userId } : origin,
    action: arrival.action,
    startedAtMs: arrival.startedAtMs,
    deadline,
    trace: arrival.trace,
    onApproval: arrival.onApproval,
    args,
    input,
    trusted,
    dryRun,
    delegated,
    keyed:
      key === undefined
        ? undefined
        : { key, keyHash: requestHash(request.caller, key), requestHash: approvalKey() },
    approvalKey,
  })
}
