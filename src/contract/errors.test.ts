import { expect, test } from 'vitest'
import { ToolError } from './errors.ts'

const [code, message, hint] = ['order.closed', 'The order is closed.', 'Open it first.']

test.each([
  [new ToolError(message), { code: 'tool.refused', message }],
  [new ToolError(message, { code, hint }), { code, message, hint }],
  [new ToolError(code, message), { code, message }],
  [new ToolError(code, { message, hint }), { code, message, hint }],
  [new ToolError({ code, message, hint }), { code, message, hint }],
])('a ToolError keeps its words however they are given (%#)', (error, body) => {
  expect(error.toBody()).toEqual(body)
})
