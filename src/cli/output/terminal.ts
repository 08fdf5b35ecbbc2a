import { once } from 'node:events'
import type { Readable, Writable } from 'node:stream'
import { escapeLines, safeJson } from './render.ts'

/** The user's terminal. The command itself may be running in another process. */
export interface TerminalStreams {
  /** Has input only for a command that is `interactive`. */
  readonly stdin: Readable
  readonly stdout: Writable
  readonly stderr: Writable
  readonly env: Readonly<Record<string, string | undefined>>
  /** Whether a person is typing, so that a command may ask. */
  readonly isTTY: boolean
  /** Whether standard output is a screen, and not a file or a pipe. */
  readonly printsToTTY: boolean
  /** Aborts when an `interactive` command is interrupted, or its terminal has gone. */
  readonly signal: AbortSignal
}

export interface Terminal extends TerminalStreams {
  /** Writes lines to standard output. Control characters other than line breaks are escaped. */
  print(text?: string): void
  /** The same, to standard error. */
  warn(text: string): void
  json(value: unknown): void
}

export function createTerminal(streams: TerminalStreams): Terminal {
  return {
    get stdin() {
      return streams.stdin
    },
    get isTTY() {
      return streams.isTTY
    },
    printsToTTY: streams.printsToTTY,
    stdout: streams.stdout,
    stderr: streams.stderr,
    env: streams.env,
    signal: streams.signal,
    print: (text = '') => void streams.stdout.write(`${escapeLines(text)}\n`),
    warn: (text) => void streams.stderr.write(`${escapeLines(text)}\n`),
    json: (value) => void streams.stdout.write(`${safeJson(value, 2)}\n`),
  }
}

/** Resolves when the command is asked to stop. */
export async function untilStopped({ signal }: Terminal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort')
}
