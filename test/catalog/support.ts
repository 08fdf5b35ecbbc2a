import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { afterAll, beforeAll, beforeEach } from 'vitest'
import { buildCatalog } from '../../src/catalog/catalog.ts'
import { introspect } from '../../src/catalog/introspect/introspect.ts'
import { readObjectFiles } from '../../src/catalog/object-files.ts'
import { open } from '../database/support.ts'
import { createProject } from '../support/cli.ts'
import { createTestDatabase } from '../support/database.ts'
import { auth } from '../support/transports.ts'
import { bodyOf, startEngine } from '../support/engine.ts'

export const admin = { id: 'root', roles: ['admin'] }
export const EVERYTHING = { schemas: [], include: [], exclude: [] }
export const FULL = { read: 'all', create: true, update: true, delete: true }

export const fileOf = (dir, name) => join(dir, 'objects', name, 'schema.json')
export const readObject = (dir, name) => JSON.parse(readFileSync(fileOf(dir, name), 'utf8'))

/** An engine over the introspection of `sql`, with every operation granted to the admin. */
export async function startIntrospected(sql: string) {
  const app = await startEngine({ sql, config: { auth } })
  const { objects } = await introspect(app.db, app.dir, EVERYTHING)
  for (const { name, file } of objects) {
    writeFileSync(file, JSON.stringify({ ...readObject(app.dir, name), permissions: { admin: FULL } }))
  }
  const engine = await app.another()
  let listening
  return {
    ...app,
    engine,
    call: async (subject, tool, args = {}) =>
      bodyOf(await engine.tools.executor.execute(tool, args, { subject })),
    listen: () => (listening ??= engine.app.listen({ port: 0, host: '127.0.0.1' })),
  }
}

export const id = { name: 'id', type: 'integer', primary: true }

/** A project folder with these objects. A string or bytes are a file's content as it is. */
export function projectOf(objects: Record<string, unknown>): string {
  const dir = createProject()
  for (const [name, object] of Object.entries(objects)) {
    mkdirSync(dirname(fileOf(dir, name)), { recursive: true })
    const asItIs = typeof object === 'string' || object instanceof Uint8Array
    writeFileSync(fileOf(dir, name), asItIs ? object : JSON.stringify(object))
  }
  return dir
}

/** One database for a test file, emptied before each test. */
export function useDatabase() {
  const opened: any = {}
  let database
  beforeAll(async () => {
    database = await createTestDatabase()
    Object.assign(opened, { url: database.url, db: await open(database.url) })
  })
  beforeEach(async () => {
    const schemas = await opened.db.query(
      `SELECT nspname AS name FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'`,
    )
    await opened.db.script(
      `DROP SCHEMA ${schemas.map(({ name }) => `"${name}"`)} CASCADE; CREATE SCHEMA public`,
    )
  })
  afterAll(async () => {
    await opened.db.close()
    await database.drop()
  })
  return opened
}

export async function load(db, dir: string) {
  const problems: any[] = []
  const files = await readObjectFiles(dir, problems)
  return { files, catalog: await buildCatalog(db, files, problems), problems }
}
