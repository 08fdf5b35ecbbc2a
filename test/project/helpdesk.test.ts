import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { repository } from '../support/cli.ts'

test('the help desk demo passes each of its own checks', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['examples/helpdesk/demo.mjs'], {
    cwd: repository,
  })
  expect(stdout.match(/(?<=^\d\. )\w+/gm)).toEqual([
    'Allowed',
    'Denied',
    'Masked',
    'Held',
    'Approved',
    'Retried',
    'Audited',
    'Undone',
  ])
})
