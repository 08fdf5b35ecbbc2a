import { spawnSync } from 'node:child_process'
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { open } from '../database/support.ts'
import { repository, weave, writeFiles } from '../support/cli.ts'
import { createTestDatabase, onPostgres } from '../support/database.ts'
import { NO_WARNINGS } from '../support/warnings.ts'
import { runSql } from '../support/servers.mjs'
import { FULL, id, projectOf } from './support.ts'

const OBJECTS = {
  customer: { fields: [id, { name: 'first name', type: 'string', description: 'Ends a comment: */' }] },
  ticket: {
    fields: [
      id,
      { name: 'status', type: 'enum', options: ['open', 'closed'], required: true },
      { name: 'amount', type: 'decimal' },
      { name: 'customer_id', type: 'relation', target: 'customer' },
      { name: 'owner_id', type: 'string', ownership: true },
    ],
    permissions: { admin: FULL, rep: { read: 'own' } },
  },
}

async function project(objects = OBJECTS) {
  const database = await createTestDatabase()
  onTestFinished(database.drop)
  const cwd = projectOf(objects)
  const as =
    (url) =>
    (...args) =>
      weave(args, { cwd, env: { DATABASE_URL: url } })
  /** The embedded database has one user at a time, so it is opened only between commands. */
  async function script(sql) {
    const db = await open(database.url)
    await db.script(sql).finally(() => db.close())
  }
  return { cwd, url: database.url, run: as(database.url), as, script }
}

test('migrate prints SQL that a DBA can run, and then finds nothing to do', async () => {
  const { run, script } = await project()
  expect((await run('migrate', '--dry-run')).stdout).toContain('Would create table public.ticket')
  const { stdout } = await run('migrate', '--sql')
  expect(stdout).toMatch(/CREATE TABLE "public"."ticket".*weavekit_audit/s)
  await script(stdout)
  expect(await run('migrate')).toMatchObject({ code: 0, stdout: 'The database is up to date.\n' })
})

test('doctor finds drift and missing indexes; introspect and its own advice cure them', async () => {
  const { run, script } = await project()
  await script(
    `CREATE TABLE ticket (id integer PRIMARY KEY, status text, amount float8, customer_id integer, owner_id text, extra text)`,
  )
  const sick = await run('doctor', '--json')
  const { findings } = JSON.parse(sick.stdout)
  expect([sick.code, ...findings.map(({ level, message }) => `${level}: ${message}`)]).toEqual([
    1,
    'error: The table public.customer does not exist.',
    'warning: "amount" is declared decimal, but its column is double precision, which rules.',
    'warning: Column "extra" of public.ticket has no field.',
    'warning: Grants select rows by "owner_id", which has no index.',
  ])
  // A script is one transaction, in which no index can be built concurrently.
  await script(findings[3].fix.replace('CONCURRENTLY ', ''))
  expect((await run('migrate')).stdout).toContain('Created table public.customer')
  expect((await run('introspect')).stdout).toContain('updated ticket (public.ticket)\n  added extra')
  const better = await run('doctor')
  expect([better.code, better.stdout]).toEqual([0, expect.stringContaining('Errors: 0. Warnings: 1.')])
})

test('introspect, then init, makes a sound project with no sample', async () => {
  const { cwd, run, script } = await project({})
  await script('CREATE TABLE album (id integer PRIMARY KEY); INSERT INTO album VALUES (7)')
  expect((await run('introspect')).stdout).toContain('Next: weave init')
  expect((await run('init')).stdout).toContain('Next: weave dev')
  expect(readdirSync(join(cwd, 'objects'))).toEqual(['album'])
  expect(await run('doctor')).toMatchObject({ code: 0 })
  expect(await run('build')).toMatchObject({ code: 0 })
  const found = await run('call', 'search_records', '--as', 'admin', '--args', '{"object":"album"}')
  expect([JSON.parse(found.stdout), found.stderr]).toEqual([{ rows: [{ id: 7 }] }, NO_WARNINGS])
})

test('introspect names an object that has no table, whichever tables it reads', async () => {
  const { run, script } = await project()
  await script('CREATE TABLE customer (id integer PRIMARY KEY); CREATE TABLE album (id integer PRIMARY KEY)')
  const { stdout } = await run('introspect', '--include', 'album')
  expect(stdout.match(/kept \w+, which has no table/g)).toEqual(['kept ticket, which has no table'])
})

test('doctor checks the tools, and the tool names in policies and grants', async () => {
  const permissions = { rep: { read: 'all', update: true, through: ['refund', 'refnud'] } }
  const { cwd, run } = await project({ ticket: { fields: [id], permissions } })
  const tool = (name) =>
    `export default { name: '${name}', description: 'A tool', inputSchema: { type: 'object' }, handler() {} }`
  writeFiles(cwd, {
    'tools/refund.mjs': tool('refund'),
    'tools/reserved.mjs': tool('delete_all'),
    'weavekit.config.mjs': `export default { tools: { toolsDir: 'tools', guardrails: { policies: [
      { name: 'cap', match: { tools: ['refunds', 'added_by_the_host'] }, decide() {} }] } } }`,
  })
  await run('migrate')
  expect(JSON.parse((await run('doctor', '--json')).stdout).findings).toMatchObject([
    { level: 'error', file: 'tools/reserved.mjs' },
    { level: 'error', message: 'There is no tool "refunds".' },
    { level: 'warning', message: 'There is no tool "added_by_the_host".' },
    { level: 'warning', place: 'permissions.rep.through', fix: 'Did you mean "refund"?' },
  ])
})

