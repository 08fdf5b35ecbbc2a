import { getSystemErrorMap } from 'node:util'
import { ToolError } from '../contract/errors.ts'

type Reason = 'path' | 'notFound' | 'notText' | 'tooLarge' | 'match' | 'stale' | 'command' | 'io'

export function refusal(reason: Reason, message: string, hint?: string): ToolError {
  return new ToolError(message, { code: `workspace.${reason}`, ...(hint && { hint }) })
}

/** Quotes and shortens text from the model, for use in an error message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}…` : text)
}

export function systemCodeOf(error: unknown): string | undefined {
  return error instanceof Error && 'syscall' in error && 'code' in error ? String(error.code) : undefined
}

/** Converts an operating system error to a refusal. The original message would reveal the host's paths. */
export function explainSystemError(error: unknown): unknown {
  if (!(error instanceof Error && 'errno' in error)) return error
  const [code, description] = getSystemErrorMap().get(Number(error.errno)) ?? []
  return code ? refusal('io', `The operating system refused: ${description} (${code}).`) : error
}
