import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { constants } from 'node:os'
import type { Readable } from 'node:stream'
import { cutText } from '../cut-text.ts'
import { quoted, refusal, systemCodeOf } from '../refusal.ts'
import type { Workspace } from '../tool.ts'

export interface CommandOutput {
  readonly exitCode: number
  readonly stdout: string
  readonly stderr: string
  readonly truncated?: true
  readonly timedOut?: true
}

const ENVIRONMENT = { PATH: '/usr/bin:/bin:/usr/local/bin', LC_ALL: 'C.UTF-8' }
/** The exit code that `timeout(1)` uses. */
const TIMED_OUT = 124

/** Runs a program in the root with no shell and none of the host's environment. `input` is an open file. */
export async function runProgram(
  program: string,
  args: readonly string[],
  { root, timeoutMs, maxOutputBytes, signal }: Workspace,
  input?: number,
): Promise<CommandOutput> {
  signal?.throwIfAborted()
  const child = spawn(program, args, {
    cwd: root,
    env: ENVIRONMENT,
    stdio: [input ?? 'ignore', 'pipe', 'pipe'],
  })
  const readStdout = collect(child.stdout, maxOutputBytes)
  const readStderr = collect(child.stderr, maxOutputBytes)

  function stop(): void {
    child.kill('SIGKILL')
    // A child of the program could hold these open.
    child.stdout?.destroy()
    child.stderr?.destroy()
  }
  let timedOut = false as boolean
  const timer = setTimeout(() => {
    timedOut = true
    stop()
  }, timeoutMs)
  signal?.addEventListener('abort', stop)
  try {
    await once(child, 'close')
  } catch (error) {
    if (systemCodeOf(error) !== 'ENOENT') throw error
    throw refusal('command', `${quoted(program)} is not installed in ${ENVIRONMENT.PATH}.`)
  } finally {
    clearTimeout(timer)
    signal?.removeEventListener('abort', stop)
  }
  signal?.throwIfAborted()

  const [stdout, stderr] = [readStdout(), readStderr()]
  const exitCode = child.exitCode ?? 128 + constants.signals[child.signalCode ?? 'SIGKILL']
  return {
    exitCode: timedOut ? TIMED_OUT : exitCode,
    stdout: stdout.text,
    stderr: timedOut ? `${stderr.text}[timed out after ${timeoutMs} ms, and was ended]` : stderr.text,
    ...((stdout.truncated || stderr.truncated) && { truncated: true }),
    ...(timedOut && { timedOut: true }),
  }
}

/** Output past the cap is read and dropped, so that the program can finish with its true exit code. */
function collect(stream: Readable | null, maxBytes: number) {
  const chunks: Buffer[] = []
  let bytes = 0
  stream?.on('data', (chunk: Buffer) => {
    if (bytes <= maxBytes) chunks.push(chunk)
    bytes += chunk.length
  })
  return () => cutText(Buffer.concat(chunks).toString(), maxBytes)
}
