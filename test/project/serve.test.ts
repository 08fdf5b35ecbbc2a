import { once } from 'node:events'
import { existsSync, readdirSync, renameSync, rmSync } from 'node:fs'
import { get } from 'node:http'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { createProject } from '../support/cli.ts'
import { onPostgres } from '../support/database.ts'
import { NO_WARNINGS } from '../support/warnings.ts'
import { newProject, toolSource } from './support.ts'

// Says that it has begun, and answers once the file `release` exists.
const SLOW_TOOL = `import { existsSync } from 'node:fs'
async function wait() {
  console.log('slow call began')
  while (!existsSync('release')) await new Promise((resolve) => setTimeout(resolve, 20))
  return { finished: true }
}
${toolSource('slow', 'wait()')}`

test('serve refuses a missing URL, and workers refuse the embedded database', async () => {
  const project = await newProject({}, { database: false })
  expect(await project.run('serve')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('DATABASE_URL'),
  })
  project.env.DATABASE_URL = 'pglite:data'
  expect(await project.run('serve', '--workers', '2')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('one process'),
  })
  expect(existsSync(join(project.cwd, 'data'))).toBe(false)
})

test('a build runs elsewhere with no sources, shares modules, and finds files beside its sources', async () => {
  const project = await newProject({
    'package.json': { type: 'commonjs' },
    'lib/counter.ts': 'export const counter = { calls: 0 }',
    'data/note.txt': 'from a file',
    'tools/count.ts': `import { counter } from '../lib/counter.js'\n${toolSource('count', 'counter')}`,
    'tools/note.ts': `#!/usr/bin/env node\nimport { readFileSync } from 'node:fs'\n${toolSource('note', `{ text: readFileSync(new URL('../data/note.txt', import.meta.url), 'utf8') }`)}`,
    'tools/old.cjs': toolSource('old', `{ folder: require('node:path').basename(__dirname) }`).replace(
      'export default',
      'module.exports =',
    ),
    'tools/count.test.ts': 'not code at all',
    'policies/more/count.ts': `import { counter } from '../../lib/counter.ts'\nexport default { name: 'count', decide: () => (counter.calls++, { allow: true }) }`,
    'dist/mine.js': '',
  })
  expect((await project.run('build')).code).toBe(0)
  expect(readdirSync(join(project.cwd, 'dist/tools'))).toEqual([
    'complete_task.js',
    'count.js',
    'note.js',
    'old.js',
    'package.json',
  ])
  expect(existsSync(join(project.cwd, 'dist/mine.js'))).toBe(true)

  const elsewhere = createProject()
  for (const path of ['dist', 'objects', 'data', '.env', 'package.json'])
    renameSync(join(project.cwd, path), join(elsewhere, path))
  const server = await project.start('-C', elsewhere, 'serve')
  expect(await server.call('count')).toEqual({ calls: 1 })
  expect(await server.call('note')).toEqual({ text: 'from a file' })
  expect(await server.call('old')).toEqual({ folder: 'tools' })
  expect(await server.stop()).toMatchObject({ code: 0, stderr: NO_WARNINGS })
})

test('a stale build is named and passed over, also where the config points at dist/tools', async () => {
  const project = await newProject({ 'tools/version.ts': toolSource('version', '{ version: 1 }') })
  project.write({
    'weavekit.config.ts': project
      .read('weavekit.config.ts')
      .replace(`toolsDir: 'tools'`, `toolsDir: 'dist/tools'`),
  })
  const serveOnce = async () => {
    const server = await project.start('serve')
    return { reply: await server.call('version'), stderr: (await server.stop()).stderr }
  }
  await project.run('build')
  expect(await serveOnce()).toEqual({ reply: { version: 1 }, stderr: NO_WARNINGS })

  project.write({ 'tools/version.ts': toolSource('version', '{ version: 2 }') })
  expect(await serveOnce()).toEqual({
    reply: { version: 2 },
    stderr: expect.stringContaining('tools/version.ts has changed'),
  })

  await project.run('build')
  project.write({
    'policies/new.ts': `export default { name: 'new', decide: () => ({ allow: false, reason: 'No' }) }`,
  })
  expect(await serveOnce()).toMatchObject({
    reply: { error: { code: 'mcp.policy.denied' } },
    stderr: expect.stringContaining('policies/new.ts is new'),
  })
})

