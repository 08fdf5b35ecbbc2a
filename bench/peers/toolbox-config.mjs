import { COLUMNS } from './data.mjs'

const UPDATE = `
  WITH old AS (SELECT * FROM ticket WHERE id = $1 AND region = $2 FOR NO KEY UPDATE),
  new AS (UPDATE ticket t SET title = $3 FROM old WHERE t.id = old.id RETURNING t.*),
  events AS (INSERT INTO peer_audit (actor_id, action, object, object_id, before, after, meta)
    SELECT 'rep', 'update', 'ticket', new.id::text, to_jsonb(old), to_jsonb(new), NULL FROM old, new
    UNION ALL SELECT 'rep', 'mcp.tool.update', 'ticket', id::text, NULL, NULL, jsonb_build_object('title', $3::text) FROM new)
  SELECT ${COLUMNS} FROM new`

function tool(name, statement, parameters) {
  return {
    kind: 'tool',
    name,
    type: 'postgres-sql',
    source: 'db',
    description: name,
    statement,
    parameters: Object.entries(parameters).map(([key, type]) => ({ name: key, type, description: key })),
  }
}

/** YAML documents, written in YAML's JSON form. */
export function toolboxConfig(databaseUrl) {
  const { hostname: host, port, pathname, username: user, password } = new URL(databaseUrl)
  const queryParams = { pool_max_conns: '10', sslmode: 'disable' }
  const documents = [
    {
      kind: 'source',
      name: 'db',
      type: 'postgres',
      host,
      port: port || '5432',
      database: pathname.slice(1),
      user,
      password: password || 'unused',
      queryParams,
    },
    tool('get', `SELECT ${COLUMNS} FROM ticket WHERE id = $1 AND region = $2`, {
      id: 'integer',
      region: 'string',
    }),
    tool('search', `SELECT ${COLUMNS} FROM ticket WHERE queue = $1 AND region = $2 ORDER BY id LIMIT 50`, {
      queue: 'integer',
      region: 'string',
    }),
    tool('update', UPDATE, { id: 'integer', region: 'string', title: 'string' }),
  ]
  return documents.map((document) => JSON.stringify(document)).join('\n---\n')
}
