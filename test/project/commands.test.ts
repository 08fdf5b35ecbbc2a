import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { repository } from '../support/cli.ts'
import { NODE_FLAGS } from '../support/node-flags.ts'
import { newProject } from './support.ts'

let project: Awaited<ReturnType<typeof newProject>>

beforeAll(async () => {
  project = await newProject()
  // On the embedded database, commands are much quicker inside a server that has it open.
  await project.start('serve')
})

async function call(as: string, tool: string, args: object, ...more: string[]) {
  const { code, stdout } = await project.run(
    'call',
    tool,
    '--as',
    as,
    '--args',
    JSON.stringify(args),
    ...more,
  )
  return { code, ...JSON.parse(stdout) }
}
const createTask = (id: string, title = 'A task') =>
  call('agent', 'create_record', { object: 'task', data: { id, title } })
const deleteTask = (id: string) => call('agent', 'delete_record', { object: 'task', id })

describe('weave call', () => {
  test('runs under the grants of the identity, and is audited', async () => {
    await call(
      'admin',
      'create_record',
      { object: 'task', data: { id: 'theirs', title: 'Not yours' } },
      '--run-id',
      'shell',
    )
    expect(await call('agent', 'complete_task', { task_id: 'theirs' })).toMatchObject({
      code: 1,
      error: { code: 'data.notFound' },
    })
    expect((await project.run('audit', 'list', '--json')).stdout).toMatch(
      /"actorId": "cli:.*"cli\.tool\.complete_task"/s,
    )
  })

  test('reads a file with a BOM, and commits nothing in a dry run', async () => {
    await createTask('dry')
    project.write({ 'args.json': '\uFEFF{\r\n"task_id": "dry"\r\n}' })
    const { stdout } = await project.run(
      'call',
      'complete_task',
      '--as',
      'agent',
      '--file',
      'args.json',
      '--dry-run',
    )
    expect(JSON.parse(stdout)).toMatchObject({ verdict: 'allow', changes: [{ after: { status: 'done' } }] })
    expect((await call('agent', 'get_record', { object: 'task', id: 'dry' })).status).toBe('open')
  })

  test.each([
    [['ping', '--as', 'agnet'], /Did you mean "agent"/],
    [['ping', '{a', '--as', 'agent'], /not valid JSON/],
    [['ping'], /--as/],
    [['ping', '--as', 'agent', '--idempotency-key', ''], /--idempotency-key is empty/],
    [['ping', '--as', 'agent', '--file', 'absent.json'], /no such file.*absent\.json/],
  ])('%j is refused', async (args, reason) => {
    expect(await project.run('call', ...args)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(reason),
    })
  })
})

describe('weave approvals', () => {
  test('shows the diff as inert text, and a changed request needs its new revision', async () => {
    await createTask('held', 'Fine\u001b[2K\u202e\nApproved.')
    const key = (await deleteTask('held')).error.approvalKey.slice(0, 12)
    expect((await project.run('approvals', 'list')).stdout).toMatch(
      new RegExp(`${key} +1 +pending +delete_record +agent`),
    )
    const approved = await project.run('approvals', 'approve', key)
    expect(approved.stdout).toContain('  - title: "Fine\\u001b[2K\\u202e\\nApproved."')

    await call('admin', 'update_record', { object: 'task', id: 'held', changes: { title: 'Important now' } })
    expect((await deleteTask('held')).error.code).toBe('mcp.approval.pending')
    expect(await project.run('approvals', 'approve', key)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('Important now'),
      stderr: expect.stringContaining('--revision 2'),
    })
    const { stdout } = await project.run(
      'approvals',
      'approve',
      key,
      '--revision',
      '2',
      '--by',
      'maria',
      '--json',
    )
    expect(JSON.parse(stdout)).toMatchObject({ status: 'approved', decidedBy: 'maria' })
    expect(await deleteTask('held')).toEqual({ code: 0, deleted: true })
  })

  test('a rejection denies the retry, and is final', async () => {
    await createTask('kept')
    const { approvalKey } = (await deleteTask('kept')).error
    expect((await project.run('approvals', 'reject', approvalKey, '--reason', 'Still needed')).code).toBe(0)
    expect((await deleteTask('kept')).error.code).toBe('mcp.policy.denied')
    expect((await project.run('approvals', 'approve', approvalKey)).code).toBe(1)
    expect(JSON.parse((await project.run('approvals', 'list', '--json')).stdout)).toEqual([])
  })
})

describe('authoring', () => {
  test('tool:create writes a tool whose types check and whose tests pass', async () => {
    const { cwd, run } = await newProject({}, { database: false })
    expect((await run('tool:create', 'send_note')).code).toBe(0)
    mkdirSync(join(cwd, 'node_modules'))
    symlinkSync(repository, join(cwd, 'node_modules/toolweave'))
    for (const name of ['zod', 'vitest', '@types'])
      symlinkSync(join(repository, 'node_modules', name), join(cwd, 'node_modules', name))
    // As in CI, where there is no .env.
    rmSync(join(cwd, '.env'))
    const exec = (program: string, ...args: string[]) =>
      spawnSync(join(repository, 'node_modules/.bin', program), args, {
        cwd,
        encoding: 'utf8',
        env: { ...process.env, NO_COLOR: '1' },
      })
    expect(exec('tsc')).toMatchObject({ status: 0, stdout: '' })
    expect(exec('vitest', 'run', ...NODE_FLAGS.map((flag) => `--execArgv=${flag}`))).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('5 passed'),
    })
  })

  test.each(['complete_task', 'Bad-Name', '../outside', 'delete_all', 'list_objects'])(
    'tool:create refuses %s',
    async (name) => {
      expect((await project.run('tool:create', name)).code).toBe(1)
      expect(readdirSync(join(project.cwd, 'tools'))).toEqual(['complete_task.ts'])
    },
  )

  test('docs writes a page for each tool, and --check notices every kind of drift', async () => {
    const { cwd, run, read, write } = await newProject({ 'docs/tools/notes.md': 'Mine' })
    expect((await run('docs', '--check')).code).toBe(1)
    expect(readdirSync(join(cwd, 'docs/tools'))).toEqual(['notes.md'])
    await run('docs')
    const page = read('docs/tools/complete_task.md')
    for (const text of [
      '| `task_id` | string | yes      | The id of the task |',
      '`agent`, `admin`',
      '`identity`',
      '"task_id": "<task_id>"',
    ])
      expect(page).toContain(text)
    write({ 'docs/tools/complete_task.md': page.replaceAll('\n', '\r\n') })
    expect((await run('docs', '--check')).code).toBe(0)

    write({
      'tools/complete_task.ts': read('tools/complete_task.ts').replace('complete_task', 'finish_task'),
    })
    const { code, stderr } = await run('docs', '--check')
    expect([code, stderr.match(/\w+\.md/g)]).toEqual([1, ['README.md', 'finish_task.md', 'complete_task.md']])
    await run('docs')
    expect([existsSync(join(cwd, 'docs/tools/complete_task.md')), read('docs/tools/notes.md')]).toEqual([
      false,
      'Mine',
    ])
  })
})
