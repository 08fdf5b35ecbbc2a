import type { Migration } from './migration.ts'

export const apiKeys: Migration = (table) => [
  `CREATE TABLE ${table('api_keys')} (
    id uuid PRIMARY KEY,
    secret_hash text COLLATE "C" NOT NULL UNIQUE,
    name text NOT NULL,
    tenant_id text,
    principal json NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz,
    revoked_at timestamptz
  )`,
]
