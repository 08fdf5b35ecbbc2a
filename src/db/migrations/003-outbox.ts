import type { Migration } from './migration.ts'

export const outbox: Migration = (table) => [
  // A claim moves `run_at` to the end of its lease, so a job whose engine died simply falls due again.
  `CREATE TABLE ${table('outbox')} (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    job text COLLATE "C" NOT NULL,
    payload json,
    origin json NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    run_at timestamptz DEFAULT clock_timestamp()
  )`,
  `CREATE INDEX weavekit_outbox_due ON ${table('outbox')} (run_at) WHERE run_at IS NOT NULL`,
  // The columns, and their order, are rate-limiter-flexible's.
  `CREATE TABLE ${table('rate_limits')} (
    key varchar(255) PRIMARY KEY,
    points integer NOT NULL DEFAULT 0,
    expire bigint
  )`,
]
