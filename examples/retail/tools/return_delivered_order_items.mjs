import { ToolError } from 'toolweave'
import {
  defineShopTool,
  itemIds,
  linesOf,
  orderId,
  paymentMethodId,
  pickItems,
  requireOrder,
} from './_orders.mjs'
import { requireMethod } from './_payments.mjs'
import { noteRequest } from './_requests.mjs'

export default defineShopTool({
  name: 'return_delivered_order_items',
  description: 'Ask to return delivered items for a refund. An order takes one return or exchange.',
  input: { order_id: orderId, item_ids: itemIds, payment_method_id: paymentMethodId },
  async handler({ order_id, item_ids, payment_method_id }, { dataAccess }) {
    const order = await requireOrder(dataAccess, order_id, 'delivered')
    const method = await requireMethod(dataAccess, payment_method_id)
    const [first] = await linesOf(dataAccess, 'payment', order)
    if (method.source !== 'gift_card' && method.id !== first?.payment_method_id) {
      throw new ToolError('A refund goes to the method that paid for the order, or to a gift card.')
    }
    const returned = pickItems(await linesOf(dataAccess, 'order_item', order), item_ids)
    const items = returned.map(({ variant_id }) => ({ variant_id }))
    return noteRequest(dataAccess, order, { kind: 'return', payment_method_id }, items)
  },
})
