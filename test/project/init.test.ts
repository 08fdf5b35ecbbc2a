import { readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { parse } from 'dotenv'
import { expect, test } from 'vitest'
import { COMMAND_GROUPS } from '../../src/cli/command-list.ts'
import { readEnvFile } from '../../src/config/project-files.ts'
import { createProject, weave } from '../support/cli.ts'
import { newProject, toolSource } from './support.ts'

test('each project gets its own keys, in a private file that git ignores', async () => {
  const [one, two] = [
    await newProject({}, { database: false, fresh: true }),
    await newProject({}, { database: false, fresh: true }),
  ]
  expect(new Set([...Object.values(one.keys), ...Object.values(two.keys)]).size).toBe(4)
  expect(statSync(join(one.cwd, '.env')).mode & 0o077).toBe(0)
  expect(one.read('.gitignore').split('\n')).toEqual(expect.arrayContaining(['.env', '.weave/']))
})

test('files that exist are kept, and a second init changes nothing', async () => {
  const cwd = createProject({
    'package.json': '{"name":"mine"}',
    '.env': '\uFEFFWEAVE_AGENT_KEY=mine\r\nOTHER=1',
    '.gitignore': 'node_modules',
  })
  const read = (path: string) => readFileSync(join(cwd, path), 'utf8')
  expect((await weave(['init'], { cwd })).stdout).toMatch(/kept +package\.json/)
  expect(read('package.json')).toBe('{"name":"mine"}')
  expect(read('.gitignore')).toBe('node_modules\n.env\n.weave/\ndist/\n')
  const env = read('.env')
  expect(parse(env.slice(1))).toEqual({
    WEAVE_AGENT_KEY: 'mine',
    OTHER: '1',
    WEAVE_ADMIN_KEY: expect.stringMatching(/^sk-/),
  })

  expect(await weave(['init'], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('a project already'),
  })
  expect(read('.env')).toBe(env)
})

test.each([
  ['utf8', 'WEAVE_AGENT_KEY=\nexport WEAVE_ADMIN_KEY="" # fill this in\nOTHER=1\n'],
  ['utf8', 'OTHER=1\r\nWEAVE_AGENT_KEY= \r\nWEAVE_ADMIN_KEY='],
  ['utf16le', '\uFEFFOTHER=1\r\nWEAVE_AGENT_KEY=\r\n'],
] as const)('empty keys in a %s .env of %j are filled in', async (encoding, text) => {
  const cwd = createProject()
  writeFileSync(join(cwd, '.env'), text, encoding)
  await weave(['init'], { cwd })
  const key = expect.stringMatching(/^sk-\w+$/)
  expect(readEnvFile(cwd)).toMatchObject({ WEAVE_AGENT_KEY: key, WEAVE_ADMIN_KEY: key, OTHER: '1' })
})

test('with a PostgreSQL URL, init says that the sample needs its table', async () => {
  const cwd = createProject()
  const { stdout } = await weave(['init'], { cwd, env: { DATABASE_URL: 'postgres://app@localhost/shop' } })
  expect(stdout).toMatch(/Next: weave migrate.*then weave dev/)
})

test('a build does not delete one of its own sources', async () => {
  const source = 'export const answer = 42'
  const project = await newProject(
    {
      'dist/tools/answer.js': source,
      'tools/ask.ts': `import { answer } from '../dist/tools/answer.js'\n${toolSource('ask', 'answer')}`,
    },
    { database: false },
  )
  expect(await project.run('build')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('answer.js is a source'),
  })
  expect(project.read('dist/tools/answer.js')).toBe(source)
})

test.each(Object.keys(COMMAND_GROUPS))('weave %s --help needs no project', async (name) => {
  expect(await weave([name, '--help'], { cwd: createProject() })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`Usage: weave ${name}`),
  })
})

test.each([
  [['serv'], /Did you mean serve/],
  [['dev'], /no weavekit\.config\.ts.*\n.*weave init/],
  [['dev', '--port', '80a'], /whole number/],
  [['-C', 'nowhere', 'build'], /nowhere/],
])('%j fails with a reason and no stack', async (args, reason) => {
  const { code, stderr } = await weave(args, { cwd: createProject() })
  expect([code, stderr]).toEqual([1, expect.stringMatching(reason)])
  expect(stderr).not.toContain('    at ')
})

test.each(['dev', 'serve'])('weave %s shows the mistakes of all files together', async (command) => {
  const project = await newProject()
  project.write({
    'objects/note/schema.json':
      '{ "name": "note", "fields": [{ "name": "id", "type": "strng", "primary": true }] }',
    'tools/reserved.ts': toolSource('delete_everything', '1'),
    'tools/twin.ts': toolSource('complete_task', '1'),
    'policies/broken.ts': 'export default {{',
  })
  const expectAll = async (...more: string[]) => {
    const { code, stderr } = await project.run(command, '--port', '0')
    expect(code).toBe(1)
    for (const text of [
      '  objects/note/schema.json',
      'tools/reserved.ts',
      'tools/twin.ts',
      'policies/broken.ts (line 1)',
      ...more,
    ])
      expect(stderr).toContain(text)
  }
  await expectAll()
  project.write({
    'weavekit.config.ts': project.read('weavekit.config.ts').replace('subsystems', 'subsytems'),
  })
  await expectAll('weavekit.config.ts (subsytems)', 'Did you mean "subsystems"?')
})
