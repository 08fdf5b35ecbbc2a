#!/usr/bin/env node
import type { Command } from './command.ts'
import { COMMAND_GROUPS, loadCommands } from './command-list.ts'
import { describeFailure } from './output/failure.ts'
import { createProgram } from './program.ts'
import { runCommand } from './run.ts'
import { createTerminal, type Terminal } from './output/terminal.ts'

/** One Ctrl-C arrives twice when npm, or the parent of a worker, passes it on. */
const DUPLICATE_SIGNAL_MS = 1_000

const interrupted = new AbortController()
const terminal: Terminal = createTerminal({
  get stdin() {
    return process.stdin
  },
  get isTTY() {
    return process.stdin.isTTY
  },
  printsToTTY: process.stdout.isTTY,
  stdout: process.stdout,
  stderr: process.stderr,
  env: process.env,
  signal: interrupted.signal,
})

/** The first signal asks the command to finish. A second one ends the process at once. */
function abortOnSignals(): void {
  let firstAt: number | undefined
  const stop = () => {
    firstAt ??= Date.now()
    if (Date.now() - firstAt > DUPLICATE_SIGNAL_MS) process.exit(1)
    interrupted.abort()
  }
  process.on('SIGINT', stop).on('SIGTERM', stop)
}

function typedGroup(words: readonly string[]): string | undefined {
  const isProjectFolder = (index: number) => ['-C', '--project'].includes(words[index - 1] ?? '')
  return words.find((word, index) => Object.hasOwn(COMMAND_GROUPS, word) && !isProjectFolder(index))
}

// A reader such as `head` may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error
  interrupted.abort()
})
// A server must keep running when whatever reads its standard error has exited.
process.stderr.on('error', () => {})

try {
  const group = typedGroup(process.argv.slice(2))
  const commands: readonly Command[] = group ? await loadCommands(group) : []
  await createProgram(commands, async (command, input) => {
    if (command.interactive) abortOnSignals()
    process.exitCode = await runCommand(command, input, terminal)
  }).parseAsync()
} catch (error) {
  terminal.warn(describeFailure(error))
  process.exitCode = 1
}

// The project's modules may keep timers or connections open, so exit explicitly once the output is flushed.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))),
)
process.exit()
