import type { Queryable } from '../../db/database.ts'
import { arrayText } from '../../db/sql.ts'
import type { Catalog, DataObject, Table } from '../model.ts'
import type { Finding } from './finding.ts'

type Privilege = 'SELECT' | 'INSERT' | 'UPDATE' | 'DELETE'

interface Access {
  readonly label: string
  readonly role: string
  /** Schemas, of the table or of its columns' types, on which the role lacks USAGE. */
  readonly schemas: string[]
  readonly populated: boolean
  readonly held: Privilege[]
  /** Sequences that the table's defaults need and the role may not use. */
  readonly sequences: string[]
}

const ACCESS = `
  SELECT json_build_object(
    'label', n.nspname || '.' || c.relname, 'role', quote_ident(current_user), 'populated', c.relispopulated,
    'schemas', ARRAY(
      SELECT used::regnamespace::text FROM (
        SELECT n.oid UNION SELECT t.typnamespace FROM pg_attribute a JOIN pg_type own ON own.oid = a.atttypid
        JOIN pg_type t ON t.oid = coalesce(nullif(own.typbasetype, 0), own.oid) WHERE a.attrelid = c.oid) schemas (used)
      WHERE NOT has_schema_privilege(used, 'USAGE')),
    'held', ARRAY(
      SELECT p FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p
      WHERE CASE WHEN p IN ('SELECT', 'DELETE') THEN has_table_privilege(c.oid, p) ELSE has_any_column_privilege(c.oid, p) END),
    'sequences', ARRAY(
      SELECT s.seqrelid::regclass::text FROM pg_attrdef a
      JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = a.oid
      JOIN pg_sequence s ON d.refclassid = 'pg_class'::regclass AND s.seqrelid = d.refobjid
      WHERE a.adrelid = c.oid AND NOT has_sequence_privilege(s.seqrelid, 'USAGE, UPDATE')))::text AS access
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname || '.' || c.relname IN (SELECT unnest($1::text[]))`

/** Privileges that the objects' grants need and the engine's database role lacks. */
export async function findMissingPrivileges(db: Queryable, { tables, objects }: Catalog): Promise<Finding[]> {
  const rows = await db.query<{ access: string }>(ACCESS, [arrayText([...tables.keys()])], {
    unprepared: true,
  })
  const byLabel = new Map(
    rows.map((row) => JSON.parse(row.access) as Access).map((each) => [each.label, each]),
  )
  return [...objects.values()].flatMap((object) =>
    [...needsOf(object)].flatMap(([table, needed]) => {
      const access = byLabel.get(table.label)
      return access ? check(table, needed, access).map((found) => ({ ...found, file: object.file })) : []
    }),
  )
}

function needsOf({ table, grants }: DataObject): Map<Table, Privilege[]> {
  const granted = (operation: 'create' | 'update' | 'delete') => grants.some((grant) => grant[operation])
  const own: Privilege[] = ['SELECT']
  if (granted('create')) own.push('INSERT')
  // Locking a row, as a delete does first, takes UPDATE too.
  if (granted('update') || granted('delete')) own.push('UPDATE')
  if (granted('delete')) own.push('DELETE')
  const needs = new Map([[table, own]])
  if (!granted('delete')) return needs
  for (const parent of needs.keys()) {
    for (const { child, onDelete } of parent.referencedBy) {
      if (onDelete !== 'no action' && onDelete !== 'restrict' && !needs.has(child))
        needs.set(child, ['SELECT', 'UPDATE'])
    }
  }
  return needs
}

function check(table: Table, needed: readonly Privilege[], access: Access): Omit<Finding, 'file'>[] {
  const { role, schemas, held, sequences, populated } = access
  const lacking = needed.filter((privilege) => !held.includes(privilege))
  const grants = [
    ...schemas.map((schema) => `USAGE ON SCHEMA ${schema}`),
    ...(lacking.length > 0 ? [`${lacking.join(', ')} ON ${table.sql}`] : []),
    ...(needed.includes('INSERT') ? sequences.map((sequence) => `USAGE ON SEQUENCE ${sequence}`) : []),
  ]
  const found = grants.map((grant) => ({
    message: `The role ${role} lacks ${grant}.`,
    fix: `GRANT ${grant} TO ${role};`,
  }))
  if (!populated) {
    found.push({
      message: `${table.label} holds no data yet.`,
      fix: `REFRESH MATERIALIZED VIEW ${table.sql};`,
    })
  }
  return found.map((each) => ({ level: 'error', ...each }))
}
