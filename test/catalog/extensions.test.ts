import { writeFileSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { onPostgres } from '../support/database.ts'
import { admin, fileOf, readObject, startIntrospected } from './support.ts'

// Supabase installs extensions in a schema of their own, which a new role's search path lacks.
test.runIf(onPostgres)(
  'citext off the search path is paged, filtered, aggregated and scoped without regard to case',
  async () => {
    const app = await startIntrospected(`
    CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions;
    CREATE TABLE slug (name extensions.citext PRIMARY KEY);
    INSERT INTO slug VALUES ('Ab'), ('aC'), ('B'), ('a'), ('c'), ('D');
    CREATE TABLE folder (name extensions.citext PRIMARY KEY, parent extensions.citext REFERENCES folder, owner extensions.citext);
    INSERT INTO folder VALUES ('Top', NULL, 'Ann'), ('Mid', 'TOP', NULL), ('Low', 'mid', NULL), ('Other', NULL, 'Bob')`)
    onTestFinished(app.close)
    const names = []
    let cursor
    do {
      const page = await app.call(admin, 'search_records', { object: 'slug', limit: 2, cursor })
      names.push(...page.rows.map(({ name }) => name))
      cursor = page.nextCursor
    } while (cursor)
    expect(names).toEqual(['a', 'Ab', 'aC', 'B', 'c', 'D'])

    for (const [name, found] of [
      ['AB', ['Ab']],
      [{ in: ['b', 'C'] }, ['B', 'c']],
      [{ gt: 'AC', lte: 'C', ne: 'b' }, ['c']],
      [{ nin: ['A', 'AB', 'AC', 'b', 'C'] }, ['D']],
    ]) {
      const { rows } = await app.call(admin, 'search_records', { object: 'slug', filter: { name } })
      expect(rows.map((row) => row.name)).toEqual(found)
    }
    const measures = ['min', 'max'].map((op) => ({ op, field: 'name' }))
    expect(await app.call(admin, 'aggregate_records', { object: 'slug', measures })).toEqual({
      rows: [{ min_name: 'a', max_name: 'D' }],
    })

    const folder = readObject(app.dir, 'folder')
    folder.fields.find(({ name }) => name === 'owner').ownership = true
    folder.permissions = { user: [{ read: 'own' }, { read: { via: 'parent' } }] }
    writeFileSync(fileOf(app.dir, 'folder'), JSON.stringify(folder))
    const { dataAccess } = await app.another()
    const subject = { id: 'ann', roles: ['user'] }
    const { rows } = await dataAccess.find('folder', {}, { subject })
    expect(rows.map(({ name }) => name)).toEqual(['Low', 'Mid', 'Top'])
    expect(await dataAccess.findOne('folder', 'LOW', { subject })).toMatchObject({ name: 'Low' })
  },
)

test.runIf(onPostgres)(
  'keys of types off the search path find their rows, and all that they cascade to',
  async () => {
    const app = await startIntrospected(`
    CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions; CREATE EXTENSION ltree SCHEMA extensions;
    CREATE TABLE slug (name extensions.citext PRIMARY KEY);
    CREATE TABLE node (path extensions.ltree PRIMARY KEY, slug extensions.citext REFERENCES slug ON DELETE CASCADE, n integer);
    INSERT INTO slug VALUES ('Ab'); INSERT INTO node VALUES ('a.b', 'AB', 1)`)
    onTestFinished(app.close)
    const node = { object: 'node', id: 'a.b' }
    expect(await app.call(admin, 'update_record', { ...node, changes: { n: 2 } })).toMatchObject({ n: 2 })
    expect(await app.call(admin, 'get_record', node)).toEqual({ path: 'a.b', slug: 'AB', n: 2 })
    expect(
      (await app.call(admin, 'delete_record', { object: 'slug', id: 'Ab', dry_run: true })).changes,
    ).toMatchObject([
      { object: 'slug', id: 'Ab' },
      { ...node, cascade: true },
    ])
  },
)
