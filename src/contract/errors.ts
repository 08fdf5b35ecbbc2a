/** Every code that the engine itself answers with. A policy or a tool may add its own. */
export type ErrorCode =
  | 'auth.unauthorized'
  | 'auth.forbidden'
  | 'auth.insufficientScope'
  | 'request.invalid'
  | 'request.notFound'
  | 'limit.exceeded'
  | 'tool.notFound'
  | 'tool.invalidArguments'
  | 'tool.refused'
  | 'tool.notPure'
  | 'tool.timeout'
  | 'tool.cancelled'
  | 'tool.failed'
  | 'mcp.rate.limited'
  | 'mcp.policy.denied'
  | 'mcp.approval.pending'
  | 'approval.notFound'
  | 'approval.notPending'
  | 'approval.stale'
  | 'idempotency.mismatch'
  | 'idempotency.unfinished'
  | 'data.unknownObject'
  | 'data.unknownField'
  | 'data.invalidValue'
  | 'data.invalidQuery'
  | 'data.notFound'
  | 'data.forbidden'
  | 'data.readOnly'
  | 'data.required'
  | 'data.duplicate'
  | 'data.reference'
  | 'data.constraint'
  | 'data.conflict'
  | 'data.locked'
  | 'data.timeout'
  | 'data.tooManyRows'
  | 'data.schemaDrift'
  | 'hook.refused'
  | 'hook.failed'
  | 'replay.disabled'
  | 'replay.notFound'
  | 'replay.alreadyUndone'
  | 'replay.notUndoable'
  | 'replay.conflict'
  | 'engine.overloaded'
  | 'engine.unavailable'
  | 'engine.outcomeUnknown'
  | 'engine.internal'

/** What a caller is told. Every transport sends it as `{ "error": … }`. */
export interface ErrorBody {
  readonly code: ErrorCode | (string & {})
  readonly message: string
  readonly hint?: string
  readonly approvalKey?: string
  readonly retryAfterMs?: number
  readonly requiredScope?: string
  /** A tool that is not pure had started when the call failed, so repeating the call may repeat its effects. */
  readonly outsideEffects?: true
  readonly [detail: string]: unknown
}

export interface ErrorOptions {
  readonly message: string
  /** What the caller should send next. */
  readonly hint?: string | undefined
  /** Further members of the error body; the caller sees them. */
  readonly details?: Readonly<Record<string, unknown>>
  /** For the log only. */
  readonly cause?: unknown
}

// A project's tools may import a second copy of this package, which plain `instanceof` would not recognise.
const BRAND = Symbol.for('toolweave.EngineError')

/** A failure whose code, message and hint are safe to show to the caller. */
export class EngineError extends Error {
  readonly code: ErrorCode | (string & {})
  readonly hint: string | undefined
  readonly details: Readonly<Record<string, unknown>> | undefined
  readonly [BRAND] = true

  constructor(code: ErrorCode, { message, hint, details, cause }: ErrorOptions) {
    super(message, cause === undefined ? undefined : { cause })
    this.name = 'EngineError'
    this.code = code
    this.hint = hint
    this.details = details
  }

  toBody(): ErrorBody {
    return { code: this.code, message: this.message, ...(this.hint && { hint: this.hint }), ...this.details }
  }
}

interface Refusal {
  readonly message: string
  readonly code?: string
  readonly hint?: string
}

/** Thrown by a handler to refuse a call. The caller sees the message, and the call rolls back. */
export class ToolError extends EngineError {
  override readonly code: string

  constructor(message: string, options?: Partial<Omit<Refusal, 'message'>>)
  constructor(code: string, details: string | Omit<Refusal, 'code'>)
  constructor(refusal: Refusal)
  constructor(first: string | Refusal, second: string | Partial<Refusal> = {}) {
    const given = typeof second === 'string' ? { message: second } : second
    const { message, code, hint }: Refusal =
      typeof first === 'object'
        ? first
        : given.message === undefined
          ? { ...given, message: first }
          : { ...given, code: first, message: given.message }
    super('tool.refused', { message, hint })
    this.name = 'ToolError'
    this.code = code ?? 'tool.refused'
  }
}

export function isEngineError(error: unknown): error is EngineError {
  return error instanceof Error && BRAND in error
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

export function invalidRequest(message: string, hint?: string): EngineError {
  return new EngineError('request.invalid', { message, hint })
}

export function missingScope(requiredScope: string): EngineError {
  return new EngineError('auth.insufficientScope', {
    message: `This needs the scope "${requiredScope}", which the credential does not hold.`,
    details: { requiredScope },
  })
}
