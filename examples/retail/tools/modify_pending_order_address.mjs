import { address, defineShopTool, orderId, requireOrder } from './_orders.mjs'

export default defineShopTool({
  name: 'modify_pending_order_address',
  description: 'Send a pending order to another address.',
  input: { order_id: orderId, ...address },
  async handler({ order_id, ...newAddress }, { dataAccess }) {
    const order = await requireOrder(dataAccess, order_id, 'pending')
    return dataAccess.update('order', order.id, newAddress)
  },
})
