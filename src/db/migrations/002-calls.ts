import type { Migration } from './migration.ts'

export const calls: Migration = (table) => [
  // `audience` has the ids and roles that an entry names. `brief` is the entry less its changes, where they are many.
  `CREATE TABLE ${table('approvals')} (
    approval_key text COLLATE "C" PRIMARY KEY,
    revision integer NOT NULL,
    status text NOT NULL,
    tenant_id text,
    run_id text,
    requested_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    audience text[] NOT NULL,
    entry_bytes integer NOT NULL,
    entry json NOT NULL,
    brief json
  )`,
  `CREATE INDEX weavekit_approvals_newest ON ${table('approvals')} (requested_at, approval_key)`,
  `CREATE INDEX weavekit_approvals_status ON ${table('approvals')} (status, requested_at, approval_key)`,
  `CREATE INDEX weavekit_approvals_expiry ON ${table('approvals')} (expires_at)`,
  `CREATE INDEX weavekit_approvals_audience ON ${table('approvals')} USING gin (audience)`,
  `CREATE INDEX weavekit_approvals_tenant ON ${table('approvals')} (tenant_id) WHERE tenant_id IS NOT NULL`,
  `CREATE INDEX weavekit_approvals_run ON ${table('approvals')} (run_id) WHERE run_id IS NOT NULL`,
  `CREATE TABLE ${table('idempotency')} (
    key_hash text COLLATE "C" PRIMARY KEY,
    request_hash text NOT NULL,
    call_id uuid NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    result json
  )`,
  `CREATE INDEX weavekit_idempotency_age ON ${table('idempotency')} (created_at)`,
]
