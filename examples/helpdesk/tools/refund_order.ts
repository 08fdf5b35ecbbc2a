import { defineTool, ToolError } from 'toolweave'
import { z } from 'zod'
import { toCents, toDollars } from '../money.ts'

export default defineTool({
  name: 'refund_order',
  description: 'Refund part or all of an order. Large refunds wait for a manager.',
  inputSchema: z.strictObject({
    order_id: z.string().describe('The order, such as O-1001'),
    amount: z.number().min(0.01).multipleOf(0.01).describe('Dollars to give back'),
    reason: z.string().max(500).optional().describe('Shown to the approver'),
  }),
  roles: ['support', 'manager'],
  // Every effect goes through ctx, so an approver is shown the exact change.
  pure: true,
  async handler({ order_id, amount }, { dataAccess }) {
    const order = await dataAccess.findOne('order', order_id)
    if (!order)
      throw new ToolError(`There is no order ${order_id}.`, { hint: 'Find it with search_records.' })

    const left = toCents(order.total) - toCents(order.refunded)
    if (toCents(amount) > left)
      throw new ToolError(`Only $${toDollars(left)} of this order is left to refund.`)

    return dataAccess.update('order', order_id, {
      refunded: toDollars(toCents(order.refunded) + toCents(amount)),
      status: toCents(amount) === left ? 'refunded' : 'partly_refunded',
    })
  },
})
