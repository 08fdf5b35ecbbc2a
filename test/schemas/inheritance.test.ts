import { afterAll, beforeAll, expect, test } from 'vitest'
import { admin, startIntrospected } from '../catalog/support.ts'

let app
beforeAll(async () => {
  app = await startIntrospected(`
    CREATE TABLE land (id integer PRIMARY KEY);
    CREATE TABLE city (id integer PRIMARY KEY, name text, land_id integer REFERENCES land ON DELETE CASCADE);
    CREATE TABLE capital (state text, PRIMARY KEY (id)) INHERITS (city);
    CREATE TABLE note (land_id integer REFERENCES land ON DELETE SET NULL);
    CREATE TABLE old_note () INHERITS (note);
    INSERT INTO land VALUES (1); INSERT INTO city VALUES (1, 'Bonn', 1), (3, 'Twin', 1);
    INSERT INTO capital VALUES (2, 'Mainz', 1, 'RP'), (3, 'Twin', 1, 'XX');
    INSERT INTO old_note VALUES (NULL); INSERT INTO note VALUES (1)`)
})
afterAll(() => app.close())

const dump = () =>
  app.sql(`SELECT concat(tableoid::regclass, t) FROM city t UNION ALL SELECT t::text FROM capital t
    UNION ALL SELECT concat(tableoid::regclass, t) FROM note t ORDER BY 1`)

test.each([2, 3])("an inheriting table's row (%i) is not written through its parent", async (id) => {
  const before = await dump()
  for (const [tool, args] of [
    ['delete_record', { object: 'city', id }],
    ['update_record', { object: 'city', id, changes: { name: 'x' } }],
    ['batch_records', { operations: [1, id].map((each) => ({ op: 'delete', object: 'city', id: each })) }],
  ] as const) {
    const { error } = await app.call(admin, tool, args)
    expect(error).toMatchObject({
      code: 'data.readOnly',
      message: expect.stringContaining('inherits from city'),
    })
  }
  expect(await dump()).toEqual(before)
})

test.each([
  ['delete_record', { object: 'city', id: 1 }],
  ['update_record', { object: 'city', id: 1, changes: { name: 'x' } }],
  ['delete_record', { object: 'capital', id: 3 }],
  ['delete_record', { object: 'land', id: 1 }],
])("%s of a table's own row, %j, is undone, redone and undone exactly", async (tool, args) => {
  const run = (name, given) => app.engine.tools.executor.execute(name, given, { subject: admin })
  const before = await dump()
  let { callId } = await run(tool, args)
  const after = await dump()
  expect(after).not.toEqual(before)
  for (const state of [before, after, before]) {
    ;({ callId } = await run('undo_changes', { call_id: callId }))
    expect(await dump()).toEqual(state)
  }
})
