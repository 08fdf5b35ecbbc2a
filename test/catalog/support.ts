import { introspect } from '../../src/catalog/introspect/introspect.ts'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { auth } from '../support/doors.ts'
import { startEngine } from '../support/engine.ts'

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
      JSON.parse((await engine.tools.executor.execute(tool, args, { subject })).content[0].text),
    listen: () => (listening ??= engine.app.listen({ port: 0, host: '127.0.0.1' })),
  }
}
