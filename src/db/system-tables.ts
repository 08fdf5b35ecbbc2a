import { EngineError } from '../contract/errors.ts'
import type { Database, Queryable } from './database.ts'
import { sqlErrorOf } from './failures.ts'
import { MIGRATIONS } from './migrations/index.ts'
import { quoteName, quoteText } from './sql.ts'

/** Brings the `weavekit_*` tables up to date. Runs no DDL, and takes no lock, when they are. */
export async function ensureSystemTables(db: Database): Promise<void> {
  try {
    if ((await systemTablesSql(db)).length === 0) return
    await db.transaction(
      async (tx) => {
        await tx.query('SELECT pg_advisory_xact_lock(hashtextextended($1, 0))', [db.table('migrations')])
        for (const sql of await pendingSql(db, tx)) await tx.query(sql, [], { unprepared: true })
      },
      { isolation: 'read committed', unlimited: true },
    )
  } catch (cause) {
    const refusal = sqlErrorOf(cause)
    if (!refusal) throw cause
    const advice =
      refusal.code === '42501'
        ? ' Have the owner of the database run what `weave migrate --sql` prints and grant this role the tables, or set systemSchema to a schema that this role may create in.'
        : ''
    throw new EngineError('engine.unavailable', {
      message: `Cannot set up the weavekit_* tables in schema ${quoteName(db.systemSchema)}: ${refusal.message}.${advice}`,
      cause,
    })
  }
}

/** The statements that are still to run, in order and without semicolons. */
export function systemTablesSql(db: Database): Promise<string[]> {
  return pendingSql(db, db)
}

async function pendingSql(db: Database, reader: Queryable): Promise<string[]> {
  const ledger = db.table('migrations')
  // Query the catalog directly: to_regclass may answer from a cache filled before we took the lock.
  const [found] = await reader.query(
    `SELECT c.oid AS ledger FROM pg_catalog.pg_namespace n
     LEFT JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = 'weavekit_migrations'
     WHERE n.nspname = $1`,
    [db.systemSchema],
    { unprepared: true },
  )
  const applied = found?.ledger
    ? await reader.query(`SELECT version FROM ${ledger}`, [], { unprepared: true })
    : []
  const versions = new Set(applied.map((row) => Number(row.version)))
  refuseNewer(Math.max(0, ...versions))

  const steps = MIGRATIONS.filter(({ version }) => !versions.has(version)).flatMap(
    ({ version, statements }) => [
      ...statements((name) => db.table(name)),
      `INSERT INTO ${ledger} (version) VALUES (${version})`,
    ],
  )
  if (steps.length === 0) return []
  if (!found?.ledger) {
    steps.unshift(
      `CREATE TABLE ${ledger} (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`,
    )
  }
  if (!found) steps.unshift(`CREATE SCHEMA ${quoteName(db.systemSchema)}`)
  return [...steps, revokeDefaultGrantsSql(db.systemSchema, steps)]
}

function refuseNewer(version: number): void {
  const known = MIGRATIONS.at(-1)?.version ?? 0
  if (version <= known) return
  throw new EngineError('engine.unavailable', {
    message: `The weavekit_* tables are at version ${version}, from a newer release of toolweave; this one knows up to ${known}. Upgrade toolweave.`,
  })
}

/**
 * On hosted services, default privileges grant every new table to the roles behind the public API. This revokes those
 * grants on our new tables and their sequences. Grants that a DBA made on existing tables stay.
 */
function revokeDefaultGrantsSql(schema: string, statements: readonly string[]): string {
  const names = statements.flatMap(
    (sql) => /^\s*CREATE (?:UNLOGGED )?TABLE .*?\.(weavekit_\w+)/.exec(sql)?.[1] ?? [],
  )
  return `DO $weavekit$
DECLARE granted record;
BEGIN
  FOR granted IN
    WITH created AS (
      SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
      WHERE n.nspname = ${quoteText(schema)} AND c.relname = ANY ('{${names.join(',')}}'))
    SELECT DISTINCT c.oid::regclass AS relation, a.grantee
    FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
    WHERE a.grantee <> c.relowner AND (c.oid IN (TABLE created) OR c.relkind = 'S' AND c.oid IN (
      SELECT objid FROM pg_catalog.pg_depend WHERE classid = 'pg_class'::regclass AND refobjid IN (TABLE created)))
  LOOP
    EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', granted.relation,
      CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END);
  END LOOP;
END $weavekit$`
}
