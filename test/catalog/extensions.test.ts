import { expect, onTestFinished, test } from 'vitest'
import { examineObjects } from '../../src/catalog/doctor/objects.ts'
import { onPostgres } from '../support/database.ts'
import { admin, load, startIntrospected } from './support.ts'

// Supabase installs extensions in a schema of their own, which a new role's search path lacks.
test.runIf(onPostgres)(
  'citext off the search path pages without losing a row, and doctor says what to do',
  async () => {
    const app = await startIntrospected(`
    CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions;
    CREATE TABLE slug (name extensions.citext PRIMARY KEY);
    INSERT INTO slug VALUES ('Ab'), ('aC'), ('B'), ('a'), ('c'), ('D')`)
    onTestFinished(app.close)
    const names = []
    let cursor
    do {
      const page = await app.call(admin, 'search_records', { object: 'slug', limit: 2, cursor })
      names.push(...page.rows.map(({ name }) => name))
      cursor = page.nextCursor
    } while (cursor)
    expect(names.sort()).toEqual(['Ab', 'B', 'D', 'a', 'aC', 'c'])

    const { files, catalog } = await load(app.db, app.dir)
    expect(await examineObjects(app.db, files, catalog)).toMatchObject([
      { level: 'warning', fix: expect.stringContaining("Add extensions to the role's search_path") },
    ])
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
