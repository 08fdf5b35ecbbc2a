import { ANONYMOUS, DEFAULT_SCOPES, holderOf } from '../auth/callers.ts'
import { toPrincipal } from '../auth/principals.ts'
import { buildCatalog } from '../catalog/catalog.ts'
import { migrateObjects } from '../catalog/migrate.ts'
import type { Catalog } from '../catalog/model.ts'
import { readObjectFiles } from '../catalog/object-files.ts'
import { createLog } from '../config/log.ts'
import { resolveSettings } from '../config/settings.ts'
import type { Approval } from '../contract/approval.ts'
import type { Principal } from '../contract/identity.ts'
import { type Problem, throwIfProblems } from '../contract/problems.ts'
import type { Database } from '../db/database.ts'
import { openDatabase } from '../db/open.ts'
import { type Engine, startEngine } from '../engine.ts'
import { suggestName } from '../util/suggest-name.ts'
import { createCaller, type TestCall, type TestCaller } from './caller.ts'
import { type TestEngineOptions, type TestRows, testConfig } from './config.ts'

export interface TestEngine extends Pick<Database, 'query'> {
  readonly engine: Engine
  /** A caller that behaves as if it held a key for this principal. */
  as(subject: Principal): TestCaller
  readonly anonymous: TestCaller
  approve(held: TestCall): Promise<Approval>
  reject(held: TestCall, reason?: string): Promise<Approval>
  /** Inserts rows directly, bypassing grants, hooks and the audit. */
  insert(rows: TestRows): Promise<void>
  close(): Promise<void>
}

const APPROVER = 'test-approver'

/** A real engine on a PostgreSQL in memory. */
export async function createTestEngine(options: TestEngineOptions = {}): Promise<TestEngine> {
  const config = await testConfig(options)
  const problems: Problem[] = []
  const settings = resolveSettings(config, problems)
  const files = await readObjectFiles(settings.schemaDir, problems)
  throwIfProblems(problems)

  const db = await openDatabase(settings, createLog(settings.log))
  try {
    if (options.sql) await db.script(options.sql)
    await migrateObjects(db, files)
    const catalog = await buildCatalog(db, files, problems)
    await insert(db, catalog, options.rows ?? {})
    const engine = await startEngine(config, { db })
    if (options.tools) engine.tools.registerAdditionalTools(options.tools)
    return wrap(engine, db, catalog)
  } catch (error) {
    await db.close()
    throw error
  }
}

function wrap(engine: Engine, db: Database, catalog: Catalog): TestEngine {
  const { approvals } = engine.tools.executor
  return {
    engine,
    as: (subject) =>
      createCaller(
        engine,
        catalog,
        holderOf(toPrincipal(subject), { type: 'key', scopes: subject.scopes ?? DEFAULT_SCOPES }),
      ),
    anonymous: createCaller(engine, catalog, ANONYMOUS),
    approve: async (held) => approvals.approve(keyOf(held), APPROVER),
    reject: async (held, reason) => approvals.reject(keyOf(held), APPROVER, reason),
    insert: (rows) => insert(db, catalog, rows),
    query: (sql, values) => db.query(sql, values),
    async close() {
      await engine.close()
      await db.close()
    },
  }
}

function keyOf({ verdict, error }: TestCall): string {
  if (!error?.approvalKey) throw new Error(`This call is not held: its verdict is "${verdict}".`)
  return error.approvalKey
}

async function insert(db: Database, { objects }: Catalog, rowsByObject: TestRows): Promise<void> {
  for (const [name, rows] of Object.entries(rowsByObject)) {
    const { table, fields } = find(objects, name, 'object')
    for (const row of rows) {
      const given = Object.entries(row).map(([key, value]) => ({
        field: find(fields, key, `field of ${name}`),
        value,
      }))
      const columns = given.map(({ field }) => field.column.sql).join(', ')
      const places = given.map(({ field }, index) => `$${index + 1}::${field.type.sql}`).join(', ')
      const source =
        given.length > 0 ? `(${columns}) OVERRIDING SYSTEM VALUE VALUES (${places})` : 'DEFAULT VALUES'
      await db.query(
        `INSERT INTO ${table.sql} ${source}`,
        given.map(({ field, value }) => (value === null ? null : field.type.encode(value))),
      )
    }
  }
}

function find<T>(known: ReadonlyMap<string, T>, name: string, kind: string): T {
  const found = known.get(name)
  if (!found) throw new Error(`"${name}" is no ${kind}. ${suggestName(name, known.keys())}`)
  return found
}
