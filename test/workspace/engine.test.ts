import { expect, onTestFinished, test } from 'vitest'
import { as, startEngine } from '../support/engine.ts'
import { createWorkspace } from './support.ts'

test("on an engine, the tools pass its scopes and audit, and a refusal's reason reaches the caller", async () => {
  const ws = createWorkspace({ a: 'one\ntwo\n' })
  const ann = as('ann', 'staff')
  const config = { auth: { source: { 'sk-reader': { ...ann, scopes: ['records:read'] } } } }
  const { engine, call, close } = await startEngine({ tools: ws.tools, config })
  onTestFinished(close)

  await call(ann, 'edit_file', { file_path: 'a', old_string: 'two', new_string: '42' })
  expect(await call(ann, 'read_file', { file_path: 'a', offset: '1' })).toMatchObject({ content: '42\n' })
  expect((await call(ann, 'bash_command', { command: 'cat ../a' })).error).toMatchObject({
    code: 'workspace.path',
    message: expect.stringContaining('traversal'),
  })
  expect(
    (await engine.audit.query({ kind: 'call' })).rows.map(({ action, isError }) => [action, isError]),
  ).toEqual([
    ['host.tool.bash_command', true],
    ['host.tool.read_file', false],
    ['host.tool.edit_file', false],
  ])

  const caller = await engine.auth.authenticate({ authorization: 'Bearer sk-reader' })
  const write = await engine.tools.executor.call(
    'write_file',
    { file_path: 'a', content: '' },
    { caller, transport: 'mcp' },
  )
  expect([write.error.code, ws.text('a')]).toEqual(['auth.insufficientScope', 'one\n42\n'])
})
