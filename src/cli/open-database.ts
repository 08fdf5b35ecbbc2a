import { createLog } from '../config/log.ts'
import type { Database } from '../db/database.ts'
import { openDatabase } from '../db/open.ts'
import type { OpenDatabase } from './command.ts'
import { type CliProject, settingsOf } from './project.ts'

export function openProjectDatabase(project: CliProject): Promise<Database> {
  const settings = settingsOf(project)
  return openDatabase(settings, createLog(settings.log))
}

export async function withDatabase<T>(
  project: CliProject,
  work: (opened: OpenDatabase) => Promise<T>,
): Promise<T> {
  const db = await openProjectDatabase(project)
  try {
    return await work({ project, settings: settingsOf(project), db })
  } finally {
    await db.close()
  }
}
