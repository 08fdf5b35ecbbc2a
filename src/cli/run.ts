import { Console } from 'node:console'
import { setTimeout as sleep } from 'node:timers/promises'
import { isEngineError } from '../contract/errors.ts'
import type { Command, CommandInput } from './command.ts'
import { loadProject, type CliProject, settingsOf, warnIfEmbedded } from './project.ts'
import type { Terminal } from './output/terminal.ts'

const LOCK_WAIT_MS = 20_000
const LOCK_POLL_MS = 200

/** Opens what a command needs and runs it, here or in the server that holds the embedded database. */
export async function runCommand(command: Command, input: CommandInput, terminal: Terminal): Promise<number> {
  const run = async (opened: object) => (await command.run({ ...input, ...opened, terminal })) ?? 0
  if (command.needs === 'nothing') return run({})
  // Standard output may carry MCP or JSON, which a stray `console.log` in the project would corrupt.
  globalThis.console = new Console(process.stderr)
  const project = await loadProject({ configOptional: command.needs !== 'engine' })
  if (command.needs === 'project') return run({ project, settings: settingsOf(project) })
  warnIfEmbedded(project, terminal)
  if (!project.embedded) return runHere(project, command, run)

  const { runInServer } = await import('./remote/client.ts')
  const deadline = Date.now() + LOCK_WAIT_MS
  for (;;) {
    try {
      return (await runInServer(project, command, input, terminal)) ?? (await runHere(project, command, run))
    } catch (error) {
      // The lock is held by another short command, or by a server that is still starting, so wait and retry.
      if (!(isEngineError(error) && error.details?.lockedBy) || Date.now() > deadline) throw error
      await sleep(LOCK_POLL_MS, undefined, { signal: terminal.signal })
    }
  }
}

async function runHere(
  project: CliProject,
  command: Command,
  run: (opened: object) => Promise<number>,
): Promise<number> {
  if (command.needs === 'database') return (await import('./open-database.ts')).withDatabase(project, run)
  const { withEngine } = await import('./open-engine.ts')
  return withEngine(project, { migrate: project.embedded, share: command.interactive === true }, run)
}
