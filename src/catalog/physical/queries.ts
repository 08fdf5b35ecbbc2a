import type { Queryable } from '../../db/database.ts'

// Each query reads all tables at once, and Node joins the results. There is never a query per table.

export interface RelationRow {
  readonly oid: number
  readonly schema: string
  readonly name: string
  readonly kind: 'r' | 'p' | 'v' | 'm' | 'f'
  /** The partitioned table at the top, for a partition. */
  readonly root: number | null
  readonly parent: number | null
  readonly visible: boolean
  readonly fromExtension: boolean
  /** False for a materialized view that has never been refreshed. */
  readonly populated: boolean
  /**
   * The role may select from the whole table. Column privileges are not enough, as the engine selects every
   * column.
   */
  readonly readable: boolean
  readonly inherited: boolean
  readonly rowSecurity: boolean
  readonly comment: string | null
}

export interface ForeignKeyRow {
  readonly name: string
  readonly child: number
  readonly columns: number[]
  readonly parent: number
  readonly parentColumns: number[]
  readonly onDelete: ActionCode
  readonly onUpdate: ActionCode
}

export type ActionCode = 'a' | 'r' | 'c' | 'n' | 'd'

export interface Overview {
  readonly relations: RelationRow[]
  readonly foreignKeys: ForeignKeyRow[]
  readonly schemas: { readonly name: string; readonly current: boolean | null }[]
}

export interface ColumnRow {
  readonly relation: number
  readonly number: number
  readonly name: string
  readonly type: number
  readonly modifier: number
  readonly typeSql: string
  readonly notNull: boolean
  readonly identity: '' | 'a' | 'd'
  readonly generated: boolean
  readonly expression: string | null
  readonly comment: string | null
}

export interface TypeRow {
  readonly oid: number
  readonly sql: string
  readonly isEnum: boolean
  readonly isText: boolean
  readonly mayHoldKeys: boolean
  /** A domain's base type. */
  readonly base: number | null
  readonly modifier: number
  readonly notNull: boolean
  readonly defaultSql: string | null
  readonly element: number | null
  readonly delimiter: string
  readonly ordered: boolean
  readonly offPath: string | null
}

interface IndexRow {
  readonly relation: number
  readonly name: string
  readonly columns: number[]
  readonly primary: boolean
  readonly exclusive: boolean
  readonly unique: boolean
  /** The parse trees of its expressions and predicate. */
  readonly trees: string
}

export interface Details {
  readonly columns: ColumnRow[]
  readonly types: TypeRow[]
  readonly labels: { readonly type: number; readonly labels: string[] }[]
  readonly indexes: IndexRow[]
  readonly constraints: { readonly relation: number; readonly name: string; readonly columns: number[] }[]
  readonly partitionKeys: { readonly relation: number; readonly columns: number[]; readonly trees: string }[]
  readonly triggers: { readonly relation: number; readonly after: boolean; readonly rule: boolean }[]
}

const OVERVIEW: Record<keyof Overview, string> = {
  relations: `
    SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind AS kind,
      CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::oid::int8 END AS root, i.inhparent::int8 AS parent,
      pg_table_is_visible(c.oid) AS visible, c.relkind <> 'p' AND c.relhassubclass AS inherited,
      c.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e') AS "fromExtension",
      c.relispopulated AS populated,
      has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS readable,
      c.relrowsecurity AND row_security_active(c.oid) AS "rowSecurity", d.description AS comment
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_inherits i ON i.inhrelid = c.oid AND c.relispartition
    LEFT JOIN pg_description d ON d.objoid = c.oid AND d.classoid = 'pg_class'::regclass AND d.objsubid = 0
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    ORDER BY n.nspname, c.relname`,
  foreignKeys: `
    SELECT conname AS name, conrelid::int8 AS child, conkey AS columns, confrelid::int8 AS parent,
      confkey AS "parentColumns", confdeltype AS "onDelete", confupdtype AS "onUpdate"
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY conname, conrelid`,
  schemas: 'SELECT nspname AS name, nspname = current_schema() AS current FROM pg_namespace',
}

const CHOSEN = '(SELECT unnest($1::oid[]))'

const operandsOf = (operator: string) =>
  `SELECT oprleft FROM pg_operator WHERE oprname = '${operator}' AND oprright = oprleft`

