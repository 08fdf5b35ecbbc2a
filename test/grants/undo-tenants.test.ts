import { afterAll, beforeAll, expect, test } from 'vitest'
import { as, startEngine } from '../support/engine.ts'

const id = { name: 'id', type: 'integer', primary: true }
const tenant = { name: 'tenant', type: 'string', tenant: true }
const permissions = { clerk: { read: 'all', create: true, delete: true } }
const clerk = { ...as('cleo', 'clerk'), tenantId: 'north' }

let app
beforeAll(async () => {
  app = await startEngine({
    sql: `CREATE TABLE account (id integer PRIMARY KEY, tenant text);
      CREATE TABLE note (id integer PRIMARY KEY, tenant text, account_id integer REFERENCES account);
      INSERT INTO account VALUES (1, 'north'), (2, 'south');
      INSERT INTO note VALUES (1, 'north', 1), (2, 'north', 2)`,
    objects: [
      { name: 'account', fields: [id, tenant], permissions },
      {
        name: 'note',
        fields: [id, tenant, { name: 'account_id', type: 'relation', target: 'account' }],
        permissions,
      },
    ],
  })
})
afterAll(() => app.close())

test.each([
  ['its own', 1, undefined, 1],
  ['another', 2, 'replay.conflict', 0],
])('an undo that puts a row back under a parent in %s tenant', async (_, note, code, rows) => {
  const { callId } = await app.execute(clerk, 'delete_record', { object: 'note', id: note })
  expect((await app.call(clerk, 'undo_changes', { call_id: callId })).error?.code).toBe(code)
  expect(await app.sql(`SELECT id FROM note WHERE id = ${note}`)).toHaveLength(rows)
})
