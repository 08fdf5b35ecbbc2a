import { readObjectFiles } from '../catalog/object-files.ts'
import { resolveSettings } from '../config/settings.ts'
import { type Problem, StartupError, withoutProblems } from '../contract/problems.ts'
import type { Database } from '../db/database.ts'
import { startEngine } from '../engine.ts'
import type { OpenEngine } from './command.ts'
import { withDatabase } from './open-database.ts'
import { type CliProject, settingsOf } from './project.ts'

interface EngineOptions {
  /** Creates the objects' missing tables and columns first. */
  readonly migrate: boolean
  /** With the embedded database, also runs the commands of other `weave` processes. */
  readonly share: boolean
}

export async function withEngine<T>(
  project: CliProject,
  { migrate, share }: EngineOptions,
  work: (opened: OpenEngine) => Promise<T>,
): Promise<T> {
  await reportBadConfig(project)
  return withDatabase(project, async ({ db }) => {
    const opened = await openEngine(project, db, migrate)
    const control =
      share && project.embedded ? await (await import('./remote/server.ts')).serveCommands(opened) : undefined
    try {
      return await work(opened)
    } finally {
      await control?.close()
      await opened.engine.close()
    }
  })
}

/** If the config is invalid, throws the engine's start-up error, which also lists the problems in other files. */
export async function reportBadConfig({ config }: CliProject): Promise<void> {
  const problems: Problem[] = []
  resolveSettings(config, problems)
  if (problems.length > 0) await startEngine(config, {})
}

/** Closing the engine leaves `db` open. */
export async function openEngine(project: CliProject, db: Database, migrate: boolean): Promise<OpenEngine> {
  if (migrate) await migrateProject(project, db)
  const engine = await startEngine(project.config, { db })
  return { project, settings: engine.settings, db, engine }
}

async function migrateProject(project: CliProject, db: Database): Promise<void> {
  const { migrateObjects } = await import('../catalog/migrate.ts')
  try {
    const files = await withoutProblems((problems) =>
      readObjectFiles(settingsOf(project).schemaDir, problems),
    )
    await migrateObjects(db, files)
  } catch (error) {
    if (!(error instanceof StartupError)) throw error
    throw new StartupError([...error.problems, ...(await problemsOutsideObjectFiles(project, db))])
  }
}

/** The problems in the project's other files. Object files are skipped: the engine would only report missing tables. */
async function problemsOutsideObjectFiles({ config }: CliProject, db: Database): Promise<Problem[]> {
  try {
    await (await startEngine(config, { db })).close()
    return []
  } catch (error) {
    return error instanceof StartupError
      ? error.problems.filter(({ file }) => !file.endsWith('schema.json'))
      : []
  }
}
