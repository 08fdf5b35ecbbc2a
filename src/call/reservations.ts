import { isDeepStrictEqual } from 'node:util'
import type { ApprovalRecord } from '../contract/approval.ts'
import type { ToolResult } from '../contract/tool.ts'
import { evidenceOf } from '../approvals/gate.ts'
import type { Preview } from '../approvals/preview.ts'
import { jsonText, parseJson } from '../util/json.ts'
import type { Call } from './call.ts'
import { storedArgs, withStoredReason } from './call-event.ts'

// What a call uses up: an approval and an idempotency key. A pure tool takes both in its own transaction. Any
// other has effects that no rollback undoes, so it takes them first, and they stay taken if it fails.

/** Thrown to start the call's next attempt at once. */
export const AGAIN = Symbol('again')

/** A result as it may be kept for a repeat. */
export function storedResult(call: Call, result: ToolResult): ToolResult {
  const scrub = <T>(value: T) => call.services.omissions.scrubWords(value, call)
  const content = result.content.map((block) => {
    if (block.type !== 'text') return block
    const value = parseJson(block.text)
    if (value === undefined) return { ...block, text: scrub(block.text) }
    const scrubbed = scrub(value)
    // Parsing rounds long numbers, so a text with nothing to leave out is kept as it is.
    return isDeepStrictEqual(scrubbed, value) ? block : { ...block, text: jsonText(scrubbed) }
  })
  return {
    ...result,
    content,
    structuredContent: scrub(result.structuredContent),
    _meta: scrub(result._meta),
  }
}

/** Puts the call in the approval queue, and throws its refusal. Its transaction must have ended. */
export async function hold(call: Call, preview: Preview | null): Promise<never> {
  const { caller, request, judgement, registered } = call
  // A twin with the same key may be what spent the approval, and then nobody needs asking.
  if (call.keyed && (await call.services.idempotency.find(call.keyed))) throw AGAIN
  const args = storedArgs(call) ?? {}
  // With a secret left out of what is stored, only the caller's own retry can run the call.
  const complete = registered?.tool.auth !== 'admin' && jsonText(args) === jsonText(call.args)
  const refusal = await call.services.gate.hold({
    approvalKey: call.approvalKey,
    tool: call.name,
    args,
    origin: call.origin,
    rules: judgement.rules.map((rule) => withStoredReason(call, rule)),
    evidence: {
      caller,
      door: request.transport,
      action: call.action,
      preview,
      mask: call.mask,
      runsItself: preview !== null && complete && judgement.rules.some((rule) => rule.runOnApproval),
      idempotencyKey: call.keyed?.key,
      delegatedTo: call.delegated ? call.origin.subjectId : undefined,
    },
  })
  throw refusal ?? AGAIN
}

/** Takes the key and the approval, each in a commit of its own. */
export async function claim(call: Call, entry: ApprovalRecord | undefined): Promise<void> {
  const { gate, idempotency } = call.services
  const { keyed, origin } = call
  if (keyed) {
    await idempotency.claim(keyed, origin.callId)
    call.claimed = { approval: undefined, key: true }
  }
  if (!entry) return
  const spent = await gate.spend(entry, origin.callId)
  if (!spent) {
    await giveBack(call)
    throw AGAIN
  }
  call.approval = entry
  call.claimed = { approval: spent, key: call.claimed?.key ?? false }
}

/** Undoes `claim`, for a call that had no effect. */
export async function giveBack(call: Call): Promise<void> {
  const { claimed, approval, keyed, services } = call
  call.claimed = undefined
  call.approval = undefined
  if (claimed?.approval && approval) await services.gate.backend().swap(claimed.approval, approval)
  if (claimed?.key && keyed) await services.idempotency.release(keyed)
}

/** Settles the claims of a call that ended in `failure`. */
export async function settleFailure(call: Call, failure: ToolResult): Promise<void> {
  const { claimed, keyed, services } = call
  if (!claimed) return
  if (!call.handlerRan) return giveBack(call)
  if (claimed.approval) {
    const result = call.onApproval ? storedResult(call, failure) : undefined
    await services.gate.backend().swap(claimed.approval, { ...claimed.approval, status: 'failed', result })
  }
  if (claimed.key && keyed) await services.idempotency.finish(keyed, storedResult(call, failure))
}

/**
 * Marks the result of a call that its decision ran as given to a retry, so that one more call asks again.
 * `result` is kept under the retry's own idempotency key.
 */
export async function collect(call: Call, entry: ApprovalRecord, result?: ToolResult): Promise<void> {
  const { gate, idempotency } = call.services
  const collected = { ...entry, evidence: { ...evidenceOf(entry), collected: true } }
  await gate.swapWith(entry, collected, async (tx) => {
    if (call.keyed && result)
      await idempotency.claim(call.keyed, entry.alreadyRan?.callId ?? entry.callId, result, tx)
  })
}
