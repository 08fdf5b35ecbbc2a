import type { Migration } from './migration.ts'

export const agentRuns: Migration = (table) => [
  `CREATE TABLE ${table('agent_runs')} (
    run_id text COLLATE "C" PRIMARY KEY,
    tenant_id text COLLATE "C",
    subject_id text COLLATE "C" NOT NULL,
    actor_id text COLLATE "C" NOT NULL,
    sight_hash text NOT NULL,
    status text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    goal text,
    summary json NOT NULL
  )`,
  `CREATE INDEX weavekit_agent_runs_newest ON ${table('agent_runs')} (started_at, run_id)`,
  `CREATE INDEX weavekit_agent_runs_subject ON ${table('agent_runs')} (subject_id, started_at, run_id)`,
  // A row for each node, so that saving a step costs the same however long the run is.
  `CREATE TABLE ${table('agent_nodes')} (
    run_id text COLLATE "C" NOT NULL REFERENCES ${table('agent_runs')} ON DELETE CASCADE,
    position integer NOT NULL,
    node json NOT NULL,
    PRIMARY KEY (run_id, position)
  )`,
]
