import { ToolError } from 'toolweave'
import { defineShopTool, linesOf, orderId, paymentMethodId, requireOrder } from './_orders.mjs'
import { recordPayments } from './_payments.mjs'

export default defineShopTool({
  name: 'modify_pending_order_payment',
  description: 'Pay for a pending order with another method, and refund the first. Possible once an order.',
  input: { order_id: orderId, payment_method_id: paymentMethodId },
  async handler({ order_id, payment_method_id }, { dataAccess }) {
    const order = await requireOrder(dataAccess, order_id, 'pending')
    const [paid, ...later] = await linesOf(dataAccess, 'payment', order)
    if (paid?.kind !== 'payment' || later.length > 0) {
      throw new ToolError('The method can be changed only while the order has a single payment.')
    }
    if (paid.payment_method_id === payment_method_id)
      throw new ToolError('The order was paid with that method.')
    await recordPayments(dataAccess, order, [
      { ...paid, payment_method_id },
      { ...paid, kind: 'refund' },
    ])
    return { ...order, payments: await linesOf(dataAccess, 'payment', order) }
  },
})
