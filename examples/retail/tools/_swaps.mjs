import { ToolError } from 'toolweave'
import { toCents } from './_money.mjs'
import { itemIds, newItemIds, orderId, paymentMethodId, pickItems } from './_orders.mjs'

export const swapInput = {
  order_id: orderId,
  item_ids: itemIds,
  new_item_ids: newItemIds,
  payment_method_id: paymentMethodId,
}

/** Checks a swap. Gives each old id with its new variant, and the cents that the new items cost more. */
export async function planSwap(dataAccess, items, { item_ids, new_item_ids }) {
  if (item_ids.length !== new_item_ids.length) throw new ToolError('Give one new item for each old one.')
  const oldItems = pickItems(items, item_ids)
  const { rows } = await dataAccess.find('variant', {
    filter: { id: { in: [...item_ids, ...new_item_ids] } },
  })
  const variants = new Map(rows.map((variant) => [variant.id, variant]))

  let difference = 0n
  const swaps = oldItems.map(({ variant_id: oldId, price }, place) => {
    const variant = variants.get(new_item_ids[place])
    if (!variant?.available || variant.product_id !== variants.get(oldId).product_id) {
      throw new ToolError(
        `Item ${new_item_ids[place]} is not an available variant of the same product as ${oldId}.`,
      )
    }
    difference += toCents(variant.price) - toCents(price)
    return { oldId, variant }
  })
  return { swaps, difference }
}
