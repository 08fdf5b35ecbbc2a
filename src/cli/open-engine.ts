import { readObjectFiles } from '../catalog/object-files.ts'
import { resolveSettings } from '../config/settings.ts'
import { type Problem, StartupError, throwIfProblems } from '../contract/problems.ts'
import type { Database } from '../db/database.ts'
import { startEngine } from '../engine.ts'
import type { OpenEngine } from './command.ts'
import { withDatabase } from './open-database.ts'
import { type Project, settingsOf } from './project.ts'

interface EngineOptions {
  /** Creates the objects' missing tables and columns first. */
  readonly migrate: boolean
  /** Runs other processes' commands meanwhile, if the database is the embedded one. */
  readonly share: boolean
}

export async function withEngine<T>(
  project: Project,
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

/** Lets the engine refuse a bad config, as it then shows the problems of the project's other files too. */
export async function reportBadConfig({ config }: Project): Promise<void> {
  const problems: Problem[] = []
  resolveSettings(config, problems)
  if (problems.length > 0) await startEngine(config, {})
}

/** Closing the engine leaves `db` open. */
export async function openEngine(project: Project, db: Database, migrate: boolean): Promise<OpenEngine> {
  if (migrate) await migrateProject(project, db)
  const engine = await startEngine(project.config, { db })
  return { project, settings: engine.settings, db, engine }
}

async function migrateProject(project: Project, db: Database): Promise<void> {
  const { migrateObjects } = await import('../catalog/migrate.ts')
  try {
    const problems: Problem[] = []
    const files = await readObjectFiles(settingsOf(project).schemaDir, problems)
    throwIfProblems(problems)
    await migrateObjects(db, files)
  } catch (error) {
    if (!(error instanceof StartupError)) throw error
    throw new StartupError([...error.problems, ...(await problemsBesideObjects(project, db))])
  }
}

/** Of the objects, the engine could only add that their tables are missing. */
async function problemsBesideObjects({ config }: Project, db: Database): Promise<Problem[]> {
  try {
    await (await startEngine(config, { db })).close()
    return []
  } catch (error) {
    return error instanceof StartupError
      ? error.problems.filter(({ file }) => !file.endsWith('schema.json'))
      : []
  }
}
