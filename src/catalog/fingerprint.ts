import type { Queryable } from '../db/database.ts'
import { arrayText } from '../db/sql.ts'
import type { Catalog } from './model.ts'

// Tables are found by name, so that one which appears, or is dropped and made again, counts as a change.
// A foreign key that points at a table puts an internal trigger on it, and so shows among its triggers.
const FINGERPRINT = `
  WITH named AS MATERIALIZED (
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname || '.' || c.relname IN (SELECT unnest($1::text[]))
  ), watched AS MATERIALIZED (
    SELECT oid FROM named
    UNION SELECT inhrelid FROM pg_inherits WHERE coalesce(pg_partition_root(inhrelid), inhparent) IN (TABLE named)
  )
  SELECT concat(count(*), ':', sum(hashtextextended(fact, 0))) AS fingerprint FROM (
    SELECT concat_ws(' ', oid, relname, relkind, relrowsecurity, relforcerowsecurity)
      FROM pg_class WHERE oid IN (TABLE watched)
    UNION ALL SELECT concat_ws(' ', attrelid, attnum, attname, atttypid, atttypmod, attnotnull, atthasdef, attidentity, attgenerated)
      FROM pg_attribute WHERE attrelid IN (TABLE watched) AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT concat_ws(' ', oid, conname) FROM pg_constraint WHERE conrelid IN (TABLE watched)
    UNION ALL SELECT concat_ws(' ', indexrelid, indisvalid) FROM pg_index WHERE indisunique AND indrelid IN (TABLE watched)
    UNION ALL SELECT concat_ws(' ', oid, tgtype, tgenabled) FROM pg_trigger WHERE tgrelid IN (TABLE watched)
    UNION ALL SELECT oid::text FROM pg_rewrite WHERE ev_class IN (TABLE watched)
    UNION ALL SELECT concat_ws(' ', oid, enumlabel) FROM pg_enum
  ) facts (fact)`

/** A short text that changes when the columns, keys, triggers or enum labels behind the catalog do. */
export async function schemaFingerprint(db: Queryable, catalog: Catalog): Promise<string> {
  const [row] = await db.query(FINGERPRINT, [arrayText([...catalog.tables.keys()])], { unprepared: true })
  return row?.fingerprint ?? ''
}
