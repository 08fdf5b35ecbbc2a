import { createLog } from '../config/log.ts'
import { openDatabase } from '../db/open.ts'
import type { OpenDatabase } from './command.ts'
import { type Project, settingsOf } from './project.ts'

export async function withDatabase<T>(
  project: Project,
  work: (opened: OpenDatabase) => Promise<T>,
): Promise<T> {
  const settings = settingsOf(project)
  const db = await openDatabase(settings, createLog(settings.log))
  try {
    return await work({ project, settings, db })
  } finally {
    await db.close()
  }
}
