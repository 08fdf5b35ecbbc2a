import type { Migration } from './migration.ts'

export const evidence: Migration = (table) => [
  // A seal covers the events after the previous seal's `last_id`, up to its own.
  `CREATE TABLE ${table('seals')} (
    number bigint PRIMARY KEY,
    last_id bigint NOT NULL,
    sealed_at timestamptz NOT NULL,
    events integer NOT NULL,
    digest text NOT NULL,
    hash text NOT NULL
  )`,
  // One row: the newest seal and the newest pruning. Whoever holds its lock may extend the chain.
  `CREATE TABLE ${table('seal_head')} (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    number bigint NOT NULL DEFAULT 0,
    last_id bigint NOT NULL DEFAULT 0,
    hash text NOT NULL DEFAULT repeat('0', 64),
    prune_event_id bigint
  )`,
  `INSERT INTO ${table('seal_head')} DEFAULT VALUES`,
  // The hashes of an event's values before and after the redaction whose call is `redacted_by`.
  `CREATE TABLE ${table('redactions')} (
    event_id bigint PRIMARY KEY,
    redacted_by uuid NOT NULL,
    original bytea NOT NULL,
    remainder bytea NOT NULL
  )`,
  `CREATE INDEX weavekit_redactions_by ON ${table('redactions')} (redacted_by)`,
  `CREATE TABLE ${table('undone')} (
    call_id uuid NOT NULL,
    undone_by uuid NOT NULL,
    PRIMARY KEY (call_id, undone_by)
  )`,
  `CREATE INDEX weavekit_undone_by ON ${table('undone')} (undone_by)`,
  // Sealed calls by the minute, so that a chart need not read the events. No tenant is ''.
  // A call is counted under each of its facets: see `countCallsSql`.
  `CREATE TABLE ${table('call_counts')} (
    facet text COLLATE "C" NOT NULL,
    tenant_id text COLLATE "C" NOT NULL,
    minute timestamptz NOT NULL,
    outcome text COLLATE "C" NOT NULL,
    calls bigint NOT NULL,
    PRIMARY KEY (facet, tenant_id, minute, outcome)
  )`,
]
