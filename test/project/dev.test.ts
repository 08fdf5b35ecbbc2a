import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync, rmSync, statSync, symlinkSync, unlinkSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, expect, test } from 'vitest'
import { repository } from '../support/cli.ts'
import { newProject, toolSource } from './support.ts'

// One `weave dev` on the embedded database, as a new user runs it. The tests build on each other.
let project: Awaited<ReturnType<typeof newProject>>
let server: Awaited<ReturnType<typeof project.start>>

beforeAll(async () => {
  const files = {
    'lib/greeting.ts': `export const greeting: string = 'hello'`,
    'tools/greet.ts': `import { greeting } from '../lib/greeting'\n${toolSource('greet', '{ greeting, name: process.env.NAME }')}`,
  }
  project = await newProject(files, { database: false, fresh: true })
  server = await project.start('dev')
  await server.waitFor(/Watching/)
})

async function edit(files: Record<string, unknown>, outcome = /Reloaded/) {
  server.clearOutput()
  project.write(files)
  await server.waitFor(outcome)
}

const controlFiles = () =>
  readdirSync(join(project.cwd, '.weave'))
    .filter((name) => name.startsWith('control'))
    .map((name) => join(project.cwd, '.weave', name))

test('it prints the MCP address and a sign-in link, but no key', () => {
  expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:/)
  expect(server.output.stdout).toContain(`${server.url}/mcp`)
  expect(server.output.stdout).toMatch(/\/console\/#\/sign-in\/\S+ \(signs in once, as admin\)/)
  expect(server.output.stdout).toContain(`weave mcp:config --port ${new URL(server.url).port}`)
  expect(server.output.stdout).not.toContain(project.keys.WEAVE_ADMIN_KEY)
})

test('its bare address points to the console', async () => {
  expect((await (await fetch(server.url)).json()).error.hint).toBe('The console is at /console.')
})

test('a new project works at once', async () => {
  await server.call('create_record', { object: 'task', data: { id: 'T-1', title: 'Try it' } })
  expect(await server.call('complete_task', { task_id: 'T-1' })).toMatchObject({
    status: 'done',
    owner_id: 'agent',
  })
})

test('it reloads what a tool imports, and .env, and answers throughout', async () => {
  let reloading = true
  const answers = (async () => {
    const seen = new Set()
    while (reloading) seen.add((await server.call('greet')).greeting)
    return [...seen]
  })()
  await edit({ 'lib/greeting.ts': `export const greeting = 'hullo'` })
  await edit({ '.env': `${project.read('.env')}NAME=Ada\n` })
  reloading = false
  expect(await answers).toEqual(['hello', 'hullo'])
  expect(await server.call('greet')).toEqual({ greeting: 'hullo', name: 'Ada' })
})

test('it reloads CommonJS with what that requires', async () => {
  await edit({
    'lib/count.cjs': 'exports.count = 1',
    'tools/count.cjs': `module.exports = { lib: require('../lib/count.cjs'), default: { name: 'count', description: 'Counts.',
      inputSchema: { type: 'object' }, handler: () => module.exports.lib } }`,
  })
  await edit({ 'lib/count.cjs': 'exports.count = 2' })
  expect(await server.call('count')).toEqual({ count: 2 })
})

test('a new field is migrated, and the rows stay', async () => {
  const task = JSON.parse(project.read('objects/task/schema.json'))
  await edit({
    'objects/task/schema.json': { ...task, fields: [...task.fields, { name: 'due', type: 'date' }] },
  })
  expect(await server.call('get_record', { object: 'task', id: 'T-1' })).toMatchObject({
    title: 'Try it',
    due: null,
  })
})

test('a policy applies from when its file is added until it is removed', async () => {
  await edit({
    'policies/quiet.js': `export default { name: 'quiet', decide: () => ({ allow: false, reason: 'Hush' }) }`,
  })
  expect((await server.call('greet')).error.code).toBe('mcp.policy.denied')
  rmSync(join(project.cwd, 'policies/quiet.js'))
  await edit({})
  expect((await server.call('greet')).greeting).toBe('hullo')
})