test('a failed build names the line and keeps the last one; a later one drops removed tools', async () => {
  const project = await newProject({ 'tools/extra.ts': toolSource('extra', '1') }, { database: false })
  rmSync(join(project.cwd, '.env'))
  expect((await project.run('build')).code).toBe(0)
  project.write({ 'tools/extra.ts': '\nexport default {{' })
  expect(await project.run('build')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('tools/extra.ts (line 2)'),
  })
  expect(existsSync(join(project.cwd, 'dist/tools/extra.js'))).toBe(true)
  rmSync(join(project.cwd, 'tools/extra.ts'))
  await project.run('build')
  expect(existsSync(join(project.cwd, 'dist/tools/extra.js'))).toBe(false)
})

test.each(onPostgres ? ['1', '2'] : ['1'])('SIGTERM lets a call finish, with %s workers', async (workers) => {
  const project = await newProject({ 'tools/slow.mjs': SLOW_TOOL })
  const server = await project.start('serve', '--workers', workers)
  const reply = server.call('slow')
  await server.waitFor(/slow call began/)
  const ended = server.stop()
  await vi.waitUntil(
    () =>
      fetch(`${server.url}/ready`).then(
        ({ ok }) => !ok,
        () => true,
      ),
    { timeout: 20_000 },
  )
  project.write({ release: '' })
  expect(await reply).toEqual({ finished: true })
  expect((await ended).code).toBe(0)
})

/** Whether a request on a connection of its own was answered. It stays pending if the connection is left hanging. */
const isAnswered = (url: string) =>
  new Promise<boolean>((resolve) =>
    get(`${url}/health`, { agent: false }, (response) => (response.resume(), resolve(true))).on('error', () =>
      resolve(false),
    ),
  )

test.runIf(onPostgres)('no connection is left hanging while workers stop', async () => {
  const project = await newProject({ 'tools/slow.mjs': SLOW_TOOL })
  const server = await project.start('serve', '--workers', '2')
  const reply = server.call('slow')
  await server.waitFor(/slow call began/)
  const clients = Array.from({ length: 16 }, async () => {
    while (await isAnswered(server.url));
  })
  const ended = server.stop()
  // The slow call keeps the server alive meanwhile, so its exit is not what ends them.
  await Promise.all(clients)
  project.write({ release: '' })
  expect(await reply).toEqual({ finished: true })
  expect((await ended).code).toBe(0)
})

test.runIf(onPostgres)('a stuck worker holds up one connection, which ends when it dies', async () => {
  const project = await newProject()
  const server = await project.start('serve', '--workers', '2')
  const [, stuck] = await server.waitFor(/Workers +(\d+)/)
  process.kill(Number(stuck), 'SIGSTOP')
  let answered = 0
  const requests = Array.from({ length: 6 }, async () => (await isAnswered(server.url)) && answered++)
  await vi
    .waitUntil(() => answered === 5, { timeout: 60_000 })
    .finally(() => process.kill(Number(stuck), 'SIGKILL'))
  await Promise.all(requests)
  expect(answered).toBe(5)
})

test.runIf(onPostgres)('workers finish their calls and end when their parent is killed', async () => {
  const project = await newProject({ 'tools/slow.mjs': SLOW_TOOL })
  const server = await project.start('serve', '--workers', '2')
  const reply = server.call('slow')
  await server.waitFor(/slow call began/)
  const ended = server.stop('SIGKILL')
  await once(server.child, 'exit')
  project.write({ release: '' })
  expect(await reply).toEqual({ finished: true })
  // The workers hold the output open for as long as they live.
  await ended
})

test.runIf(onPostgres)(
  'workers share the port, one that dies is replaced, and none outlives the server',
  async () => {
    const project = await newProject({ 'tools/pid.ts': toolSource('pid', '{ pid: process.pid }') })
    const server = await project.start('serve', '--workers', '2')
    const [, ...listed] = await server.waitFor(/Workers +(\d+) (\d+)/)
    const answering = async () => {
      const replies = await Promise.allSettled(Array.from({ length: 12 }, () => server.call('pid')))
      return [...new Set(replies.flatMap((reply) => (reply.status === 'fulfilled' ? reply.value.pid : [])))]
    }
    expect((await answering()).sort()).toEqual(listed.map(Number).sort())

    process.kill(Number(listed[0]), 'SIGKILL')
    await server.waitFor(/ended \(SIGKILL\)/)
    const isNew = (pid: number) => !listed.includes(String(pid))
    const replacement = await vi.waitUntil(async () => (await answering()).find(isNew), { timeout: 60_000 })

    const port = new URL(server.url).port
    const second = await project.run('serve', '--workers', '2', '--port', port)
    expect([second.code, second.stderr.match(/port is in use/g)?.length]).toEqual([1, 1])

    expect((await server.stop()).code).toBe(0)
    for (const pid of [replacement, Number(listed[1])]) expect(() => process.kill(pid, 0)).toThrow(/ESRCH/)
  },
)
