import { CommandError } from '../command-error.ts'
import { join } from 'node:path'
import { resolveSettings } from '../../config/settings.ts'
import { forgetProjectFiles } from '../../tools/import-file.ts'
import type { OpenEngine } from '../command.ts'
import { serveCommands } from '../remote/server.ts'
import { type Address, addressOf, allowingHost } from './listen.ts'
import { openProjectDatabase } from '../open-database.ts'
import { openEngine, reportBadConfig } from '../open-engine.ts'
import { loadProject, type CliProject, settingsOf } from '../project.ts'
import type { Watcher } from './watch.ts'

export interface DevEngine {
  readonly address: Address
  current(): OpenEngine
  /** Starts an engine on the files as they are now. If that fails, the current one stays. */
  reload(): Promise<void>
  close(): Promise<void>
}

/** The embedded database locks its folder, so it stays open while engines come and go. */
export async function startDevEngine(
  options: Parameters<typeof addressOf>[0],
  watcher: Watcher,
): Promise<DevEngine> {
  async function load(): Promise<CliProject> {
    forgetProjectFiles()
    const project = await loadProject({ ignoreBuild: true })
    const { schemaDir, toolsDir, policies } = resolveSettings(project.config, [])
    watcher.addFolders(
      [join(schemaDir, 'objects'), toolsDir, policies].filter((folder) => typeof folder === 'string'),
    )
    await reportBadConfig(project)
    return allowingHost(project, addressOf(options))
  }

  const first = await load()
  const embedded = first.embedded ? await openProjectDatabase(first) : undefined

  /** On PostgreSQL each engine has its own pool, so that edits to the URL and the timeouts take effect. */
  async function start(project: CliProject): Promise<OpenEngine> {
    if ((embedded || project.embedded) && databaseOf(project) !== databaseOf(first)) {
      throw new CommandError('The config now names another database.', 'Restart `weave dev` to use it.')
    }
    const db = embedded ?? (await openProjectDatabase(project))
    let opened: OpenEngine | undefined
    try {
      opened = await openEngine(project, db, project.embedded)
      await opened.engine.app.ready()
      return opened
    } catch (error) {
      await opened?.engine.close()
      if (!embedded) await db.close()
      throw error
    }
  }

  async function stop({ engine, db }: OpenEngine): Promise<void> {
    await engine.close()
    if (!embedded) await db.close()
  }

  let current = await start(first).catch(async (error: unknown) => {
    await embedded?.close()
    throw error
  })
  const control = embedded && (await serveCommands(current))
  return {
    address: addressOf(options),
    current: () => current,
    async reload() {
      const previous = current
      current = await start(await load())
      await control?.switchTo(current)
      await stop(previous)
    },
    async close() {
      await control?.close()
      await stop(current)
      await embedded?.close()
    },
  }
}

function databaseOf(project: CliProject): string {
  const { databaseUrl, systemSchema } = settingsOf(project)
  return JSON.stringify([databaseUrl, systemSchema])
}
