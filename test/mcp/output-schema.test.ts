import { afterAll, describe, expect, test } from 'vitest'
import { z } from 'zod'
import { bodyOf } from '../support/engine.ts'
import { bearer, connectMcp, serveEngine, VERSIONS } from '../support/mcp.ts'

const person = { name: 'Ada', salary: 90, grade: 'b', bank: { iban: 'X1' }, email: 'ada@example.com' }
const payroll = (name) => ({
  name,
  description: 'Lists the staff.',
  pure: true,
  inputSchema: z.object({}),
  outputSchema: z.object({
    staff: z.array(
      z.object({
        name: z.string(),
        salary: z.number(),
        grade: z.enum(['a', 'b']),
        bank: z.object({ iban: z.string() }),
        email: z.email(),
      }),
    ),
    totals: z.record(z.string(), z.number()),
  }),
  handler: () => ({ staff: [person], totals: { salary: 90 } }),
})
const mask = { salary: '***', grade: '***', bank: null, email: null }

const { url, close } = await serveEngine({
  tools: [payroll('payroll'), payroll('masked_payroll')],
  policies: [
    { name: 'privacy', match: { tools: ['masked_payroll'] }, decide: () => ({ allow: true, mask }) },
  ],
  config: { auth: { source: { key: { id: 'ann', roles: [] } } } },
})
afterAll(close)

describe.each(VERSIONS)('the official client, speaking %s', async (version) => {
  const client = await connectMcp(url, bearer('key'), version)
  const { tools } = await client.listTools()
  afterAll(() => client.close())

  test('accepts a placeholder in a field of any type', async () => {
    const { structuredContent } = await client.callTool({ name: 'masked_payroll' })
    expect(structuredContent).toEqual({ staff: [{ ...person, ...mask }], totals: { salary: '***' } })
  })

  test('is given the exact types of a tool that no policy covers', () => {
    const { outputSchema } = tools.find(({ name }) => name === 'payroll')
    expect(outputSchema.properties.staff.items.properties.salary).toEqual({ type: 'number' })
  })

  test('gets the report of a dry run', async () => {
    const result = await client.callTool({ name: 'payroll', _meta: { 'toolweave/dryRun': true } })
    expect([result.isError, bodyOf(result)]).toEqual([true, { dryRun: true, verdict: 'allow', changes: [] }])
  })
})
