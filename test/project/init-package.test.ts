import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createProject, repository, weave } from '../support/cli.ts'

const { version } = JSON.parse(readFileSync(join(repository, 'package.json'), 'utf8'))
const TARBALL = `toolweave-${version}.tgz`

async function init(files: Record<string, unknown>) {
  const cwd = createProject(files)
  const read = (path: string) => readFileSync(join(cwd, path), 'utf8')
  const result = await weave(['init'], { cwd })
  return { ...result, read, has: (path: string) => existsSync(join(cwd, path)) }
}

test('a new project depends on a tarball in its own folder, which git does not ignore', async () => {
  const { read, has } = await init({ '.gitignore': '*.tgz\n' })
  const { name, dependencies } = JSON.parse(read('package.json'))
  expect([dependencies.toolweave, has(TARBALL)]).toEqual([`file:${TARBALL}`, true])
  expect(read('.gitignore')).toMatch(/^\*\.tgz\n.*\n!toolweave-\*\.tgz\n$/s)
  expect(read('README.md').split('\n')[0]).toBe(`# \`${name}\``)
})

test.each([
  ['file:../toolweave', `file:${TARBALL}`],
  ['github:example/toolweave#main', `file:${TARBALL}`],
  ['^0.1.0', '^0.1.0'],
])('the package.json left by installing %s is completed, and depends on %s', async (spec, wanted) => {
  const scripts = { test: 'echo "Error: no test specified" && exit 1', start: 'node mine.js' }
  const { read, has } = await init({
    'package.json': { name: 'mine', scripts, dependencies: { toolweave: spec } },
  })
  expect(JSON.parse(read('package.json'))).toMatchObject({
    name: 'mine',
    scripts: { test: expect.stringContaining('vitest'), start: 'node mine.js', typecheck: 'tsc' },
    dependencies: { toolweave: wanted, zod: expect.any(String) },
  })
  expect(has(TARBALL)).toBe(wanted !== spec)
})

test("an application's package.json and tarball are kept, and init says what to install", async () => {
  const mine = '{ "dependencies": { "express": "5", "toolweave": "file:../toolweave" } }'
  const { read, stdout } = await init({ 'package.json': mine, [TARBALL]: 'mine' })
  expect([read('package.json'), read(TARBALL)]).toEqual([mine, 'mine'])
  expect(stdout).toContain(`npm install ./${TARBALL} zod\n`)
})

test('a broken package.json is named, and nothing is written', async () => {
  const { code, stderr, has } = await init({ 'package.json': '{ "name": ' })
  expect([code, stderr, has('.env')]).toEqual([
    1,
    expect.stringContaining('package.json cannot be read'),
    false,
  ])
})
