import { definePolicy } from 'toolweave'

export default definePolicy({
  name: 'closed-tickets',
  match: { tools: ['reassign_ticket'] },
  async decide({ args, dataAccess }) {
    const ticket = await dataAccess.findOne('ticket', String(args.ticket_id))
    return ticket?.status === 'closed'
      ? { allow: false, reason: 'A closed ticket cannot be reassigned.' }
      : { allow: true }
  },
})
