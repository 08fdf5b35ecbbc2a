import { statusOf } from '../approvals/entry.ts'
import { PASSING_FAULT } from './refusal.ts'
import type { ApprovedRun } from '../jobs/outbox.ts'
import type { Services } from './services.ts'
import { errorResult } from '../util/tool-result.ts'
import { arrive } from './admit.ts'
import type { Arrival } from './call.ts'
import { evidenceOf } from '../approvals/entry.ts'
import type { CallOutcome } from '../contract/executor.ts'
import type { Registry } from '../tools/registry.ts'
import type { Authenticator } from '../auth/authenticator.ts'

interface Deps {
  readonly services: Services
  readonly registry: Registry
  readonly auth: Pick<Authenticator, 'currentCaller'>
  readonly run: (arrival: Arrival, raw: unknown) => Promise<CallOutcome>
}

/**
 * The job behind `runOnApproval`: it makes the approved call, under the subject's present grants. It throws to be tried
 * again. That is safe, since the call spends the approval.
 */
export async function runApproved(
  { approvalKey, revision }: ApprovedRun,
  { services, registry, auth, run }: Deps,
): Promise<void> {
  const backend = services.gate.backend()
  const entry = await backend.get(approvalKey)
  if (entry?.revision !== revision || statusOf(entry) !== 'approved') return
  const registered = registry.peek(entry.tool)
  // Another engine may have the tool, or this one once its host has registered it.
  if (!registered) throw new Error(`This engine has no tool "${entry.tool}".`)

  const { caller: asker, door: transport, action, idempotencyKey } = evidenceOf(entry)
  const caller = await auth.currentCaller(asker)
  if (!caller) {
    const result = errorResult({
      code: 'auth.forbidden',
      message: 'The identity that asked may no longer make calls.',
    })
    await backend.swap(entry, { ...entry, status: 'failed', result })
    return
  }
  const request = { caller, transport, action, runId: entry.runId, idempotencyKey }
  const { error } = await run(arrive(services, entry.tool, registered, request, entry), entry.args)
  if (error && PASSING_FAULT.test(error.code)) throw new Error(error.message)
}
