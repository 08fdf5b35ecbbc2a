import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'dotenv'
import { expect } from 'vitest'
import { stateFolder } from '../../src/config/project-files.ts'
import { afterFile } from '../support/cleanup.ts'
import { createProject, startWeave, weave, writeFiles } from '../support/cli.ts'
import { copyEmptyDatabase, createTestDatabase } from '../support/database.ts'

let newFiles: Promise<Record<string, string>> | undefined

/** What `weave init` writes, but for the tarball that makes it slow. */
async function filesOfInit() {
  const cwd = createProject()
  expect((await weave(['init'], { cwd })).code).toBe(0)
  const paths = readdirSync(cwd, { recursive: true, encoding: 'utf8' }).filter(
    (path) => statSync(join(cwd, path)).isFile() && !path.endsWith('.tgz'),
  )
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(cwd, path), 'utf8')]))
}

/**
 * A project from `weave init`, with further files. Its tables are on the test database unless that is declined.
 * With `fresh`, `weave init` runs anew and the first command creates the embedded database, as for a new user.
 */
export async function newProject(
  files: Record<string, unknown> = {},
  { database = true, fresh = false } = {},
) {
  const cwd = createProject()
  if (fresh) expect((await weave(['init'], { cwd })).code).toBe(0)
  else writeFiles(cwd, await (newFiles ??= filesOfInit()))
  writeFiles(cwd, files)
  const env: Record<string, string> = {}
  if (database) {
    const created = await createTestDatabase()
    afterFile(() => created.drop())
    env.DATABASE_URL = created.url
    expect(await weave(['migrate'], { cwd, env })).toMatchObject({ code: 0 })
  } else if (!fresh) await copyEmptyDatabase(join(stateFolder(cwd), 'db'))
  const read = (path: string) => readFileSync(join(cwd, path), 'utf8')
  const keys = parse(read('.env'))

  return {
    cwd,
    env,
    keys,
    read,
    write: (more: Record<string, unknown>) => writeFiles(cwd, more),
    run: (...args: string[]) => weave(args, { cwd, env }),
    async start(...args: string[]) {
      const server = startWeave([...args, '--port', '0'], { cwd, env })
      const [, url] = await server.waitFor(/listening on (\S+)/)
      async function call(tool: string, input = {}) {
        const response = await fetch(`${url}/api/tools/${tool}`, {
          method: 'POST',
          // A new connection each time, as that is what workers take turns at.
          headers: {
            connection: 'close',
            authorization: `Bearer ${keys.WEAVE_AGENT_KEY}`,
            'content-type': 'application/json',
          },
          body: JSON.stringify(input),
        })
        const reply = await response.json()
        return response.ok ? JSON.parse(reply.content[0].text) : reply
      }
      return { ...server, url, call }
    },
  }
}

/** The source of a tool that takes nothing and answers with an expression. */
export const toolSource = (name: string, answer: string) =>
  `export default { name: '${name}', description: 'A tool', inputSchema: { type: 'object' }, handler: async (ctx) => (${answer}) }\n`
