import { defineTool } from 'toolweave'
import { z } from 'zod'
import { staff } from '../staff.ts'

export default defineTool({
  name: 'reassign_ticket',
  description: 'Hand one of your tickets to a colleague.',
  inputSchema: z.strictObject({
    ticket_id: z.string().describe('The ticket, such as T-1'),
    to_agent: z.enum(Object.keys(staff)).describe('Who takes it over'),
  }),
  roles: ['support', 'manager'],
  pure: true,
  async handler({ ticket_id, to_agent }, { dataAccess }) {
    await dataAccess.update('ticket', ticket_id, { assignee_id: to_agent })
    return { id: ticket_id, assignee_id: to_agent }
  },
})
