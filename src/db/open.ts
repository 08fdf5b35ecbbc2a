import type { Settings } from '../contract/config.ts'
import type { Log } from '../contract/log.ts'
import { Connection } from './connection.ts'
import type { Database, Queryable } from './database.ts'
import { outcomeUnknown } from './failures.ts'
import { Pool } from './pool.ts'
import { cannotConnect, clientConfig } from './server-address.ts'
import { PooledTransaction } from './pooled-transaction.ts'
import { quoteName } from './sql.ts'

type DatabaseSettings = Pick<Settings, 'databaseUrl' | 'database' | 'systemSchema' | 'limits'>

interface Backend {
  readonly pool: Pool
  close(): Promise<void>
}

const EMBEDDED_PREFIX = 'pglite:'
const DEFAULT_POOL_SIZE = 10
const SHORTEST_POOL_WAIT_MS = 2_000
const EMBEDDED_UPKEEP_MS = 5 * 60_000

/** Connects to `postgres://…`, `pglite:<folder>` or `pglite:memory`. Fails with a message for the operator. */
export async function openDatabase(settings: DatabaseSettings, log: Log): Promise<Database> {
  const embedded = settings.databaseUrl.startsWith(EMBEDDED_PREFIX)
  const backend = await (embedded ? openEmbedded : openServer)(settings, log)
  const { pool } = backend
  const query: Queryable['query'] = (sql, values, options) =>
    new PooledTransaction(pool).query(sql, values, options)
  let closing: Promise<void> | undefined
  const close = () => (closing ??= backend.close())

  const schema =
    settings.systemSchema ??
    (await findSystemSchema({ query }).catch(async (error: unknown) => {
      await close()
      throw error
    }))
  const tablePrefix = `${quoteName(schema)}.weavekit_`

  return {
    embedded,
    systemSchema: schema,
    table: (name) => tablePrefix + name,
    query,
    script: (sql) => runScript(pool, sql),
    begin: (options = {}) => new PooledTransaction(pool, options),
    async transaction(work, options = {}) {
      const tx = new PooledTransaction(pool, options)
      try {
        const result = await work(tx)
        await tx.commit()
        return result
      } catch (error) {
        await tx.rollback()
        throw error
      }
    },
    close,
  }
}

async function openServer({ databaseUrl, database, limits }: DatabaseSettings, log: Log): Promise<Backend> {
  const config = clientConfig(databaseUrl, database)
  const connect = () => Connection.open(config, limits, false)
  const first = await connect().catch((error: unknown) => {
    throw cannotConnect(databaseUrl, error)
  })
  if (first.localSettings)
    log.debug({}, 'A pooler is in front of the database: no statement is kept prepared')
  const size = database.poolSize ?? DEFAULT_POOL_SIZE
  const waitMs = Math.max(limits.statementTimeoutMs, SHORTEST_POOL_WAIT_MS)
  const pool = new Pool(first, { size, waitMs, connect, log })
  return { pool, close: () => pool.close() }
}

async function openEmbedded({ databaseUrl, limits }: DatabaseSettings, log: Log): Promise<Backend> {
  const { startEmbedded } = await import('./embedded/start.ts')
  const server = await startEmbedded(databaseUrl.slice(EMBEDDED_PREFIX.length))
  const connect = async () => Connection.open(await server.clientConfig(), limits, true)
  const pool = new Pool(await connect(), { size: 1, waitMs: limits.callTimeoutMs, connect, log })
  // PGlite has no background processes, so nothing else would reclaim dead rows or old WAL.
  const upkeep = setInterval(() => {
    for (const sql of ['VACUUM ANALYZE', 'CHECKPOINT']) {
      new PooledTransaction(pool).query(sql).catch((err: unknown) => log.warn({ err }, `${sql} failed`))
    }
  }, EMBEDDED_UPKEEP_MS).unref()
  return {
    pool,
    async close() {
      clearInterval(upkeep)
      await pool.close()
      await server.stop()
    },
  }
}

/** The schema on the search path that already has our tables, or else the one where they would be created. */
async function findSystemSchema(db: Queryable): Promise<string> {
  const [row] = await db.query(
    `SELECT coalesce(
       (SELECT n.nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = pg_catalog.to_regclass('weavekit_migrations')),
       pg_catalog.current_schema()) AS name`,
    [],
    { unprepared: true },
  )
  return row?.name ?? 'public'
}

async function runScript(pool: Pool, sql: string): Promise<void> {
  const connection = await new Promise<Connection>((onConnection, onRefused) =>
    pool.acquire({ onConnection, onRefused }),
  )
  connection.noSocketTimeout = true
  const { lost, error } = await connection.runScript(sql).finally(() => pool.release(connection))
  if (lost) throw outcomeUnknown(lost)
  if (error) throw error
}
