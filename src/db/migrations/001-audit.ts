import type { Migration } from './migration.ts'

export const audit: Migration = (table) => [
  // `meta` is json, since arguments may hold text that jsonb refuses, such as \u0000.
  `CREATE TABLE ${table('audit')} (
    id bigint GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY,
    ts timestamptz NOT NULL DEFAULT clock_timestamp(),
    call_id uuid NOT NULL,
    is_error boolean NOT NULL DEFAULT false,
    actor_type text COLLATE "C" NOT NULL,
    actor_id text COLLATE "C" NOT NULL,
    subject_id text COLLATE "C",
    tenant_id text COLLATE "C",
    run_id text COLLATE "C",
    action text COLLATE "C" NOT NULL,
    object text COLLATE "C",
    object_id text COLLATE "C",
    error_code text COLLATE "C",
    changes jsonb,
    before jsonb,
    after jsonb,
    meta json
  )`,
  `CREATE INDEX weavekit_audit_call ON ${table('audit')} (call_id)`,
  `CREATE INDEX weavekit_audit_run ON ${table('audit')} (run_id, id) WHERE run_id IS NOT NULL`,
  `CREATE INDEX weavekit_audit_row ON ${table('audit')} (object, object_id, id)
    WHERE action IN ('create', 'update', 'delete')`,
  // One block-range index serves every other filter. Autovacuum fills it in later, so an insert does not
  // pay for it as it would for a B-tree on each column. The expressions are `OUTCOME_SQL` and `TOOL_SQL`.
  `CREATE INDEX weavekit_audit_search ON ${table('audit')} USING brin (
    id, ts,
    actor_id text_bloom_ops (n_distinct_per_range = 200),
    subject_id text_bloom_ops (n_distinct_per_range = 400),
    tenant_id text_bloom_ops (n_distinct_per_range = 200),
    action text_bloom_ops (n_distinct_per_range = 50),
    object text_bloom_ops (n_distinct_per_range = 50),
    object_id text_bloom_ops (n_distinct_per_range = 1500, false_positive_rate = 0.05),
    (CASE WHEN error_code IS NULL THEN 'allowed' WHEN error_code = 'mcp.approval.pending' THEN 'held'
      WHEN error_code IN ('mcp.policy.denied', 'mcp.rate.limited', 'auth.unauthorized', 'auth.forbidden',
        'auth.insufficientScope', 'data.forbidden', 'tool.notFound', 'tool.refused', 'hook.refused')
        OR strpos(meta::text, '"verdict":"deny"') > 0 THEN 'denied'
      ELSE 'failed' END) text_bloom_ops (n_distinct_per_range = 16),
    split_part(meta::text, '"', 4) text_bloom_ops (n_distinct_per_range = 50)
  ) WITH (pages_per_range = 64, autosummarize = on)`,
]
