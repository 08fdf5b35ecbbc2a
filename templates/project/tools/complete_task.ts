import { defineTool } from 'toolweave'
import { z } from 'zod'

export default defineTool({
  name: 'complete_task',
  description: 'Mark a task as done.',
  inputSchema: z.strictObject({ task_id: z.string().describe('The id of the task') }),
  roles: ['agent', 'admin'],
  // Every effect goes through ctx, so the engine may preview and retry this handler.
  pure: true,
  handler: ({ task_id }, ctx) => ctx.dataAccess.update('task', task_id, { status: 'done' }),
})
