import { getSystemErrorMap } from 'node:util'
import { ToolError } from '../contract/errors.ts'

type Reason = 'path' | 'notFound' | 'notText' | 'tooLarge' | 'match' | 'stale' | 'command' | 'io'

export function refusal(reason: Reason, message: string, hint?: string): ToolError {
  return new ToolError(message, { code: `workspace.${reason}`, ...(hint && { hint }) })
}

/** A model's own text, short and unambiguous enough to put in a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}…` : text)
}

export function systemCodeOf(error: unknown): string | undefined {
  return error instanceof Error && 'syscall' in error && 'code' in error ? String(error.code) : undefined
}

/** Turns what the operating system refused into a refusal. Its own message would show the host's paths. */
export function explainSystemError(error: unknown): unknown {
  if (!(error instanceof Error && 'errno' in error)) return error
  const [code, description] = getSystemErrorMap().get(Number(error.errno)) ?? []
  return code ? refusal('io', `The operating system refused: ${description} (${code}).`) : error
}
