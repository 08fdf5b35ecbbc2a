import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { DEFAULT_LIMITS } from '../../src/contract/limits.ts'
import { openDatabase } from '../../src/db/open.ts'
import { startEngine as startOn } from '../../src/engine.ts'
import { openEmptyDatabase } from './reused-database.ts'

const quiet = { debug() {}, info() {}, warn() {}, error() {} }

/** So that a busy machine trips no time limit. A test of one sets its own. */
const PATIENT = {
  lockTimeoutMs: 20_000,
  statementTimeoutMs: 60_000,
  policyTimeoutMs: 60_000,
  callTimeoutMs: 120_000,
}

/** The JSON of a result's first block. */
export const bodyOf = (result) => JSON.parse(result.content[0].text)

/** A subject with these roles. */
export const as = (id, ...roles) => ({ id, roles })

/**
 * An engine on a fresh database, with replay on and no rate limit. `sql` runs first, and then the objects' missing
 * tables are created. `files` are further project files by path. `config` is merged over the defaults.
 */
export async function startEngine({
  sql = '',
  objects = [] as any[],
  files = {} as Record<string, string>,
  tools = [] as any[],
  policies = [] as any[],
  config = {} as any,
} = {}) {
  const dir = await mkdtemp(join(tmpdir(), 'weave-project-'))
  const schemas = objects.map((object) => [`objects/${object.name}/schema.json`, JSON.stringify(object)])
  for (const [path, text] of [...schemas, ...Object.entries(files)]) {
    await mkdir(dirname(join(dir, path)), { recursive: true })
    await writeFile(join(dir, path), text)
  }
  const limits = { ...DEFAULT_LIMITS, ...PATIENT, ...config.limits }
  const connect = (databaseUrl: string) =>
    openDatabase({ databaseUrl, database: config.database ?? {}, systemSchema: undefined, limits }, quiet)
  // Its time limit is the only setting that an embedded database keeps.
  const database = await openEmptyDatabase(connect, limits.callTimeoutMs === PATIENT.callTimeoutMs)
  const { db } = database
  const opened = [db]
  const engines: any[] = []
  let listening: Promise<string> | undefined

  async function close() {
    for (const engine of engines) await engine.close()
    for (const each of opened.slice(1)) await each.close()
    await database.drop()
    await rm(dir, { recursive: true, force: true })
  }

  /** One more engine on the same project and data: with a pool of its own, unless the database is embedded. */
  async function another(overrides = {}) {
    if (engines.length > 0 && !db.embedded) opened.push(await connect(database.url))
    const merged = { ...config, ...overrides }
    const engine = await startOn(
      {
        databaseUrl: database.url,
        schemaDir: dir,
        log: process.env.TEST_LOG ?? 'silent',
        ...merged,
        limits: { ...PATIENT, ...merged.limits },
        tools: { ...merged.tools, guardrails: { policies, rateLimit: false, ...merged.tools?.guardrails } },
        subsystems: { ...merged.subsystems, audit: { replay: true, ...merged.subsystems?.audit } },
      },
      { db: opened.at(-1) },
    )
    engines.push(engine)
    engine.tools.registerAdditionalTools(tools)
    return engine
  }

  try {
    if (sql) await db.script(sql)
    const engine = await another()
    await engine.migrate()
    const execute = (subject, tool, args = {}, options = {}) =>
      engine.tools.executor.execute(tool, args, { subject, ...options })
    return {
      engine,
      db,
      dir,
      another,
      close,
      execute,
      /** Rows as text. */
      sql: (text: string, values: any[] = []) => db.query<any>(text, values),
      /** The JSON of a host call's result: a refusal is `{ error }`. */
      call: async (subject, tool, args = {}, options = {}) =>
        bodyOf(await execute(subject, tool, args, options)),
      /** The server's address on loopback. */
      listen: () => (listening ??= engine.app.listen({ port: 0, host: '127.0.0.1' })),
    }
  } catch (error) {
    await close()
    throw error
  }
}
