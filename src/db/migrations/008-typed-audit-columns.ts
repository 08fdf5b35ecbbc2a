import type { Migration } from './migration.ts'

/**
 * SQL that computes an event's typed columns from its sealed fields. `row` is the prefix of its columns.
 * `verify` checks every event against it, so `classify` must agree with it.
 */
export function typedColumnsSql(row: string) {
  const text = `${row}meta::text`
  // JSON operators refuse \u0000 and lone surrogates anywhere in the value, and arguments may hold both. No member
  // that is read here has a \u escape, so every "\u" can become "\n". An escaped backslash before a "u" stays valid.
  const parsable = String.raw`replace(${text}, E'\\u', E'\\n')::json`
  // Most events do not mention a given member, and need not be parsed.
  const member = (name: string) =>
    `(CASE WHEN strpos(${text}, '"${name}":') > 0 THEN ${parsable} ->> '${name}' END)`
  const isCall = `starts_with(${text}, '{"tool"')`
  const ofCall = (value: string) => `CASE WHEN ${isCall} THEN ${value} END`
  return {
    kind: `CASE WHEN ${isCall} THEN 'call' WHEN ${row}action IN ('create', 'update', 'delete') THEN 'row' ELSE 'other' END`,
    // A tool's name has no character that JSON escapes.
    tool: ofCall(`split_part(${text}, '"', 4)`),
    outcome: ofCall(`CASE WHEN ${row}error_code IS NULL THEN 'allowed'
      WHEN ${row}error_code = 'mcp.approval.pending' THEN 'held'
      WHEN ${row}error_code IN ('mcp.policy.denied', 'mcp.rate.limited', 'auth.unauthorized', 'auth.forbidden',
        'auth.insufficientScope', 'data.forbidden', 'tool.notFound', 'tool.refused', 'hook.refused')
        OR ${member('verdicts')}::jsonb @> '[{"verdict":"deny"}]' THEN 'denied'
      ELSE 'failed' END`),
    approval_key: `CASE WHEN length(${member('approvalKey')}) = 64 THEN substring(${member('approvalKey')} FROM '^[0-9a-f]+$') END`,
    repeat_of: ofCall(`${member('repeatOf')}::uuid`),
    undoable: ofCall(`${member('undoable')} IS DISTINCT FROM 'false' AND ${member('jobs')} IS NULL`),
  }
}

const TYPES = {
  kind: 'text COLLATE "C" NOT NULL',
  tool: 'text COLLATE "C"',
  outcome: 'text COLLATE "C"',
  approval_key: 'text COLLATE "C"',
  repeat_of: 'uuid',
  undoable: 'boolean',
}

function eachColumn(row: string, write: (name: string, value: string, type: string) => string): string[] {
  return Object.entries(typedColumnsSql(row)).map(([name, value]) =>
    write(name, value, TYPES[name as keyof typeof TYPES]),
  )
}

export const typedAuditColumns: Migration = (table) => [
  `DROP INDEX ${table('audit')}_search`,
  // Generated columns are filled in one rewrite of the table, where an UPDATE would leave a dead copy of each row.
  `ALTER TABLE ${table('audit')}
    ${eachColumn('', (name, value, type) => `ADD COLUMN ${name} ${type} GENERATED ALWAYS AS (${value}) STORED`).join(',\n    ')}`,
  `ALTER TABLE ${table('audit')} ${eachColumn('', (name) => `ALTER COLUMN ${name} DROP EXPRESSION`).join(', ')}`,
  `CREATE INDEX weavekit_audit_search ON ${table('audit')} USING brin (
    id, ts,
    actor_id text_bloom_ops (n_distinct_per_range = 200),
    subject_id text_bloom_ops (n_distinct_per_range = 400),
    tenant_id text_bloom_ops (n_distinct_per_range = 200),
    action text_bloom_ops (n_distinct_per_range = 50),
    object text_bloom_ops (n_distinct_per_range = 50),
    object_id text_bloom_ops (n_distinct_per_range = 1500, false_positive_rate = 0.05),
    outcome text_bloom_ops (n_distinct_per_range = 16),
    tool text_bloom_ops (n_distinct_per_range = 50)
  ) WITH (pages_per_range = 64, autosummarize = on)`,

  // During a rolling deploy, engines of the previous release still insert events without these columns.
  `CREATE OR REPLACE FUNCTION ${table('audit')}_classify() RETURNS trigger LANGUAGE plpgsql AS $weavekit$
  BEGIN
    ${eachColumn('NEW.', (name, value) => `NEW.${name} := ${value};`).join('\n    ')}
    RETURN NEW;
  END $weavekit$`,
  `CREATE TRIGGER weavekit_audit_classify BEFORE INSERT ON ${table('audit')}
    FOR EACH ROW WHEN (NEW.kind IS NULL) EXECUTE FUNCTION ${table('audit')}_classify()`,

  // Until now, a failed call whose arguments held "verdict": "deny" was counted as denied. So count both again.
  `DELETE FROM ${table('call_counts')} WHERE outcome IN ('denied', 'failed')`,
  `INSERT INTO ${table('call_counts')} (facet, tenant_id, minute, outcome, calls)
    SELECT left(facet, 200), coalesce(tenant_id, ''), date_bin('1 minute', ts, 'epoch'), outcome, count(*)
    FROM ${table('audit')}, unnest(ARRAY['', 'actor ' || actor_id, 'subject ' || subject_id, 'tool ' || tool]) facet
    WHERE outcome IN ('denied', 'failed') AND facet IS NOT NULL AND id <= (SELECT last_id FROM ${table('seal_head')})
    GROUP BY 1, 2, 3, 4`,
]
