import type { Database } from '../../db/database.ts'
import { systemTablesSql } from '../../db/system-tables.ts'
import type { Finding } from './finding.ts'

const SERVER = `
  SELECT current_setting('server_version') AS version, current_database() AS database, quote_ident(current_user) AS role,
    current_setting('transaction_read_only') = 'on' AS "readOnly",
    coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
      has_database_privilege(current_database(), 'CREATE')) AS "mayCreate",
    (SELECT string_agg(c.oid::regclass::text, ', ' ORDER BY c.relname)
     FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
     WHERE n.nspname = $1 AND c.relkind IN ('r', 'p') AND starts_with(c.relname, 'weavekit_') AND NOT (
       has_table_privilege(c.oid, 'SELECT') AND (c.relname = 'weavekit_migrations' OR has_table_privilege(c.oid, 'INSERT')))
    ) AS closed`

export interface ServerReport {
  /** Such as `PostgreSQL 16.2, database shop, role app`. */
  readonly connection: string
  readonly findings: readonly Finding[]
}

/** Whether the engine can keep its own tables in this database. */
export async function examineServer(db: Database): Promise<ServerReport> {
  const [server = {}] = await db.query(SERVER, [db.systemSchema], { unprepared: true })
  const { version, database, role, closed } = server
  const findings: Finding[] = []
  const fail = (message: string, fix: string) =>
    findings.push({ level: 'error', file: 'database', message, fix })
  if (server.readOnly === 't') {
    fail('The connection is read-only, but every call writes to the audit.', 'Connect to the primary server.')
  }
  if (closed) {
    fail(
      `The role ${role} cannot use the engine's own tables.`,
      `GRANT SELECT, INSERT, UPDATE, DELETE ON ${closed} TO ${role};`,
    )
  } else if (server.mayCreate !== 't' && (await systemTablesSql(db)).length > 0) {
    fail(
      `The weavekit_* tables are missing or out of date, and the role ${role} may not create in schema "${db.systemSchema}".`,
      'Have the owner run what `weave migrate --sql` prints, or set systemSchema to a schema of this role.',
    )
  }
  return { connection: `PostgreSQL ${version}, database ${database}, role ${role}`, findings }
}
