import { z } from 'zod'
import { defineShopTool, linesOf, orderId, requireOrder } from './_orders.mjs'
import { recordPayments } from './_payments.mjs'

export default defineShopTool({
  name: 'cancel_pending_order',
  description: 'Cancel an order that is still pending, and refund it.',
  input: { order_id: orderId, reason: z.enum(['no longer needed', 'ordered by mistake']) },
  async handler({ order_id, reason }, { dataAccess }) {
    const order = await requireOrder(dataAccess, order_id, 'pending')
    // The benchmark's rule: every entry is refunded, an earlier refund too.
    const refunds = (await linesOf(dataAccess, 'payment', order)).map((entry) => ({
      ...entry,
      kind: 'refund',
    }))
    await recordPayments(dataAccess, order, refunds)
    return dataAccess.update('order', order.id, { status: 'cancelled', cancel_reason: reason })
  },
})
