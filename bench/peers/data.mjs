export const TICKETS = 100_000
export const QUEUES = 499

export const SCHEMA = `
  CREATE TABLE ticket (id integer PRIMARY KEY, region text NOT NULL, queue integer NOT NULL, title text NOT NULL,
    amount numeric(10, 2) NOT NULL, internal_note text, created_at timestamptz NOT NULL);
  INSERT INTO ticket SELECT n, (ARRAY['even', 'odd'])[n % 2 + 1], n % ${QUEUES}, 'Printer ' || n || ' is on fire',
    100 + n % 900 + 0.25, 'Seen by shift ' || n % 3, timestamptz '2024-01-01 UTC' + n * interval '61.5 seconds'
    FROM generate_series(1, ${TICKETS}) n;
  CREATE INDEX ON ticket (queue, region, id);
  CREATE TABLE ledger (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ticket_id integer NOT NULL, amount numeric(10, 2));
  CREATE TABLE peer_audit (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ts timestamptz DEFAULT clock_timestamp(),
    actor_id text, action text, object text, object_id text, before jsonb, after jsonb, meta jsonb)`

/** What a caller may see of a ticket. */
export const COLUMNS = 'id, region, queue, title, amount, created_at'
