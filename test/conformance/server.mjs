import { randomUUID } from 'node:crypto'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { z } from 'zod'
import { createEngine } from '../../dist/index.js'
import { fixtures } from './fixtures.mjs'

export const KEY = `sk-${randomUUID()}`

const note = {
  name: 'note',
  fields: [
    { name: 'id', type: 'string', primary: true },
    { name: 'body', type: 'string' },
  ],
  permissions: { admin: { read: 'all', create: true, update: true, delete: true, undo: true } },
}

const line = z.object({
  amount: z.number(),
  memo: z.string().nullable().optional(),
  get parts() {
    return z.array(line).optional()
  },
})

/** Its schemas use what hosts reject: a union at the root, recursion and nullable types. */
const addUp = {
  name: 'add_up',
  description: 'Adds up amounts',
  inputSchema: z.union([z.object({ lines: z.array(line) }), z.object({ amount: z.number() })]),
  outputSchema: z.object({ total: z.number() }),
  annotations: { title: 'Add up', readOnlyHint: true },
  handler: (input) => ({ total: (input.lines ?? [input]).reduce((sum, { amount }) => sum + amount, 0) }),
}

/** An engine on the embedded database, with every built-in tool on show. */
export async function startServer(folder) {
  process.env.MCP_ADMIN_TOKEN = randomUUID()
  mkdirSync(join(folder, 'objects/note'), { recursive: true })
  writeFileSync(join(folder, 'objects/note/schema.json'), JSON.stringify(note))
  const engine = await createEngine({
    databaseUrl: `pglite:${join(folder, 'db')}`,
    schemaDir: folder,
    auth: { source: { [KEY]: { id: 'tester', roles: ['admin'] } } },
    subsystems: { audit: { replay: true } },
    log: 'silent',
  })
  await engine.migrate()
  engine.tools.registerAdditionalTools([...fixtures, addUp])
  return { engine, url: `${await engine.app.listen({ host: '127.0.0.1', port: 0 })}/mcp` }
}
