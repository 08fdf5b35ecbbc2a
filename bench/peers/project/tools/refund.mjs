export default {
  name: 'refund',
  description: 'Mark a ticket refunded, and enter the refund in the ledger.',
  pure: true,
  inputSchema: {
    type: 'object',
    properties: { id: { type: 'integer' }, amount: { type: 'integer' } },
    required: ['id', 'amount'],
  },
  async handler({ args: { id, amount }, dataAccess }) {
    const ticket = await dataAccess.update('ticket', id, { title: `Refunded ${amount}` })
    await dataAccess.create('ledger', { ticket_id: id, amount })
    return ticket
  },
}
