import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { readEnvFile } from '../../src/config/project-files.ts'
import { createProject, weave } from '../support/cli.ts'
import { newProject } from './support.ts'

test.each([
  ['a line of spaces', 'A=1\n   \nB=2\n'],
  ['a line with a tab', 'A=1\n\t\nB=2\n'],
  ['an indented comment', 'A=1\n  # the database\nB=2\n'],
  ['an indented comment that holds a setting', 'A=1\n  # A=3\nB=2\n'],
  ['indented names and trailing spaces', '  A = 1  \n\tB=2\t\n'],
  ['a line that is no setting', 'A=1\nthe database\nB=2\n'],
  ['export, quotes and comments', `export A="1" # one\nB='2' # two`],
  ['a BOM and CRLF', '\uFEFFA=1\r\n \r\nB=2\r\n'],
  ['CR line ends', '# keys\rA=1\rB=2\r'],
  ['UTF-16', Buffer.from('\uFEFFA=1\r\n \r\nB=2\r\n', 'utf16le')],
])('a .env with %s gives every variable', (_, content) => {
  const root = createProject()
  writeFileSync(join(root, '.env'), content)
  expect(readEnvFile(root)).toEqual({ A: '1', B: '2' })
})

test('an empty value does not take the next line', () => {
  expect(readEnvFile(createProject({ '.env': 'A= \nB=2\n' }))).toEqual({ A: '', B: '2' })
})

test('a write goes to the DATABASE_URL that follows an indented comment', async () => {
  const { cwd, env, read, write, run } = await newProject()
  write({ '.env': `${read('.env')}  \n  # the database\nDATABASE_URL=${env.DATABASE_URL}\n` })
  const task = '{"object":"task","data":{"id":"T-1","title":"Stored"}}'
  expect((await weave(['call', 'create_record', '--as', 'agent', '--args', task], { cwd })).code).toBe(0)

  const found = await run('call', 'search_records', '--as', 'agent', '--args', '{"object":"task"}')
  expect(JSON.parse(found.stdout).rows).toMatchObject([{ title: 'Stored' }])
  expect(existsSync(join(cwd, '.weave/db'))).toBe(false)
})

test('a command says on standard error that it uses the embedded database', async () => {
  const { cwd, run, start } = await newProject({}, { database: false })
  const notice = 'Using the embedded database in .weave/db, because DATABASE_URL is not set.\n'
  const server = await start('dev')
  const attached = await run('approvals', 'list', '--json')
  expect([attached.code, attached.stderr]).toEqual([0, notice])
  expect(() => JSON.parse(attached.stdout)).not.toThrow()
  expect((await server.stop()).stderr).toBe(notice)

  expect(await run('migrate')).toEqual({ code: 0, stdout: 'The database is up to date.\n', stderr: notice })
  expect(await run('mcp')).toEqual({ code: 0, stdout: '', stderr: notice })
  expect((await weave(['migrate'], { cwd, env: { DATABASE_URL: 'pglite:.weave/db' } })).stderr).toBe(
    'Using the embedded database pglite:.weave/db.\n',
  )
  expect((await run('build')).stderr).toBe('')
})
