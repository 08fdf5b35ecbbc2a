import { isAdminToken } from '../auth/admin-token.ts'
import { unauthorized } from '../auth/authenticator.ts'
import { EngineError } from '../contract/errors.ts'
import type { JsonObject, MaybePromise } from '../contract/json.ts'
import type { ParsedArguments, Tool, TrustedArguments } from '../contract/tool.ts'
import { canonicalArguments } from '../data/canonical-arguments.ts'
import { missingScope } from '../data/data-access.ts'
import { requestHash } from '../approvals/gate.ts'
import { hasAnyRole, hasScope } from '../util/identity.ts'
import { isObject, jsonText, parseJson } from '../util/json.ts'
import { suggestName } from '../util/suggest-name.ts'
import type { Call } from './call.ts'
import type { Registered, Registry } from '../tools/registry.ts'

const RESERVED_ACTION = /^(create|update|delete)$|^(audit|approval|job)\./

function checkLabel(name: string, value: unknown): string {
  if (typeof value === 'string' && /^[^\p{Cc}\p{Cs}]{1,255}$/u.test(value)) return value
  throw new EngineError('request.invalid', {
    message: `The ${name} must be 1 to 255 characters of plain text.`,
  })
}

export function asObject(raw: unknown): JsonObject | undefined {
  const value = typeof raw === 'string' ? parseJson(raw) : raw
  return isObject(value) ? value : undefined
}

/** Lets a call in, or refuses it: the tool must exist for this caller, and its auth mode and scope be met. */
export function admit(call: Call, raw: unknown, registry: Registry): Registered {
  const { caller, request, registered } = call
  if (request.runId !== undefined)
    call.origin = { ...call.origin, runId: checkLabel('run id', request.runId) }
  if (request.action !== undefined) {
    if (RESERVED_ACTION.test(checkLabel('action', request.action))) {
      throw new EngineError('request.invalid', {
        message: `The action "${request.action}" is the engine's own.`,
      })
    }
    call.action = request.action
  }
  if (caller.actor.type === 'anonymous' && registered?.tool.auth !== 'public') throw unauthorized()
  if (!registered || (registered.tool.roles && !hasAnyRole(caller.subject, registered.tool.roles))) {
    throw new EngineError('tool.notFound', {
      message: `There is no tool "${call.name}" for this identity.`,
      hint: suggestName(
        call.name,
        registry.surface(call.services, caller).map(({ name }) => name),
      ),
    })
  }
  const { tool, scope } = registered
  if (scope && !hasScope(caller, scope)) throw missingScope(scope)
  if (tool.auth !== 'admin') return registered
  const adminToken = request.adminToken ?? asObject(raw)?.adminToken
  if (typeof adminToken !== 'string' || !isAdminToken(adminToken)) {
    throw new EngineError('auth.forbidden', {
      message: 'This tool needs the admin token.',
      hint: 'Send it in the header X-Admin-Token, or as the argument adminToken.',
    })
  }
  call.adminToken = adminToken
  return registered
}

function trustedArguments(call: Call, tool: Tool, raw: unknown): TrustedArguments {
  const { caller, adminToken } = call
  if (tool.auth === 'admin') return { adminToken }
  const named = tool.delegable ? asObject(raw)?.userId : undefined
  // A host's own trust does not count: it may be passing on a model's arguments.
  const mayDelegate = (caller.credential ? caller.scopes : caller.subject.scopes)?.includes('admin')
  if (!mayDelegate || typeof named !== 'string' || named === caller.subject.id)
    return { userId: caller.subject.id }
  call.delegated = true
  call.origin = { ...call.origin, subjectId: checkLabel('userId', named) }
  return { userId: named }
}

function accept(call: Call, { tool, builtin }: Registered, parsed: ParsedArguments): void {
  const { request } = call
  let { args } = parsed
  let key = request.idempotencyKey
  call.dryRun = request.dryRun === true
  if (builtin?.writes && ('dry_run' in args || 'idempotency_key' in args)) {
    const { dry_run: dryRun, idempotency_key: ownKey, ...rest } = args
    call.dryRun ||= dryRun === true
    key = (ownKey as string | undefined) ?? key
    args = rest
  }
  // A handler may change its input, and what is hashed and recorded must stay what was sent.
  call.args = builtin
    ? canonicalArguments(call.services.runtime.viewers(call.caller.subject), args)
    : (JSON.parse(jsonText(args)) as JsonObject)
  call.input = parsed.input
  if (call.dryRun && !tool.pure) {
    throw new EngineError('tool.notPure', {
      message: `${tool.name} is not declared pure, so it cannot be dry-run.`,
      hint: 'Call it for real, or not at all.',
    })
  }
  if (key === undefined || call.dryRun || (builtin && !builtin.writes)) return
  const keyHash = requestHash(call.caller, checkLabel('idempotency key', key))
  call.keyed = { key, keyHash, requestHash: call.approvalKey }
}

/** Checks and converts the arguments, and sets the call's `args`, `input`, `dryRun` and `keyed`. */
export function validate(call: Call, registered: Registered, raw: unknown): MaybePromise<void> {
  const { tool, builtin } = registered
  builtin?.checkSize?.(call, asObject(raw))
  const parsed = tool.parse(raw ?? {}, builtin ? undefined : trustedArguments(call, tool, raw))
  return parsed instanceof Promise
    ? parsed.then((it) => accept(call, registered, it))
    : accept(call, registered, parsed)
}
