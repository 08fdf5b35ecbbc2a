import { decodeChange } from '../changes/decode.ts'
import { couldNotJudge } from '../policies/judgement.ts'
import { parseJson } from '../util/json.ts'
import { reasonOf } from '../approvals/entry.ts'
import type { ApprovalRule } from '../contract/approval.ts'
import type { ToolResult } from '../contract/tool.ts'
import type { JsonObject } from '../contract/json.ts'
import { jsonText } from '../util/json.ts'
import { valuesUnder } from '../visibility/masked-keys.ts'
import type { Attempt } from './attempt.ts'
import type { Redactor } from '../visibility/redactor.ts'
import { maskRedactor } from '../visibility/masks.ts'
import { isDeepStrictEqual } from 'node:util'

// What is taken out of a call's text: masked values before its caller sees it, and omitted ones before it is stored.

export function forCaller({ call, tx }: Attempt): Redactor {
  const { mask } = tx
  const seen = mask ? [...valuesUnder([tx.answers, tx.changes.all.map(decodeChange)], mask)] : []
  return maskRedactor(
    seen.map(([, value]) => value),
    call.args,
  )
}

export function forStorage({ call, tx }: Attempt): Redactor {
  return call.services.omissions.redactor({ args: call.args, answers: tx.answers, changes: tx.changes.all })
}

/** Why a call is held, as its caller may be told. */
export function maskedReason(attempt: Attempt, rules: readonly ApprovalRule[]): string {
  const redact = forCaller(attempt)
  return reasonOf({
    rules: rules.map((rule) => ({ ...rule, reason: redact(rule.reason), label: redact(rule.label) })),
  })
}

export function storedArgs({ call, tx }: Attempt): JsonObject {
  return call.registered.storedArguments(call.args, call.services.omissions, tx.changes.all)
}

/** A policy's reason may quote an argument. */
export function withStoredReasons<Verdict extends Pick<ApprovalRule, 'policy' | 'reason'>>(
  attempt: Attempt,
  verdicts: readonly Verdict[],
): Verdict[] {
  const redact = forStorage(attempt)
  return verdicts.map((verdict) =>
    verdict.reason === couldNotJudge(verdict.policy)
      ? verdict
      : { ...verdict, reason: redact(verdict.reason) },
  )
}

/** A result as it may be kept for a repeat. */
export function storedResult(attempt: Attempt, result: ToolResult): ToolResult {
  const { registered, services } = attempt.call
  // A built-in tool gives each value under its field's name, so nothing else in its result is a secret.
  const redact: Redactor = registered.file ? forStorage(attempt) : (value) => services.omissions.scrub(value)
  const content = result.content.map((block) => {
    if (block.type !== 'text') return block
    const value = parseJson(block.text)
    if (value === undefined) return { ...block, text: redact(block.text) }
    const redacted = redact(value)
    // Parsing rounds long numbers, so a text with nothing to leave out is kept as it is.
    return isDeepStrictEqual(redacted, value) ? block : { ...block, text: jsonText(redacted) }
  })
  return {
    ...result,
    content,
    structuredContent: redact(result.structuredContent),
    _meta: redact(result._meta),
  }
}
