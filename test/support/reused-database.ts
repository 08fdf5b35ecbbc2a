import type { Database } from '../../src/db/database.ts'
import { forgetAllStatements } from '../../src/db/statements.ts'
import { createTestDatabase, type TestDatabase } from './database.ts'

interface OpenDatabase extends TestDatabase {
  readonly db: Database
}

const EMPTY = `
  DO $$ DECLARE name text; BEGIN
    IF EXISTS (SELECT FROM pg_roles WHERE rolname !~ '^(pg_|postgres$)') OR EXISTS (SELECT FROM pg_default_acl) THEN
      RAISE 'Roles and default privileges outlive their schemas.';
    END IF;
    FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)' LOOP
      EXECUTE format('DROP SCHEMA %I CASCADE', name);
    END LOOP;
  END $$;
  CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC; DISCARD TEMP`

let spare: OpenDatabase | undefined

/** An empty, open database. An embedded one takes long to start, so if `reuse` allows, `drop` keeps it for the next. */
export async function openEmptyDatabase(
  open: (url: string) => Promise<Database>,
  reuse: boolean,
): Promise<OpenDatabase> {
  const database = (reuse && takeSpare()) || (await openNew(open))
  const { db } = database
  async function drop() {
    const isKept =
      reuse &&
      db.embedded &&
      (await db.script(EMPTY).then(
        () => !spare,
        () => false,
      ))
    if (!isKept) return database.drop()
    forgetAllStatements()
    spare = database
  }
  return { ...database, drop }
}

function takeSpare() {
  const taken = spare
  spare = undefined
  return taken
}

async function openNew(open: (url: string) => Promise<Database>): Promise<OpenDatabase> {
  const { url, drop } = await createTestDatabase()
  const db = await open(url)
  return { url, db, drop: () => db.close().then(drop) }
}
