import type { Problem } from '../../contract/problems.ts'
import type { Queryable } from '../../db/database.ts'
import { findMissing } from '../catalog.ts'
import type { ObjectFile } from '../files/declaration.ts'
import { readLayout } from '../layout.ts'
import type { Catalog } from '../model.ts'
import { findDrift } from './drift.ts'
import type { Finding } from './finding.ts'
import { findMissingIndexes } from './indexes.ts'
import { findMissingPrivileges } from './privileges.ts'

/** Checks a valid catalog against its database. */
export async function examineObjects(
  db: Queryable,
  files: readonly ObjectFile[],
  catalog: Catalog,
): Promise<Finding[]> {
  const { placements } = await readLayout(db, files, [])
  // The engine starts without a table or column, but calls that need it fail.
  const missing = new Set(placements.flatMap(findMissing).map(({ message }) => message))
  const rate = (warning: Problem): Finding => ({
    level: missing.has(warning.message) ? 'error' : 'warning',
    ...warning,
  })
  return [
    ...catalog.warnings.map(rate),
    ...(await findMissingPrivileges(db, catalog)),
    ...placements.flatMap((placement) => {
      const object = catalog.objects.get(placement.file.name)
      return [...findDrift(placement), ...(object ? findMissingIndexes(object, placement.table) : [])]
    }),
  ]
}
