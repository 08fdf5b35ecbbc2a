import { afterAll, beforeAll, expect, test } from 'vitest'
import { admin, startIntrospected } from '../catalog/support.ts'
import { bodyOf } from '../support/engine.ts'

let app
beforeAll(async () => {
  app = await startIntrospected(`
    CREATE TABLE tag (id integer PRIMARY KEY, name text UNIQUE);
    CREATE TABLE synonym (
      one text REFERENCES tag (name) ON UPDATE CASCADE ON DELETE SET NULL,
      other text REFERENCES tag (name) ON UPDATE SET NULL ON DELETE SET NULL);
    CREATE RULE told AS ON UPDATE TO synonym DO ALSO NOTIFY synonyms;
    INSERT INTO tag VALUES (1, 'a'), (2, 'b');
    INSERT INTO synonym VALUES ('a', 'b'), ('a', 'b'), ('b', 'a'), ('a', 'a'), ('a', NULL);

    CREATE TABLE staff (id integer PRIMARY KEY, code text UNIQUE, boss text REFERENCES staff (code) ON UPDATE CASCADE);
    CREATE TABLE watched (id integer PRIMARY KEY, code text UNIQUE, boss text REFERENCES watched (code) ON UPDATE SET NULL);
    CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER watch AFTER UPDATE ON watched FOR EACH ROW EXECUTE FUNCTION watch();
    INSERT INTO staff VALUES (1, 'a', 'a'), (2, 'b', 'a'); INSERT INTO watched TABLE staff;

    CREATE TABLE desk (id integer PRIMARY KEY); INSERT INTO desk VALUES (0), (1);
    CREATE TABLE seat (id integer PRIMARY KEY, desk_id integer UNIQUE DEFAULT 0 REFERENCES desk ON DELETE SET DEFAULT);
    INSERT INTO seat VALUES (1, 0), (2, 1)`)
})
afterAll(() => app.close())

const TABLES = ['tag', 'synonym', 'staff', 'watched', 'desk', 'seat']
const dump = () =>
  app.sql(
    `${TABLES.map((name) => `SELECT '${name}' || t::text FROM ${name} t`).join(' UNION ALL ')} ORDER BY 1`,
  )

async function run(tool, args) {
  const result = await app.engine.tools.executor.execute(tool, args, { subject: admin })
  expect(result.isError, result.content[0].text).toBeFalsy()
  return result
}

const update = (object, id, changes) => ({ op: 'update', object, id, changes })
const remove = (object, id) => ({ op: 'delete', object, id })

test.each([
  ['rows with no key follow a new name', [update('tag', 1, { name: 'c' })]],
  [
    'rows with no key follow two new names',
    [update('tag', 1, { name: 'c' }), update('tag', 2, { name: 'a' })],
  ],
  [
    'rows with no key lose two links in turn',
    [remove('tag', 1), update('staff', 2, { boss: 'b' }), remove('tag', 2)],
  ],
  ['a row follows itself', [update('staff', 1, { code: 'c' })]],
  ['a row with a trigger loses its link to itself', [update('watched', 1, { code: 'c' })]],
  ['a default takes the unique value of a deleted row', [remove('seat', 1), remove('desk', 1)]],
])('%s: undone, redone and undone again', async (_, operations) => {
  const before = await dump()
  let { callId } = await run('batch_records', { operations })
  for (const state of [before, await dump(), before]) {
    ;({ callId } = await run('undo_changes', { call_id: callId }))
    expect(await dump()).toEqual(state)
  }
})

test.each([
  ['staff', 'c'],
  ['watched', null],
])('a row of %s that its own cascade reaches has changes that join up', async (object, boss) => {
  const result = await run('update_record', { object, id: 1, changes: { code: 'c' } })
  expect(bodyOf(result)).toEqual({ id: 1, code: 'c', boss })
  const { rows } = await app.engine.audit.query({ callId: result.callId, object, objectId: '1' })
  expect(rows.map(({ before, after }) => [before.code, before.boss, after.code, after.boss])).toEqual([
    ['c', 'a', 'c', boss],
    ['a', 'a', 'c', 'a'],
  ])
  await run('undo_changes', { call_id: result.callId })
})

test('an undo does not cut loose a row that was attached to the new value since', async () => {
  const { callId } = await run('update_record', { object: 'watched', id: 2, changes: { code: 'z' } })
  const later = await run('create_record', { object: 'watched', data: { id: 3, boss: 'z' } })
  const before = await dump()
  const { error } = await app.call(admin, 'undo_changes', { call_id: callId })
  expect(error).toMatchObject({ code: 'replay.conflict', conflicts: [{ id: 2, reason: 'referenced' }] })
  expect(await dump()).toEqual(before)
  for (const id of [later.callId, callId]) await run('undo_changes', { call_id: id })
})
