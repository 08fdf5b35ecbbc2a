import { expect, test } from 'vitest'
import { EngineError } from '../../src/contract/errors.ts'
import { as, bodyOf, startEngine } from '../support/engine.ts'

test('an error with circular details fails the call, is recorded, and lets the engine close', async () => {
  const details = { self: {} }
  details.self = details
  const handler = () => {
    throw new EngineError('request.invalid', { message: 'No.', details })
  }
  const { execute, sql, close } = await startEngine({
    tools: [{ name: 'loop', description: 'Fails.', inputSchema: { type: 'object' }, handler }],
  })
  const result = await execute(as('ada', 'admin'), 'loop')
  expect(bodyOf(result).error.code).toBe('tool.failed')
  expect(await sql(`SELECT 1 FROM weavekit_audit WHERE action = 'host.tool.loop'`)).toHaveLength(1)
  await close()
})
