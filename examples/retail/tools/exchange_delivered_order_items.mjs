import { toAmount } from './_money.mjs'
import { defineShopTool, linesOf, requireOrder } from './_orders.mjs'
import { requireFunds, requireMethod } from './_payments.mjs'
import { noteRequest } from './_requests.mjs'
import { planSwap, swapInput } from './_swaps.mjs'

export default defineShopTool({
  name: 'exchange_delivered_order_items',
  description: 'Ask to exchange delivered items for other variants. An order takes one return or exchange.',
  input: swapInput,
  async handler(input, { dataAccess }) {
    const order = await requireOrder(dataAccess, input.order_id, 'delivered')
    const { swaps, difference } = await planSwap(
      dataAccess,
      await linesOf(dataAccess, 'order_item', order),
      input,
    )
    const method = await requireMethod(dataAccess, input.payment_method_id)
    requireFunds(method, difference)
    const request = { kind: 'exchange', payment_method_id: method.id, price_difference: toAmount(difference) }
    const items = swaps.map(({ oldId, variant }) => ({ variant_id: oldId, new_variant_id: variant.id }))
    return noteRequest(dataAccess, order, request, items)
  },
})