test.each([
  ['lib/greeting.ts', 'export const = 1', /lib\/greeting\.ts:1.*Expected identifier/],
  ['objects/task/schema.json', '{ "name": ', /objects\/task\/schema\.json/],
  ['weavekit.config.ts', 'export default { tols: {} }', /weavekit\.config\.ts \(tols\)/],
  ['weavekit.config.ts', `export default { databaseUrl: 'pglite:other' }`, /another database/],
])('a broken %s keeps the old engine, until it is mended', async (file, broken, cause) => {
  const working = project.read(file)
  await edit({ [file]: broken }, /Not reloaded/)
  expect(server.output.stderr).toMatch(cause)
  expect((await server.call('greet')).greeting).toBe('hullo')
  await edit({ [file]: working })
})

test.each(['tools/loop.ts', 'policies/loop.ts'])('an unreadable %s keeps the old engine', async (file) => {
  const link = join(project.cwd, file)
  server.clearOutput()
  symlinkSync(link, link)
  await server.waitFor(/Not reloaded/)
  expect(server.output.stderr).toContain('loop.ts')
  expect((await server.call('greet')).greeting).toBe('hullo')
  unlinkSync(link)
  await server.waitFor(/Reloaded/)
})

test('hooks are reloaded', async () => {
  const hook = (title: string) => `export function beforeUpdate() { return { title: '${title}' } }`
  const config = project
    .read('weavekit.config.ts')
    .replace('subsystems: {', 'subsystems: { script: { enabled: true },')
  await edit({ 'weavekit.config.ts': config, 'objects/task/server.js': hook('First') })
  await edit({ 'objects/task/server.js': hook('Second') })
  expect((await server.call('complete_task', { task_id: 'T-1' })).title).toBe('Second')
})

test('other commands run inside it, with their own output and exit code', async () => {
  const { error } = await server.call('delete_record', { object: 'task', id: 'T-1' })
  expect(await project.run('approvals', 'approve', error.approvalKey)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('delete task T-1'),
  })
  expect(await server.call('delete_record', { object: 'task', id: 'T-1' })).toEqual({ deleted: true })
  expect(await project.run('approvals', 'show', 'nothing')).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('No approval'),
  })
})

test('a command inside it reads its own standard input as a file', () => {
  const line = `echo '{"object":"task"}' | "$0" "$1" call describe_object --as agent --file /dev/stdin`
  const words = ['-c', line, process.execPath, join(repository, 'dist/cli/main.js')]
  const env = { ...process.env, DATABASE_URL: undefined }
  expect(JSON.parse(execFileSync('sh', words, { cwd: project.cwd, env, encoding: 'utf8' })).name).toBe('task')
})

test('its control port needs the token, which only the owner can read', async () => {
  const [file] = controlFiles()
  expect(statSync(file).mode & 0o077).toBe(0)
  const { port } = JSON.parse(readFileSync(file, 'utf8'))
  const response = await fetch(`http://127.0.0.1:${port}`, {
    method: 'POST',
    headers: { authorization: '0'.repeat(64) },
  })
  expect(response.status).toBe(401)
})

test('a second dev is refused the database', async () => {
  expect(await project.run('dev', '--port', '0')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(String(server.child.pid)),
  })
})

test('after a crash, commands open the database themselves, and take turns', async () => {
  await server.stop('SIGKILL')
  expect(controlFiles()).toHaveLength(1)
  const list = () => project.run('approvals', 'list', '--status', 'executed', '--json')
  for (const { stdout } of await Promise.all([list(), list()])) expect(JSON.parse(stdout)).toHaveLength(1)
})

test('Ctrl-C stops it cleanly', async () => {
  server = await project.start('dev')
  expect((await server.stop('SIGINT')).code).toBe(0)
  expect(controlFiles()).toEqual([])
})