const DETAILS: Record<keyof Details, string> = {
  columns: `
    SELECT a.attrelid::int8 AS relation, a.attnum AS number, a.attname AS name, a.atttypid::int8 AS type,
      a.atttypmod AS modifier, format_type(a.atttypid, a.atttypmod) AS "typeSql", a.attnotnull AS "notNull",
      a.attidentity AS identity, a.attgenerated <> '' AS generated,
      pg_get_expr(e.adbin, e.adrelid) AS expression, d.description AS comment
    FROM pg_attribute a
    LEFT JOIN pg_attrdef e ON e.adrelid = a.attrelid AND e.adnum = a.attnum
    LEFT JOIN pg_description d ON d.objoid = a.attrelid AND d.classoid = 'pg_class'::regclass AND d.objsubid = a.attnum
    WHERE a.attrelid IN ${CHOSEN} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum`,
  types: `
    WITH RECURSIVE used(oid) AS (
      SELECT atttypid FROM pg_attribute WHERE attrelid IN ${CHOSEN} AND attnum > 0
      UNION SELECT greatest(t.typbasetype, CASE WHEN t.typtype <> 'd' THEN t.typelem END) FROM pg_type t JOIN used USING (oid))
    SELECT t.oid::int8, format_type(t.oid, -1) AS sql, t.typtype = 'e' AS "isEnum", t.typcategory = 'S' AS "isText",
      t.typtype = 'c' OR t.typname = 'hstore' AS "mayHoldKeys",
      nullif(t.typbasetype, 0)::int8 AS base, t.typtypmod AS modifier, t.typnotnull AS "notNull",
      t.typdefault AS "defaultSql", e.oid::int8 AS element, t.typdelim AS delimiter,
      t.typtype IN ('r', 'm') OR t.oid = 'cidr'::regtype OR t.oid IN (
        SELECT opcintype FROM pg_opclass c JOIN pg_am m ON m.oid = c.opcmethod WHERE amname = 'btree' AND opcdefault
        INTERSECT ${operandsOf('<')}) AS ordered,
      CASE WHEN t.oid IN (${operandsOf('=')} AND NOT pg_operator_is_visible(oid))
        THEN t.typnamespace::regnamespace::text END AS "offPath"
    FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid
    WHERE t.oid = ANY (ARRAY(SELECT oid FROM used))`,
  labels:
    'SELECT enumtypid::int8 AS type, array_agg(enumlabel ORDER BY enumsortorder) AS labels FROM pg_enum GROUP BY 1',
  indexes: `
    SELECT i.indrelid::int8 AS relation, c.relname AS name, (i.indkey::int2[])[:i.indnkeyatts - 1] AS columns,
      i.indisprimary AS primary, i.indisunique OR i.indisexclusion AS exclusive,
      i.indisunique AND i.indisvalid AND i.indpred IS NULL AS unique, concat(i.indexprs, i.indpred) AS trees
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid WHERE i.indrelid IN ${CHOSEN} ORDER BY c.relname`,
  constraints: `
    SELECT conrelid::int8 AS relation, conname AS name, coalesce(conkey, '{}') AS columns
    FROM pg_constraint WHERE conrelid IN ${CHOSEN}`,
  partitionKeys: `
    SELECT partrelid::int8 AS relation, partattrs::int2[] AS columns, concat(partexprs) AS trees
    FROM pg_partitioned_table WHERE partrelid IN ${CHOSEN}`,
  // Bit 2 of tgtype is BEFORE, and bit 64 INSTEAD OF. A rule's action may run after the write, too.
  triggers: `
    SELECT tgrelid::int8 AS relation, tgtype & 66 = 0 AS after, false AS rule
    FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgrelid IN ${CHOSEN}
    UNION SELECT ev_class::int8, true, true FROM pg_rewrite WHERE ev_type <> '1' AND ev_class IN ${CHOSEN}`,
}

/** Runs several queries as one statement, so that they share a snapshot and a round trip. */
async function queryAll<Result>(
  db: Queryable,
  queries: Record<keyof Result, string>,
  values: readonly string[],
): Promise<Result> {
  const parts = Object.entries<string>(queries).map(
    ([name, sql]) => `'${name}', (SELECT coalesce(json_agg(q), '[]') FROM (${sql}) q)`,
  )
  const sql = `SELECT json_build_object(${parts.join(', ')})::text AS result`
  const [row] = await db.query<{ result: string }>(sql, values, { unprepared: true })
  return JSON.parse(row?.result ?? '{}') as Result
}

export function queryOverview(db: Queryable): Promise<Overview> {
  return queryAll<Overview>(db, OVERVIEW, [])
}

export function queryDetails(db: Queryable, relations: readonly RelationRow[]): Promise<Details> {
  return queryAll<Details>(db, DETAILS, [`{${relations.map(({ oid }) => oid).join(',')}}`])
}
