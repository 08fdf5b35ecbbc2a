import { toAmount } from './_money.mjs'
import { defineShopTool, linesOf, requireOrder } from './_orders.mjs'
import { recordPayments } from './_payments.mjs'
import { planSwap, swapInput } from './_swaps.mjs'

export default defineShopTool({
  name: 'modify_pending_order_items',
  description:
    'Swap items of a pending order for other variants, and charge or refund the difference. ' +
    'Afterwards the order can no longer be changed or cancelled.',
  input: swapInput,
  async handler(input, { dataAccess }) {
    const order = await requireOrder(dataAccess, input.order_id, 'pending')
    const items = await linesOf(dataAccess, 'order_item', order)
    const { swaps, difference } = await planSwap(dataAccess, items, input)
    const [kind, cents] = difference > 0n ? ['payment', difference] : ['refund', -difference]
    await recordPayments(dataAccess, order, [
      { kind, amount: toAmount(cents), payment_method_id: input.payment_method_id },
    ])

    // In turn, so a later swap can take the place that an earlier one has just filled.
    for (const { oldId, variant } of swaps) {
      const place = items.findIndex((item) => item.variant_id === oldId)
      const key = { order_id: order.id, position: items[place].position }
      items[place] = await dataAccess.update('order_item', key, {
        variant_id: variant.id,
        price: variant.price,
      })
    }
    const changed = await dataAccess.update('order', order.id, { status: 'pending (item modified)' })
    return { ...changed, items, price_difference: toAmount(difference) }
  },
})
