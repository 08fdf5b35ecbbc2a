import { expect, test } from 'vitest'
import { testConfig } from './config.ts'

test("one changed setting keeps the project's tools and policies", async () => {
  const project = new URL('../../examples/helpdesk/', import.meta.url)
  const { tools } = await testConfig({ project, config: { tools: { approvals: { ttlMs: 5 } } } })
  expect(tools).toMatchObject({
    toolsDir: 'tools',
    guardrails: { policies: 'policies' },
    approvals: { ttlMs: 5 },
  })
})
