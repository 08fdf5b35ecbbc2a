import { buildCatalog } from '../../src/catalog/catalog.ts'
import { readObjectFiles } from '../../src/catalog/object-files.ts'
import { startEngine } from './engine.ts'

/** The catalog of real tables, for unit tests. */
export async function catalogOf(project: Parameters<typeof startEngine>[0]) {
  const app = await startEngine(project)
  try {
    return await buildCatalog(app.db, await readObjectFiles(app.dir, []), [])
  } finally {
    await app.close()
  }
}
