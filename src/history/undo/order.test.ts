import { beforeAll, expect, test } from 'vitest'
import { catalogOf } from '../../../test/support/catalog.ts'
import { reversalOrder } from './order.ts'

let catalog
beforeAll(async () => {
  catalog = await catalogOf({
    sql: `CREATE TABLE team (id int PRIMARY KEY, name text UNIQUE, note text, lead_id int);
      CREATE TABLE member (id int PRIMARY KEY, team_id int NOT NULL REFERENCES team ON DELETE CASCADE);
      ALTER TABLE team ADD FOREIGN KEY (lead_id) REFERENCES member;
      CREATE TABLE task (id int PRIMARY KEY, team_id int REFERENCES team ON DELETE CASCADE)`,
    objects: ['team', 'member', 'task'].map((name) => ({
      name,
      fields: [{ name: 'id', type: 'integer', primary: true }],
    })),
  })
})

function change(operation, name, before, after, more = {}): any {
  const object = catalog.objects.get(name)
  return {
    operation,
    object,
    table: object.table,
    before,
    after,
    written: Object.keys(after ?? {}),
    cause: 'caller',
    ...more,
  }
}
const create = (name, id) => change('create', name, null, { id })
const remove = (name, row, more = {}) => change('delete', name, row, null, more)
const set = (id, column, from, to) => change('update', 'team', { id, [column]: from }, { id, [column]: to })

/** Each statement of the undo, as what it reverses. */
const statements = (changes) =>
  reversalOrder(changes).map(
    (batch) =>
      `${batch[0].operation} ${batch[0].object!.name} ${batch
        .map((it) => (it.before ?? it.after)!.id)
        .sort()
        .join()}`,
  )

test('new rows go a table at a time, children first', () => {
  const changes = [create('team', '1'), create('task', '1'), create('team', '2'), create('task', '2')]
  expect(statements(changes)).toEqual(['create task 1,2', 'create team 1,2'])
})

test('deleted rows come back a table at a time, parents first', () => {
  const changes = [remove('task', { id: '1' }), remove('team', { id: '1' }), remove('task', { id: '2' })]
  expect(statements(changes)).toEqual(['delete team 1', 'delete task 1,2'])
})

test('tables that refer to each other come back without the nullable link, which follows', () => {
  const team = remove('team', { id: '1', lead_id: '7' })
  const changes = [team, remove('member', { id: '7', team_id: '1' }, { cause: 'cascade', causedBy: team })]
  expect(statements(changes)).toEqual(['delete team 1', 'delete member 7', 'update team 1'])
  const [[unlinked], , [link]] = reversalOrder(changes)
  expect([unlinked.before!.lead_id, link.before!.lead_id]).toEqual([null, '7'])
})

test('a key that was deleted and used again is freed first', () => {
  expect(statements([remove('team', { id: '1' }), create('team', '1')])).toEqual([
    'create team 1',
    'delete team 1',
  ])
})

test("a row's updates fold into one, unless someone else wrote in between", () => {
  const images = (changes) => reversalOrder(changes).map(([{ before, after }]) => [before!.note, after!.note])
  expect(images([set('1', 'note', 'a', 'b'), set('1', 'note', 'b', 'c')])).toEqual([['a', 'c']])
  expect(images([set('1', 'note', 'a', 'b'), set('1', 'note', 'x', 'c')])).toEqual([
    ['x', 'c'],
    ['a', 'b'],
  ])
})

test('updates share a statement, except that unique values go back one by one, last first', () => {
  expect(statements([set('1', 'note', 'a', 'b'), set('2', 'note', 'a', 'b')])).toEqual(['update team 1,2'])
  const swap = [set('1', 'name', 'a', 'spare'), set('2', 'name', 'b', 'a'), set('1', 'name', 'spare', 'b')]
  expect(statements(swap)).toEqual(['update team 1', 'update team 2', 'update team 1'])
})

test('an update that changed nothing needs no statement', () => {
  expect(statements([set('1', 'note', 'a', 'a')])).toEqual([])
})
