import type { Migration } from './migration.ts'

export const sessions: Migration = (table) => [
  // Only the browser has a session's token. The credential is encrypted with a key derived from it.
  `CREATE TABLE ${table('sessions')} (
    token_hash text COLLATE "C" PRIMARY KEY,
    kind text NOT NULL,
    sealed_credential text NOT NULL,
    expires_at timestamptz NOT NULL
  )`,
  `CREATE INDEX weavekit_sessions_expiry ON ${table('sessions')} (expires_at)`,
]
