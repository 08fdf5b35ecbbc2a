import type { SystemTable } from '../database.ts'

/** The statements of one numbered step. Once released, a step never changes. */
export type Migration = (table: (name: SystemTable) => string) => readonly string[]
