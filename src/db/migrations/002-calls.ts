import type { Migration } from './migration.ts'

export const calls: Migration = (table) => [
  `CREATE TABLE ${table('approvals')} (
    approval_key text COLLATE "C" PRIMARY KEY,
    revision integer NOT NULL,
    status text NOT NULL,
    tenant_id text,
    run_id text,
    requested_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    entry json NOT NULL
  )`,
  `CREATE INDEX weavekit_approvals_newest ON ${table('approvals')} (requested_at, approval_key)`,
  `CREATE INDEX weavekit_approvals_status ON ${table('approvals')} (status, requested_at, approval_key)`,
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