test('types replace only a file that they wrote', async () => {
  const { cwd, run } = await project()
  const read = (path) => readFileSync(join(cwd, path), 'utf8')
  writeFiles(cwd, { 'mine.ts': 'export const mine = 1' })
  expect(await run('types', '--out', 'mine.ts')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not written by'),
  })
  expect(read('mine.ts')).toBe('export const mine = 1')
  await run('types', '--out', 'new/types.d.ts')
  const written = read('new/types.d.ts')
  writeFiles(cwd, { 'new/types.d.ts': `\uFEFF${written.replaceAll('\n', '\r\n')}// stale` })
  await run('types', '--out', 'new/types.d.ts')
  expect(read('new/types.d.ts')).toBe(written)
})

test.skipIf(!onPostgres)(
  'doctor names each privilege that the role lacks, with the statement that grants it',
  async () => {
    const role = `weave_doctor_${process.pid}`
    onTestFinished(() => runSql(process.env.TEST_DATABASE_URL, `DROP ROLE IF EXISTS ${role}`))
    const { run, as, url, script } = await project()
    await script(`CREATE ROLE ${role} LOGIN PASSWORD 'test';
    CREATE SCHEMA kinds; CREATE TYPE kinds.mood AS ENUM ('calm');
    CREATE TABLE ticket (id serial PRIMARY KEY, owner_id text UNIQUE);
    CREATE TABLE reply (ticket_id integer REFERENCES ticket ON DELETE CASCADE, mood kinds.mood)`)
    await run('migrate')
    await script(`GRANT SELECT (id) ON customer TO ${role}`)
    const asRole = as(Object.assign(new URL(url), { username: role, password: 'test' }).href)
    expect((await asRole('introspect')).stdout).toContain('skipped public.customer')
    const { findings } = JSON.parse((await asRole('doctor', '--json')).stdout)
    expect(findings.map(({ fix }) => fix.replace(` TO ${role};`, ''))).toEqual([
      expect.stringContaining('weavekit_audit'),
      'GRANT SELECT ON "public"."customer"',
      'GRANT SELECT, INSERT, UPDATE, DELETE ON "public"."ticket"',
      'GRANT USAGE ON SEQUENCE ticket_id_seq',
      'GRANT USAGE ON SCHEMA kinds',
      'GRANT SELECT, UPDATE ON "public"."reply"',
    ])
    await script(findings.map(({ fix }) => fix).join('\n'))
    expect((await asRole('doctor', '--strict')).code).toBe(0)
  },
)

test('a migration that fails names its table', async () => {
  const { run } = await project({
    shop: { fields: [id, { name: 'place', type: 'other', sqlType: 'geography' }] },
  })
  expect((await run('migrate')).stderr).toContain(
    'CREATE TABLE "public"."shop" failed: type "geography" does not exist',
  )
})

const USAGE = `
import type { DataAccess } from 'toolweave'
export async function use(data: DataAccess) {
  const ticket = await data.update('ticket', 1, { status: 'closed', amount: 5 })
  const amount: string | null = ticket.amount
  await data.create('ticket', { status: 'open' })
  const name: string | null | undefined = (await data.find('ticket')).rows[0]?.customer?.['first name']
  await data.update('ticket', 1, { staus: 'closed' }) // wrong
  await data.update('ticket', 1, { status: 'done' }) // wrong
  await data.update('tikcet', 1, {}) // wrong
  await data.create('ticket', { amount }) // wrong
  await data.delete('ticket', { id: 1 }) // wrong
  return [name, ticket.title] // wrong
}`

test('types make the compiler refuse a wrong object, field, option or id, and nothing else', async () => {
  const { cwd, run } = await project()
  expect((await run('types', '--check')).code).toBe(1)
  expect((await run('types')).code).toBe(0)
  const compilerOptions = { module: 'nodenext', strict: true, noEmit: true, skipLibCheck: true, types: [] }
  writeFiles(cwd, {
    'package.json': { type: 'module' },
    'tsconfig.json': { compilerOptions },
    'use.ts': USAGE,
  })
  mkdirSync(join(cwd, 'node_modules'))
  symlinkSync(repository, join(cwd, 'node_modules/toolweave'))
  const { stdout } = spawnSync(join(repository, 'node_modules/.bin/tsc'), ['--pretty', 'false'], {
    cwd,
    encoding: 'utf8',
  })
  const wrongLines = USAGE.split('\n').flatMap((line, index) =>
    line.endsWith('// wrong') ? `use.ts(${index + 1}` : [],
  )
  expect(stdout.match(/^\S+\(\d+/gm), stdout).toEqual(wrongLines)
})
